/// The most that is read. Reading stops at the first line past any of these, which bounds the time
/// and the memory that a damaged file can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Events of a trace, steps included.
    pub events: usize,
    /// Distinct streams of a trace, the default stream included.
    pub streams: u16,
    /// Bytes of one row.
    pub row_bytes: usize,
    /// Bytes of text in one file, once it is unpacked.
    pub text_bytes: u32,
}

impl Default for Limits {
    /// 30 million events, 4,096 streams, rows of 64 KiB and 2 GiB of text.
    fn default() -> Self {
        Self { events: 30_000_000, streams: 4096, row_bytes: 64 << 10, text_bytes: 2 << 30 }
    }
}
