/// The counters of a tracker, or of one label. Bytes are as granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The bytes of all blocks so far, freed or not. It stops at `u64::MAX`.
    pub total: u64,
    /// The most bytes that were live at once.
    pub peak: u64,
    /// The bytes of the blocks that have not been freed.
    pub live: u64,
    /// The number of blocks so far. For a whole tracker this is also the newest id.
    pub allocations: u64,
}

impl Totals {
    #[inline]
    pub(crate) fn allocate(&mut self, bytes: u64) {
        self.allocations += 1;
        self.total = self.total.saturating_add(bytes);
        self.hold(bytes);
    }

    #[inline]
    pub(crate) fn hold(&mut self, bytes: u64) {
        self.live += bytes;
        self.peak = self.peak.max(self.live);
    }
}
