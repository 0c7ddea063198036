use std::fmt;
use std::sync::Arc;

use vramkit_core::{
    Alignment, Allocator, Block, Error, RawStream, RegionVisitor, Request, Result, Stream,
    VisitorId, Visitors,
};

use crate::shared::Shared;
use crate::{BlockInfo, CheckedBuilder, CheckedLane, Damage};

/// Checks what a program does with the blocks of `A`. See the [crate's front page](crate).
///
/// A block is granted exactly the size that was asked for. Freeing or declaring one that is not
/// live, though its address may be again, is [`Error::UnknownBlock`] and reaches nothing.
///
/// A region visitor may drop its buffers, but gets an error from [`check`](Self::check) and
/// [`flush`](Self::flush).
///
/// Clones share one allocator. When the last of them and of their streams is dropped, it inspects
/// all blocks and reports those that are live as leaks.
pub struct Checked<A: Allocator>(pub(crate) Arc<Shared<A>>);

impl<A: Allocator> Checked<A> {
    /// Wraps `inner`, with default settings.
    pub fn new(inner: A) -> Result<Self> {
        Self::builder(inner).build()
    }

    /// Wraps `inner`, with other settings.
    pub fn builder(inner: A) -> CheckedBuilder<A> {
        CheckedBuilder::new(inner)
    }

    /// A new stream whose blocks are checked.
    pub fn stream(&self) -> Result<Stream<Self>> {
        Stream::new(self.clone())
    }

    /// The wrapped allocator. It counts the bands and the quarantine as live.
    pub fn inner(&self) -> &A {
        &self.0.inner
    }

    /// Inspects every block, live or in quarantine, and gives all damage since the last check.
    ///
    /// That includes blocks that have left the quarantine meanwhile. The list stops at 1024; the
    /// report does not. Damaged bytes are restored, so each write is found once.
    ///
    /// The host waits for the work queued on each block's streams, but not for graphs, nor for a
    /// stream that is capturing.
    pub fn check(&self) -> Result<Vec<Damage>> {
        Visitors::check_not_visiting()?;
        self.shared()?.check()
    }

    /// The live blocks, oldest first. Where all should have been freed, these are the leaks.
    pub fn leaks(&self) -> Result<Vec<BlockInfo>> {
        Ok(self.shared()?.leaks())
    }

    /// Waits for the blocks in quarantine, inspects them and gives them to the inner allocator.
    /// Those that wait for a graph or a capture stay.
    pub fn flush(&self) -> Result<()> {
        self.shared()?.flush()
    }

    /// Fails in the child of a fork, where a lock may never open.
    fn shared(&self) -> Result<&Arc<Shared<A>>> {
        self.0.driver.check_process()?;
        Ok(&self.0)
    }

    fn own<'a>(&self, lane: &'a CheckedLane<A>) -> Result<&'a CheckedLane<A>> {
        if Arc::ptr_eq(self.shared()?, &lane.shared) {
            Ok(lane)
        } else {
            Err(Error::invalid("the stream belongs to another allocator"))
        }
    }
}

// SAFETY: each block lies within one of the inner allocator's, which learns of every stream that
// uses it and gets it back no sooner than the program frees it.
unsafe impl<A: Allocator> Allocator for Checked<A> {
    type Device = A::Device;
    type Lane = CheckedLane<A>;

    fn device(&self) -> &A::Device {
        self.inner().device()
    }

    fn alignment(&self) -> Alignment {
        self.inner().alignment()
    }

    fn add_visitor(&self, visitor: Arc<dyn RegionVisitor>) -> Result<VisitorId> {
        self.inner().add_visitor(visitor)
    }

    fn remove_visitor(&self, id: VisitorId) -> Result<()> {
        self.inner().remove_visitor(id)
    }

    unsafe fn open(&self, stream: RawStream) -> Result<CheckedLane<A>> {
        // SAFETY: the caller's promise is passed on.
        unsafe { CheckedLane::open(self.shared()?.clone(), stream) }
    }

    fn allocate(&self, lane: &CheckedLane<A>, request: Request) -> Result<Block> {
        self.own(lane)?.allocate(request)
    }

    unsafe fn record_use(&self, lane: &CheckedLane<A>, block: Block) -> Result<()> {
        let lane = self.own(lane)?;
        if block == Block::EMPTY { Ok(()) } else { lane.record_use(block) }
    }

    unsafe fn free(&self, lane: &CheckedLane<A>, block: Block) -> Result<()> {
        let lane = self.own(lane)?;
        // SAFETY: the caller's promise is passed on.
        if block == Block::EMPTY { Ok(()) } else { unsafe { lane.free(block) } }
    }
}

impl<A: Allocator> Clone for Checked<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Allocator + fmt::Debug> fmt::Debug for Checked<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checked").field(self.inner()).finish()
    }
}
