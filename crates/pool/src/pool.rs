use std::fmt;
use std::sync::Arc;

use vramkit_core::{
    Alignment, Allocator, Block, Device, Error, RawStream, Request, Result, Stream, Usage,
};

use crate::central::Patience;
use crate::lane::Key;
use crate::policy::ALIGNMENT;
use crate::shared::Shared;
use crate::{PoolBuilder, PoolStream};

/// The memory of one device, shared by its streams.
///
/// Clones share one pool. It lives until its last handle, stream and buffer are gone; then it waits
/// for their work and gives everything back.
pub struct Pool<D> {
    pub(crate) device: Arc<D>,
    pub(crate) shared: Arc<Shared>,
}

impl<D: Device> Pool<D> {
    /// A pool with default settings and no limit.
    pub fn new(device: D) -> Result<Self> {
        Self::builder(device).build()
    }

    /// A pool with other settings.
    pub fn builder(device: D) -> PoolBuilder<D> {
        PoolBuilder::new(device)
    }

    /// A new stream that allocates from this pool.
    pub fn stream(&self) -> Result<Stream<Self>> {
        Stream::new(self.clone())
    }

    /// Gives every idle page back to the driver, except those on which work is still queued.
    pub fn trim(&self) -> Result<()> {
        self.trim_to(0)
    }

    /// Like [`trim`](Self::trim), but stops once the pool holds no more than `bytes`.
    pub fn trim_to(&self, bytes: u64) -> Result<()> {
        self.device.check_process()?;
        self.shared.central().trim(bytes, Patience::Skip)
    }

    /// Where the memory is. This visits every free range, and gives zeros in the child of a fork.
    pub fn usage(&self) -> Usage {
        self.device.check_process().map(|()| self.shared.central().usage()).unwrap_or_default()
    }

    #[inline]
    fn own<'a>(&self, stream: &'a PoolStream<D>) -> Result<&'a PoolStream<D>> {
        if Arc::ptr_eq(&self.shared, &stream.pool().shared) {
            Ok(stream)
        } else {
            Err(Error::invalid("the stream belongs to another pool"))
        }
    }
}

// SAFETY: each held byte is in exactly one lane, in the commons or in the backlog. A lane reuses
// bytes in the order of its own stream, and bytes leave it only behind a fence.
unsafe impl<D: Device> Allocator for Pool<D> {
    type Device = D;
    type Lane = PoolStream<D>;

    fn device(&self) -> &D {
        &self.device
    }

    fn alignment(&self) -> Alignment {
        ALIGNMENT
    }

    unsafe fn open(&self, stream: RawStream) -> Result<PoolStream<D>> {
        // SAFETY: the caller's promise.
        unsafe { PoolStream::open(self.clone(), stream) }
    }

    #[inline]
    fn allocate(&self, lane: &PoolStream<D>, request: Request) -> Result<Block> {
        self.own(lane)?.allocate_block(request, false)
    }

    unsafe fn record_use(&self, lane: &PoolStream<D>, block: Block) -> Result<()> {
        self.own(lane)?.record_use_of(Key::of(block))
    }

    #[inline]
    unsafe fn free(&self, lane: &PoolStream<D>, block: Block) -> Result<()> {
        self.own(lane)?.free_block(Key::of(block))
    }
}

impl<D> Clone for Pool<D> {
    fn clone(&self) -> Self {
        Self { device: self.device.clone(), shared: self.shared.clone() }
    }
}

impl<D: Device> fmt::Debug for Pool<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("device", &self.device.info().ordinal).finish_non_exhaustive()
    }
}
