use std::sync::Arc;

use crate::{Alignment, Device, DevicePtr, Error, RawStream, RegionVisitor, Result, VisitorId};

/// How often a free is tried again. A driver that fails this often in a row will not recover.
const RETRIES: usize = 7;

/// What to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The least size.
    pub bytes: u64,
    /// The least alignment. The allocator's own applies where it is larger.
    pub alignment: Alignment,
    /// Whether the block must lie in one [`Region`](crate::Region).
    pub one_piece: bool,
}

impl Request {
    /// A request for `bytes` at the allocator's own alignment.
    #[inline]
    pub const fn new(bytes: u64) -> Self {
        Self { bytes, alignment: Alignment::ANY, one_piece: false }
    }

    /// The same request, aligned to at least `alignment`.
    #[inline]
    pub const fn aligned(self, alignment: Alignment) -> Self {
        Self { alignment, ..self }
    }

    /// The same request, for a block in one physical piece, as some versions of NCCL need.
    #[inline]
    pub const fn in_one_piece(self) -> Self {
        Self { one_piece: true, ..self }
    }
}

/// Device memory that an [`Allocator`] granted. It does not free itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its first byte.
    pub ptr: DevicePtr,
    /// Its granted size, which is at least what was asked for.
    pub bytes: u64,
    /// The allocator's own note, which saves it a search when the block comes back.
    pub token: u64,
}

impl Block {
    /// The answer to a request for zero bytes. Freeing it, or declaring a use of it, does nothing.
    pub const EMPTY: Self = Self { ptr: DevicePtr::NULL, bytes: 0, token: 0 };
}

/// Hands out device memory in stream order. This is the trait that wrappers stack on.
///
/// Most programs use it through [`Stream`](crate::Stream) and [`Buffer`](crate::Buffer).
///
/// # Safety
///
/// A block is mapped, aligned as asked and shares no byte with another live block. Work queued on
/// its stream after `allocate` follows all work of the bytes' earlier tenants. The block stays
/// valid for the work that `free` describes.
///
/// The host may write a block of [host memory](crate::DeviceInfo::host_memory) at once, so there
/// the earlier tenants' work has ended, and their graphs have died, before `allocate` returns.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// The device that the memory is on.
    type Device: Device;

    /// What the allocator keeps for one open stream. Dropping it closes the stream, even with
    /// work queued and blocks live: any other stream of the allocator can free those.
    type Lane: Send + Sync + 'static;

    /// The device that the memory is on.
    fn device(&self) -> &Self::Device;

    /// The alignment that every block has.
    fn alignment(&self) -> Alignment;

    /// Starts to serve a stream.
    ///
    /// # Safety
    ///
    /// `stream` belongs to this device and is not destroyed before the lane is dropped.
    unsafe fn open(&self, stream: RawStream) -> Result<Self::Lane>;

    /// A block for work queued on the lane's stream from now on. Its contents are unspecified.
    fn allocate(&self, lane: &Self::Lane, request: Request) -> Result<Block>;

    /// Declares that the lane's stream uses `block` too, up to the moment of its free.
    ///
    /// This only delays reuse. Ordering that stream after the allocation is the caller's job. If
    /// the lane is dropped first, the use ends with the work queued by then. A use declared in a
    /// capture lasts until the graph dies.
    ///
    /// # Safety
    ///
    /// `block` is live and exactly as this allocator returned it.
    unsafe fn record_use(&self, lane: &Self::Lane, block: Block) -> Result<()>;

    /// Frees `block` after the work queued so far on the lane's stream, on the block's own stream
    /// and on its declared users.
    ///
    /// # Safety
    ///
    /// `block` is live and exactly as this allocator returned it, and no other work uses it.
    unsafe fn free(&self, lane: &Self::Lane, block: Block) -> Result<()>;

    /// Shows `visitor` each region that the allocator has now, and each that it takes from now on.
    ///
    /// A wrapper passes this on. An allocator that knows no regions fails.
    fn add_visitor(&self, _visitor: Arc<dyn RegionVisitor>) -> Result<VisitorId> {
        Err(Error::invalid("this allocator does not announce its regions"))
    }

    /// Tells a visitor that each of its regions is going, and calls it no more.
    fn remove_visitor(&self, _id: VisitorId) -> Result<()> {
        Err(Error::invalid("the allocator has no such visitor"))
    }

    /// Frees `block` for a caller that has nobody to tell of a failure, such as a destructor.
    ///
    /// A failed free changes nothing, so it is tried a few times. The block is lost only if the
    /// driver has shut down or keeps failing, or in the child of a fork.
    ///
    /// # Safety
    ///
    /// As for [`free`](Self::free).
    #[inline(always)]
    unsafe fn discard(&self, lane: &Self::Lane, block: Block) {
        // SAFETY: the caller's promise is passed on, and still holds after a failure.
        unsafe {
            if let Err(error) = self.free(lane, block) {
                free_again(self, lane, block, error);
            }
        }
    }
}

/// # Safety
///
/// As for [`Allocator::free`].
#[cold]
#[inline(never)]
unsafe fn free_again<A: Allocator + ?Sized>(
    allocator: &A,
    lane: &A::Lane,
    block: Block,
    mut error: Error,
) {
    for _ in 0..RETRIES {
        if error.is_final() {
            return;
        }
        // SAFETY: the caller's promise is passed on, and every earlier try has failed.
        let Err(next) = (unsafe { allocator.free(lane, block) }) else { return };
        error = next;
    }
}

// SAFETY: every call goes unchanged to the one shared allocator.
unsafe impl<A: Allocator + ?Sized> Allocator for Arc<A> {
    type Device = A::Device;
    type Lane = A::Lane;

    fn device(&self) -> &A::Device {
        A::device(self)
    }

    fn alignment(&self) -> Alignment {
        A::alignment(self)
    }

    fn add_visitor(&self, visitor: Arc<dyn RegionVisitor>) -> Result<VisitorId> {
        A::add_visitor(self, visitor)
    }

    fn remove_visitor(&self, id: VisitorId) -> Result<()> {
        A::remove_visitor(self, id)
    }

    unsafe fn open(&self, stream: RawStream) -> Result<A::Lane> {
        // SAFETY: the caller's promise is passed on.
        unsafe { A::open(self, stream) }
    }

    #[inline]
    fn allocate(&self, lane: &A::Lane, request: Request) -> Result<Block> {
        A::allocate(self, lane, request)
    }

    unsafe fn record_use(&self, lane: &A::Lane, block: Block) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { A::record_use(self, lane, block) }
    }

    #[inline]
    unsafe fn free(&self, lane: &A::Lane, block: Block) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { A::free(self, lane, block) }
    }
}
