use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use vramkit_core::{
    Alignment, Allocator, Block, Device, Error, Label, RawStream, RegionVisitor, Request, Result,
    Stream, VisitorId,
};
use vramkit_sync::{CachePadded, SpinLock};

use crate::ledger::{Call, Ledger};
use crate::log::Clock;
use crate::tape::{Recorder, Source, StreamKey};
use crate::{LiveBlocks, Log, Totals, TrackerBuilder};

/// The labels that an out-of-memory error names.
const HOLDINGS_SHOWN: usize = 5;

/// Counts the blocks of `A` that pass through it. See the [crate's front page](crate).
///
/// Failed requests and empty blocks count nothing. Freeing or declaring a block that is not live
/// here, though its address may be again, is [`Error::UnknownBlock`] and reaches nothing.
///
/// Clones share one tracker, which lives as long as any of them, their streams or their buffers.
pub struct Tracker<A: Allocator>(pub(crate) Arc<Shared<A>>);

pub type LeakHook = Box<dyn FnOnce(LiveBlocks) + Send + Sync>;

pub struct Shared<A: Allocator> {
    pub inner: A,
    /// `None` if there is no log.
    pub clock: Option<Clock>,
    pub ledger: CachePadded<SpinLock<Ledger>>,
    pub recorder: Recorder,
    pub on_leaks: Option<LeakHook>,
}

/// A stream that a [`Tracker`] serves.
pub struct TrackerLane<A: Allocator> {
    inner: A::Lane,
    raw: RawStream,
}

impl<A: Allocator> TrackerLane<A> {
    /// The inner allocator's state for this stream. What is allocated through it is not counted.
    pub fn inner(&self) -> &A::Lane {
        &self.inner
    }
}

impl<A: Allocator> Tracker<A> {
    /// Wraps `inner`, with no log.
    pub fn new(inner: A) -> Self {
        Self::builder(inner).build()
    }

    /// Wraps `inner`, with other settings.
    pub fn builder(inner: A) -> TrackerBuilder<A> {
        TrackerBuilder::new(inner)
    }

    /// A new stream whose blocks are counted.
    pub fn stream(&self) -> Result<Stream<Self>> {
        Stream::new(self.clone())
    }

    /// The wrapped allocator.
    pub fn inner(&self) -> &A {
        &self.0.inner
    }

    /// A live block as the wrapped allocator granted it, such as a pool needs in order to share it.
    pub fn inner_block(&self, block: Block) -> Result<Block> {
        if block == Block::EMPTY {
            return Ok(block);
        }
        self.shared()?.ledger.lock().inner_of(block).ok_or(Error::UnknownBlock(block.ptr))
    }

    /// The counters of all blocks.
    pub fn totals(&self) -> Totals {
        self.view(|ledger| ledger.totals)
    }

    /// The counters of the label with this path, such as `model/layer 3`, with the scopes within
    /// it. The empty path stands for the blocks with no label.
    pub fn label(&self, path: &str) -> Totals {
        self.view(|ledger| ledger.labels.of(path).unwrap_or_default())
    }

    /// The counters of each label that has had a block, with the scopes within it.
    ///
    /// A tracker tells 65,536 labels apart. Later ones count as the nearest scope around them.
    pub fn labels(&self) -> BTreeMap<Label, Totals> {
        self.view(|ledger| ledger.labels.used())
    }

    /// Lowers every peak to what is live now, so as to measure the next step alone.
    pub fn reset_peaks(&self) {
        self.view(Ledger::reset_peaks);
    }

    /// The live blocks. Where all should have been freed, these are the leaks.
    pub fn live_blocks(&self) -> LiveBlocks {
        LiveBlocks::new(self.view(|ledger| ledger.live_blocks()))
    }

    /// A copy of the log, which is empty unless [`TrackerBuilder::log`] asked for one.
    pub fn log(&self) -> Log {
        let book = self.view(|ledger| ledger.log.clone());
        self.0.clock.as_ref().map(|clock| book.read(clock)).unwrap_or_default()
    }

    /// Fails in the child of a fork, where a lock may never open.
    #[inline]
    pub(crate) fn shared(&self) -> Result<&Shared<A>> {
        self.device().check_process()?;
        Ok(&self.0)
    }

    fn view<T: Default>(&self, action: impl FnOnce(&mut Ledger) -> T) -> T {
        self.shared().map(|shared| action(&mut shared.ledger.lock())).unwrap_or_default()
    }

    #[cold]
    fn name_holders(&self, mut error: Error) -> Error {
        // A tracker further in sees at least the blocks that this one does.
        if let Error::OutOfMemory(report) = &mut error
            && report.holdings.is_empty()
        {
            report.holdings = self.live_blocks().by_label();
            report.holdings.truncate(HOLDINGS_SHOWN);
        }
        error
    }

