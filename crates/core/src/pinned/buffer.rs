use std::fmt;
use std::ptr::NonNull;

use super::copies::Copies;
use crate::{
    Allocator, Buffer, Capture, Device, DevicePtr, DeviceResult, Error, PinHost, Pinned, Pod,
    Result, Stream,
};

/// Elements in pinned host memory, with copies to and from a [`Buffer`] that the host does not
/// wait for.
///
/// The buffer itself remembers its queued copies, so there is no guard to forget: asking for a
/// slice waits for them, and a drop leaves the waiting to the allocator. They run one after the
/// other, even on different streams. A graph could repeat a copy at any time, so a capture refuses
/// them.
///
/// ```
/// use vramkit_core::{Direct, Pinned, PinnedBuffer, Stream};
///
/// let gpu = vramkit_sim::SimDevice::default();
/// let stream = Stream::new(Direct::new(gpu.clone()))?;
/// let host = stream.pinned(Direct::new(Pinned::new(gpu)))?;
///
/// let mut input = PinnedBuffer::from_slice(&host, &[1.0f32, 2.0])?;
/// let mut output = PinnedBuffer::zeroed(&host, 2)?;
/// let mut on_gpu = stream.unspecified(2)?;
/// input.upload_to(&mut on_gpu)?;
/// output.download_from(&on_gpu)?;
/// assert_eq!(output.as_slice()?, [1.0, 2.0]); // Only this waits.
/// # Ok::<(), vramkit_core::Error>(())
/// ```
///
/// It cannot be made in device memory:
///
/// ```compile_fail
/// # use vramkit_core::{Direct, PinnedBuffer, Stream};
/// fn peek(stream: &Stream<Direct<vramkit_sim::SimDevice>>) {
///     PinnedBuffer::<u8, _>::zeroed(stream, 1);
/// }
/// ```
///
/// Nor can a slice be kept across a copy:
///
/// ```compile_fail
/// # use vramkit_core::{Buffer, Direct, Pinned, PinnedBuffer};
/// # use vramkit_sim::SimDevice as Gpu;
/// fn race(host: &mut PinnedBuffer<u8, Direct<Pinned<Gpu>>>, source: &Buffer<u8, Direct<Gpu>>) {
///     let values = host.as_slice().unwrap();
///     host.download_from(source).unwrap();
///     println!("{values:?}");
/// }
/// ```
pub struct PinnedBuffer<T: Pod, A: Allocator> {
    memory: Buffer<T, A>,
    copies: Copies,
}

impl<T: Pod, D: PinHost, A: Allocator<Device = Pinned<D>>> PinnedBuffer<T, A> {
    /// A buffer of `len` elements that hold whatever was there before.
    pub fn unspecified(stream: &Stream<A>, len: usize) -> Result<Self> {
        Ok(Self { memory: stream.unspecified(len)?, copies: Copies::default() })
    }

    /// A buffer of `len` zeroed elements.
    pub fn zeroed(stream: &Stream<A>, len: usize) -> Result<Self> {
        let mut buffer = Self::unspecified(stream, len)?;
        bytemuck::fill_zeroes(buffer.as_mut_slice()?);
        Ok(buffer)
    }

    /// A buffer with a copy of `values`.
    pub fn from_slice(stream: &Stream<A>, values: &[T]) -> Result<Self> {
        let mut buffer = Self::unspecified(stream, values.len())?;
        buffer.as_mut_slice()?.copy_from_slice(values);
        Ok(buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.memory.is_empty()
    }

    /// The address for work of the caller's own on this buffer's stream. It is null for zero bytes.
    ///
    /// The slices know nothing of such work: it must have ended before one is asked for.
    pub fn ptr(&self) -> DevicePtr {
        self.memory.ptr()
    }

    /// The stream that this buffer was allocated on and is freed on.
    pub fn stream(&self) -> &Stream<A> {
        self.memory.stream()
    }

    /// Whether the queued copies have ended, so that a slice can be had without waiting.
    pub fn is_ready(&self) -> Result<bool> {
        let device = self.stream().device()?;
        // SAFETY: the event lives as long as this buffer, and is part of no capture.
        Ok(self.copies.have_ended(|event| unsafe { device.has_ended(event) })?)
    }

    /// The elements, after a wait for the queued copies.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: no work uses the elements, and queuing a copy would need `&mut self`.
        Ok(unsafe { self.idle_elements()?.as_ref() })
    }

