use std::fmt;
use std::sync::Arc;

use vramkit_core::Allocator;
use vramkit_sync::{CachePadded, SpinLock};

use crate::ledger::Ledger;
use crate::log::Clock;
use crate::tape::Recorder;
use crate::tracker::{LeakHook, Shared};
use crate::{LiveBlocks, Tracker};

/// The settings of a [`Tracker`].
#[must_use]
pub struct TrackerBuilder<A> {
    inner: A,
    log_capacity: usize,
    on_leaks: Option<LeakHook>,
}

impl<A: Allocator> TrackerBuilder<A> {
    pub(crate) fn new(inner: A) -> Self {
        Self { inner, log_capacity: 0, on_leaks: None }
    }

    /// Keeps a timed log of the newest `records` allocations and frees, at 24 bytes each.
    ///
    /// The default is 0, which keeps no log and never reads the clock. The first log of a process
    /// calibrates the clock, which takes up to 200 ms.
    pub fn log(self, records: usize) -> Self {
        Self { log_capacity: records, ..self }
    }

    /// Calls `report` if blocks are live when the tracker's last handle and stream are dropped.
    ///
    /// A forgotten buffer keeps its stream for good, so only [`Tracker::live_blocks`] shows it.
    pub fn on_leaks(self, report: impl FnOnce(LiveBlocks) + Send + Sync + 'static) -> Self {
        Self { on_leaks: Some(Box::new(report)), ..self }
    }

    /// Makes the tracker.
    pub fn build(self) -> Tracker<A> {
        Tracker(Arc::new(Shared {
            inner: self.inner,
            clock: (self.log_capacity > 0).then(Clock::start),
            ledger: CachePadded::new(SpinLock::new(Ledger::new(self.log_capacity))),
            recorder: Recorder::default(),
            on_leaks: self.on_leaks,
        }))
    }
}

impl<A> fmt::Debug for TrackerBuilder<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrackerBuilder").field("log", &self.log_capacity).finish_non_exhaustive()
    }
}
