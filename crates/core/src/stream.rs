use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::{
    Allocator, Buffer, Capture, Device, DeviceResult, Error, PinHost, Pinned, Pod, RawStream,
    Request, Result, drop_when,
};

mod waits;

/// A queue of device work, with the allocator that serves it.
///
/// Clones share one stream. It stays open, and keeps its allocator alive, until the last clone and
/// the last of its buffers are dropped. If it is capturing then, it closes when the capture ends.
pub struct Stream<A: Allocator>(Arc<Handle<A>>);

// Buffers count references here, so two streams must not share a cache line.
#[repr(align(128))]
struct Handle<A: Allocator>(ManuallyDrop<Open<A>>);

struct Open<A: Allocator> {
    allocator: A,
    lane: ManuallyDrop<A::Lane>,
    raw: RawStream,
    owner: Owner,
}

/// Who keeps the raw stream alive.
enum Owner {
    This,
    Caller,
    Other { _stream: Arc<dyn Send + Sync>, is_callers: bool },
}

impl Owner {
    /// Whether the stream may be destroyed as soon as its handles are dropped.
    fn is_caller(&self) -> bool {
        matches!(self, Self::Caller | Self::Other { is_callers: true, .. })
    }
}

impl<A: Allocator> Stream<A> {
    /// Makes a new stream, which is not ordered with the legacy stream.
    pub fn new(allocator: A) -> Result<Self> {
        allocator.device().check_process()?;
        let raw = allocator.device().create_stream()?;
        // SAFETY: the stream is new, and `Open` destroys it only after dropping the lane.
        match unsafe { allocator.open(raw) } {
            Ok(lane) => Ok(Self::wrap(allocator, lane, raw, Owner::This)),
            Err(error) => {
                // SAFETY: the stream was made above and nothing else has it.
                let _ = unsafe { allocator.device().destroy_stream(raw) };
                Err(error)
            }
        }
    }

    /// The device's legacy stream, which CUDA programs use by default.
    pub fn legacy(allocator: A) -> Result<Self> {
        // SAFETY: every device has a legacy stream, and it is never destroyed.
        unsafe { Self::from_raw(allocator, RawStream::LEGACY) }
    }

    /// Adopts a stream that someone else owns.
    ///
    /// # Safety
    ///
    /// `raw` belongs to the allocator's device and outlives this handle, its clones and its
    /// buffers.
    ///
    /// [`RawStream::PER_THREAD`] is another stream on each thread. With it, a buffer, pinned or
    /// not, is used only by the thread that made it, though any thread may drop it.
    pub unsafe fn from_raw(allocator: A, raw: RawStream) -> Result<Self> {
        // SAFETY: the lane lives no longer than those do.
        let lane = unsafe { allocator.open(raw) }?;
        Ok(Self::wrap(allocator, lane, raw, Owner::Caller))
    }

    /// Like [`from_raw`](Self::from_raw), but keeps `owner` until the stream has closed.
    ///
    /// # Safety
    ///
    /// As for `from_raw`, but `raw` needs to live only as long as `owner`.
    pub unsafe fn from_owner(
        allocator: A,
        raw: RawStream,
        owner: Arc<dyn Send + Sync>,
    ) -> Result<Self> {
        // SAFETY: `Open` drops the owner after the lane.
        let lane = unsafe { allocator.open(raw) }?;
        Ok(Self::wrap(allocator, lane, raw, Owner::Other { _stream: owner, is_callers: true }))
    }

    /// This same stream, served by another allocator of its device.
    ///
    /// The new handle and its buffers keep this stream alive.
    pub fn served_by<B: Allocator<Device = A::Device>>(&self, allocator: B) -> Result<Stream<B>> {
        self.device_shared_with(allocator.device())?;
        // SAFETY: the devices are the same.
        unsafe { self.open_in(allocator) }
    }

    /// This same stream, served by an allocator of its device's pinned host memory.
    ///
    /// The new handle and its buffers keep this stream alive.
    pub fn pinned<B>(&self, allocator: B) -> Result<Stream<B>>
    where
        A::Device: PinHost,
        B: Allocator<Device = Pinned<A::Device>>,
    {
        self.device_shared_with(allocator.device().gpu())?;
        // SAFETY: the streams of pinned memory are those of its GPU.
        unsafe { self.open_in(allocator) }
    }

