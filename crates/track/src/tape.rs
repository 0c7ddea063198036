//! Writing a trace, for whoever keeps a ledger of blocks.
//!
//! A [`Source`] puts rows on a [`Tape`] under its ledger's lock, and a [`Recording`] writes them
//! outside it.

mod recording;
mod writer;

use vramkit_core::RawStream;

pub use self::recording::{Recorder, Recording, Source};

/// The rows that wait before the thread that adds one must write them.
const BATCH: usize = 4096;

/// Tells apart the streams that are alive at one time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamKey(usize);

impl StreamKey {
    const LEGACY: Self = Self(RawStream::LEGACY.0);

    /// The stream that `raw` names on the calling thread.
    #[inline]
    pub fn of(raw: RawStream) -> Self {
        thread_local!(static THREAD: u8 = const { 0 });
        match raw {
            RawStream::PER_THREAD => Self(THREAD.with(|own| std::ptr::from_ref(own).addr())),
            _ if raw.is_legacy() => Self::LEGACY,
            _ => Self(raw.0),
        }
    }
}

/// One row of the trace format.
#[expect(missing_docs, reason = "the fields are the format's columns")]
pub enum Row {
    /// A new block, whose id is not live.
    Alloc { id: u64, bytes: u64, stream: StreamKey },
    /// A declared use.
    Use { id: u64, stream: StreamKey },
    /// A trace frees a block on its own stream, so a free on another is a use there too.
    Free { id: u64, elsewhere: Option<StreamKey> },
    /// The beginning of a training step or a request.
    Step,
}

/// The rows that have not been written yet.
#[derive(Default)]
pub struct Tape(Vec<Row>);

impl Tape {
    /// Adds a row, and says whether the tape is now full.
    pub fn push(&mut self, row: Row) -> bool {
        self.0.push(row);
        self.is_full()
    }

    /// Whether it is time to write the rows.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= BATCH
    }

    /// Takes back the row of a free that failed, and says whether it was still there.
    pub(crate) fn retract_free(&mut self, id: u64) -> bool {
        let is_its_free = |row: &Row| matches!(row, Row::Free { id: freed, .. } if *freed == id);
        self.0.iter().rposition(is_its_free).map(|index| self.0.remove(index)).is_some()
    }
}

impl FromIterator<Row> for Tape {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        Self(Vec::from_iter(rows))
    }
}
