use std::fmt;
use std::sync::Arc;

use vramkit_core::{Allocator, Block, Capture, DevicePtr, Request, Result, Stream};

use crate::tally::{Fund, Tally};

/// One buffer that the operations of a stream use in turn, and that grows to the largest of them.
///
/// A buffer that it outgrows is not reused before the work queued on it has ended and the graphs
/// that captured it have died. Such a graph shares the buffer with the stream's other operations,
/// so launch it on that stream, or in order with it.
///
/// ```
/// # use vramkit_core::{Direct, Stream};
/// # let stream = Stream::new(Direct::new(vramkit_sim::SimDevice::default()))?;
/// let mut workspace = vramkit_scratch::Budget::per_operation(1 << 20).workspace(&stream);
/// let first = workspace.reserve(4096)?;
/// assert_eq!(workspace.reserve(100)?, first);
/// workspace.reserve(8192)?;
/// assert_eq!(workspace.capacity(), 8192);
/// # Ok::<(), vramkit_core::Error>(())
/// ```
pub struct Workspace<A: Allocator> {
    stream: Stream<A>,
    tally: Tally<Arc<Fund>>,
    block: Block,
    /// Whether the stream was capturing when the block was allocated.
    born: Capture,
    /// The last capture that the allocator knows to use the block.
    declared: Capture,
}

impl<A: Allocator> Workspace<A> {
    pub(crate) fn new(stream: Stream<A>, tally: Tally<Arc<Fund>>) -> Self {
        Self { stream, tally, block: Block::EMPTY, born: Capture::None, declared: Capture::None }
    }

    /// At least `bytes` with unspecified contents, for work queued before the next call.
    ///
    /// Call it for each operation, as that is how it learns of a graph capture. Zero bytes always
    /// succeeds, and gives null. After a failure the old buffer is still there: growth needs room
    /// for both for a moment, though only the larger counts against the budget.
    pub fn reserve(&mut self, bytes: u64) -> Result<DevicePtr> {
        if bytes == 0 {
            return Ok(DevicePtr::NULL);
        }
        let capture = self.stream.capture()?;
        // A block from a capture may share bytes with the temporaries of graphs, which only that
        // capture's own work is known to follow.
        let is_usable = self.born == Capture::None || self.born == capture;
        if bytes > self.capacity() || !is_usable {
            self.replace(bytes.max(self.capacity()), capture)?;
        }
        if matches!(capture, Capture::Active(_)) && self.declared != capture {
            // SAFETY: the block is live, and came from this allocator.
            unsafe { self.stream.allocator().record_use(self.stream.lane(), self.block) }?;
            self.declared = capture;
        }
        Ok(self.block.ptr)
    }

    /// Frees the buffer after its queued work and its graphs, and returns its bytes to the budget.
    pub fn release(&mut self) {
        self.swap(Block::EMPTY, Capture::None);
        self.tally.refund(self.capacity());
    }

    /// The size of the buffer, which is what counts against the budget.
    pub fn capacity(&self) -> u64 {
        self.tally.total()
    }

    /// The largest size that the budget would grant now.
    pub fn available(&self) -> u64 {
        self.capacity() + self.tally.remaining()
    }

    #[cold]
    fn replace(&mut self, bytes: u64, capture: Capture) -> Result<()> {
        let (stream, held) = (&self.stream, self.capacity());
        let allocate = || stream.allocator().allocate(stream.lane(), Request::new(bytes));
        let block = self.tally.spend(bytes - held, held, allocate)?;
        self.swap(block, capture);
        Ok(())
    }

    fn swap(&mut self, block: Block, born: Capture) {
        let old = std::mem::replace(&mut self.block, block);
        (self.born, self.declared) = (born, Capture::None);
        if old != Block::EMPTY {
            // SAFETY: the block came from this allocator, and nothing else has it now. Its work is
            // on this stream, or in the graphs that `reserve` declared.
            unsafe { self.stream.allocator().discard(self.stream.lane(), old) };
        }
    }
}

impl<A: Allocator> Drop for Workspace<A> {
    fn drop(&mut self) {
        self.release();
    }
}

impl<A: Allocator> fmt::Debug for Workspace<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workspace({} bytes at {:?})", self.capacity(), self.block.ptr)
    }
}