    /// # Safety
    ///
    /// The allocator's device accepts this stream.
    unsafe fn open_in<B: Allocator>(&self, allocator: B) -> Result<Stream<B>> {
        // SAFETY: the caller's promise, and `Open` drops its owner last.
        let lane = unsafe { allocator.open(self.raw()) }?;
        let owner =
            Owner::Other { _stream: self.0.clone(), is_callers: self.0.0.owner.is_caller() };
        Ok(Stream::wrap(allocator, lane, self.raw(), owner))
    }

    fn wrap(allocator: A, lane: A::Lane, raw: RawStream, owner: Owner) -> Self {
        let open = Open { allocator, lane: ManuallyDrop::new(lane), raw, owner };
        Self(Arc::new(Handle(ManuallyDrop::new(open))))
    }

    /// The driver's handle, for launching work. It must not be destroyed.
    #[inline]
    pub fn raw(&self) -> RawStream {
        self.0.0.raw
    }

    /// The allocator that serves this stream.
    #[inline]
    pub fn allocator(&self) -> &A {
        &self.0.0.allocator
    }

    /// The allocator's state for this stream, for calling the allocator directly.
    #[inline]
    pub fn lane(&self) -> &A::Lane {
        &self.0.0.lane
    }

    /// A buffer of `len` elements that hold whatever was there before.
    #[inline]
    pub fn unspecified<T: Pod>(&self, len: usize) -> Result<Buffer<T, A>> {
        Buffer::new(self, len)
    }

    /// A buffer of unspecified bytes, for a request with more conditions, such as an alignment.
    #[inline]
    pub fn request(&self, request: Request) -> Result<Buffer<u8, A>> {
        let len = request.bytes.try_into().map_err(|_| Error::invalid("the size is too large"))?;
        Buffer::allocate(self, len, request)
    }

    /// A buffer of `len` zeroed elements. The host does not wait.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T, A>> {
        let mut buffer = self.unspecified(len)?;
        buffer.fill_bytes(0)?;
        Ok(buffer)
    }

    /// A buffer with a copy of `values`. The host waits for the copy.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T, A>> {
        let mut buffer = self.unspecified(values.len())?;
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    /// Whether this stream's work runs or is captured into a graph.
    #[inline]
    pub fn capture(&self) -> Result<Capture> {
        // SAFETY: the stream is open.
        Ok(unsafe { self.device()?.capture(self.raw()) }?)
    }

    /// This stream's device, if `other` is the same one.
    pub(crate) fn device_shared_with(&self, other: &A::Device) -> Result<&A::Device> {
        let device = self.device()?;
        if !std::ptr::eq(device.info(), other.info()) {
            return Err(Error::invalid("the streams belong to different devices"));
        }
        Ok(device)
    }

    pub(crate) fn device(&self) -> DeviceResult<&A::Device> {
        let device = self.allocator().device();
        device.check_process().map(|()| device)
    }
}

impl<A: Allocator> Clone for Stream<A> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A stream equals its clones.
impl<A: Allocator> PartialEq for Stream<A> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<A: Allocator> Eq for Stream<A> {}

impl<A: Allocator> fmt::Debug for Stream<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.raw().0).finish()
    }
}

impl<A: Allocator> Open<A> {
    fn is_capturing(&self) -> bool {
        let device = self.allocator.device();
        // SAFETY: the stream is open.
        device.check_process().is_ok()
            && unsafe { device.capture(self.raw) }.is_ok_and(|capture| capture != Capture::None)
    }
}

impl<A: Allocator> Drop for Handle<A> {
    fn drop(&mut self) {
        // SAFETY: the value is taken only here.
        let open = unsafe { ManuallyDrop::take(&mut self.0) };
        // An allocator cannot mark the end of a capturing stream's work. A caller's stream must be
        // closed now all the same, as the caller may destroy it next.
        if !open.owner.is_caller() && open.is_capturing() {
            drop_when(open, |open| !open.is_capturing());
        }
    }
}

impl<A: Allocator> Drop for Open<A> {
    fn drop(&mut self) {
        // SAFETY: the lane is dropped only here, and before its stream is destroyed.
        unsafe { ManuallyDrop::drop(&mut self.lane) };
        let device = self.allocator.device();
        if matches!(self.owner, Owner::This) && device.check_process().is_ok() {
            // SAFETY: the stream was made for this value alone.
            let _ = unsafe { device.destroy_stream(self.raw) };
        }
    }
}