    #[inline]
    fn call(&self, lane: &TrackerLane<A>) -> Call {
        Call { stream: StreamKey::of(lane.raw), ticks: self.0.clock.as_ref().map(Clock::ticks) }
    }

    /// Changes the ledger, and writes the tape if that has filled it.
    #[inline]
    fn change<T>(&self, action: impl FnOnce(&mut Ledger) -> T) -> T {
        let (outcome, is_full) = self.change_only(action);
        if is_full {
            self.write_tape();
        }
        outcome
    }

    /// Changes the ledger, and says whether the tape is full.
    #[inline]
    fn change_only<T>(&self, action: impl FnOnce(&mut Ledger) -> T) -> (T, bool) {
        let mut ledger = self.0.ledger.lock();
        (action(&mut ledger), ledger.tape_is_full())
    }
}

// SAFETY: each block is one of the inner allocator's under another token, and each call about a
// live block reaches that allocator with the block as it was granted.
unsafe impl<A: Allocator> Allocator for Tracker<A> {
    type Device = A::Device;
    type Lane = TrackerLane<A>;

    #[inline]
    fn device(&self) -> &A::Device {
        self.0.inner.device()
    }

    fn alignment(&self) -> Alignment {
        self.0.inner.alignment()
    }

    unsafe fn open(&self, raw: RawStream) -> Result<TrackerLane<A>> {
        // SAFETY: the caller's promise is passed on.
        Ok(TrackerLane { inner: unsafe { self.shared()?.inner.open(raw) }?, raw })
    }

    #[inline]
    fn allocate(&self, lane: &TrackerLane<A>, request: Request) -> Result<Block> {
        let shared = self.shared()?;
        let granted = shared.inner.allocate(&lane.inner, request);
        let block = granted.map_err(|error| self.name_holders(error))?;
        if block == Block::EMPTY {
            return Ok(block);
        }
        let call = self.call(lane);
        Ok(self.change(|ledger| {
            Label::with_current(|label| ledger.insert(block, request.bytes, label, call))
        }))
    }

    unsafe fn record_use(&self, lane: &TrackerLane<A>, block: Block) -> Result<()> {
        let shared = self.shared()?;
        // SAFETY: the ledger has only live blocks, as the inner allocator returned them.
        unsafe { shared.inner.record_use(&lane.inner, self.inner_block(block)?) }?;
        if block == Block::EMPTY {
            return Ok(());
        }
        self.change(|ledger| ledger.note_use(block, StreamKey::of(lane.raw)));
        Ok(())
    }

    #[inline]
    unsafe fn free(&self, lane: &TrackerLane<A>, block: Block) -> Result<()> {
        let shared = self.shared()?;
        if block == Block::EMPTY {
            return Ok(());
        }
        // The block leaves the ledger first. Once the inner allocator has it, another thread may
        // be given the same bytes, which must not count twice.
        let call = self.call(lane);
        let (entry, is_full) = self.change_only(|ledger| ledger.remove(block, call));
        let Some(entry) = entry else { return Err(Error::UnknownBlock(block.ptr)) };
        // SAFETY: the block was live and has just left the ledger, so it is freed once. The caller
        // answers for its work.
        let freed = unsafe { shared.inner.free(&lane.inner, entry.inner) };
        // After the driver's end nothing can be freed, and the block is no leak of the program's.
        if freed.as_ref().is_err_and(|error| !error.is_final()) {
            self.change(|ledger| ledger.restore(entry));
        } else if is_full {
            self.write_tape();
        }
        freed
    }

    fn add_visitor(&self, visitor: Arc<dyn RegionVisitor>) -> Result<VisitorId> {
        self.0.inner.add_visitor(visitor)
    }

    fn remove_visitor(&self, id: VisitorId) -> Result<()> {
        self.0.inner.remove_visitor(id)
    }
}

impl<A: Allocator> Drop for Shared<A> {
    fn drop(&mut self) {
        if let Some(report) = self.on_leaks.take()
            && self.inner.device().check_process().is_ok()
        {
            let leaks = LiveBlocks::new(self.ledger.lock().live_blocks());
            if !leaks.is_empty() {
                report(leaks);
            }
        }
    }
}

impl<A: Allocator> Clone for Tracker<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Allocator> fmt::Debug for Tracker<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracker").field(&self.totals()).finish()
    }
}

impl<A: Allocator> fmt::Debug for TrackerLane<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TrackerLane").field(&self.raw.0).finish()
    }
}