    /// The elements to change, after a wait for the queued copies.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: no work uses the elements, and the slice borrows this buffer exclusively.
        Ok(unsafe { self.idle_elements()?.as_mut() })
    }

    /// Queues a copy to as many elements of `target`, on the stream of `target`.
    pub fn upload_to<B: Allocator<Device = D>>(&mut self, target: &mut Buffer<T, B>) -> Result<()> {
        let (raw, to, bytes) = (target.stream().raw(), target.ptr(), target.bytes());
        // SAFETY: both ranges are `bytes` long, and `queue` keeps them until the copy has ended.
        self.queue(target, |gpu, host| unsafe { gpu.upload(raw, host, to, bytes) })
    }

    /// Queues a copy from as many elements of `source`, on the stream of `source`.
    pub fn download_from<B: Allocator<Device = D>>(&mut self, source: &Buffer<T, B>) -> Result<()> {
        let (raw, from, bytes) = (source.stream().raw(), source.ptr(), source.bytes());
        // SAFETY: both ranges are `bytes` long, and `queue` keeps them until the copy has ended.
        // Any bytes are a valid `Pod`.
        self.queue(source, |gpu, host| unsafe { gpu.download(raw, from, host, bytes) })
    }

    /// The elements, once no work uses them. They are initialised and aligned host memory, whose
    /// earlier tenants' work had ended when the allocator granted it.
    fn idle_elements(&self) -> Result<NonNull<[T]>> {
        let device = self.stream().device()?;
        // SAFETY: the event lives as long as this buffer, and is part of no capture.
        let wait = |event| unsafe { device.synchronize_event(event) }.map(|()| true);
        self.copies.have_ended(wait)?;
        let first = NonNull::new(self.ptr().on_host().cast()).unwrap_or(NonNull::dangling());
        Ok(NonNull::slice_from_raw_parts(first, self.len()))
    }

    fn queue<B: Allocator<Device = D>>(
        &mut self,
        other: &Buffer<T, B>,
        copy: impl FnOnce(&D, *mut u8) -> DeviceResult<()>,
    ) -> Result<()> {
        let (own, stream) = (self.memory.stream(), other.stream());
        let (gpu, raw) = (stream.device_shared_with(own.allocator().device().gpu())?, stream.raw());
        if other.len() != self.len() {
            let (own, theirs) = (self.len(), other.len());
            let why = format!("the pinned buffer has {own} elements, the device's {theirs}");
            return Err(Error::invalid(why));
        }
        // SAFETY: the stream is open.
        if unsafe { gpu.capture(raw) }? != Capture::None {
            return Err(Error::invalid("a pinned buffer cannot be copied during a graph capture"));
        }
        if other.bytes() == 0 {
            return Ok(());
        }
        // SAFETY: `other` keeps the stream open for longer than the lane lives.
        let lane = (raw != own.raw()).then(|| unsafe { own.allocator().open(raw) }).transpose()?;
        if let Some(lane) = &lane {
            // Dropping the lane ends this use after the copy, whatever that stream does next.
            self.memory.record_use(lane)?;
        }
        let host = self.memory.ptr().on_host();
        // SAFETY: the stream is on this buffer's GPU, as was checked above.
        Ok(unsafe { self.copies.queue(stream, |gpu| copy(gpu, host)) }?)
    }
}

impl<T: Pod, A: Allocator> Drop for PinnedBuffer<T, A> {
    fn drop(&mut self) {
        if let Some(event) = self.copies.take_event()
            && let Ok(device) = self.memory.stream().device()
        {
            // SAFETY: the event was this buffer's own.
            let _ = unsafe { device.destroy_event(event) };
        }
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for PinnedBuffer<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PinnedBuffer").field(&self.memory).finish()
    }
}
