use std::ptr::NonNull;

use crate::{
    Capture, Device, DeviceError, DeviceErrorKind, DeviceInfo, DevicePtr, DeviceResult, RawEvent,
    RawPage, RawStream,
};

/// A device that can pin host memory, so that copies to and from it do not make the host wait.
///
/// The rules of [`Device`] hold here too: any thread may call, a failed call changes nothing, and
/// no call ruins a capture.
///
/// # Safety
///
/// An allocation is initialised host memory that nothing else uses until it is freed. The host and
/// the work of every device reach it at the same address.
pub unsafe trait PinHost: Device {
    /// What never changes about the memory that can be pinned; see [`DeviceInfo::of_host`]. Devices
    /// that share their [`info`](Device::info) share this too.
    fn host_info(&self) -> &DeviceInfo;

    /// How much more can be pinned.
    fn pinnable_bytes(&self) -> DeviceResult<u64>;

    /// Takes pinned memory, aligned to at least 512. Zero bytes is an error.
    fn allocate_pinned(&self, bytes: u64) -> DeviceResult<NonNull<u8>>;

    /// Waits for all running work of this device, then gives back a pinned allocation.
    ///
    /// # Safety
    ///
    /// `at` came from `allocate_pinned`. The host, graphs and other devices are done with it.
    unsafe fn free_pinned(&self, at: NonNull<u8>) -> DeviceResult<()>;

    /// Waits for the work on every stream, as [`synchronize`](Device::synchronize) does, but ruins
    /// no capture. It takes memory and gives it back, for which the driver waits.
    ///
    /// CUDA has no other such wait: `cuCtxSynchronize` and `cuCtxRecordEvent` ruin every capture,
    /// and no call lists the captures in progress. Its programming guide says that plain allocations
    /// and frees synchronise all streams, while its reference says only that a free may.
    fn outlast_work(&self) -> DeviceResult<()> {
        // The driver must unmap a whole granule, and cannot know which work uses it. Less may be
        // part of memory that it keeps.
        let bytes = self.info().granularity.get();
        // SAFETY: each allocation is new, and freed once.
        unsafe {
            match self.allocate_plain(bytes) {
                Ok(plain) => self.free_plain(plain),
                Err(_) => self.free_pinned(self.allocate_pinned(bytes)?),
            }
        }
    }
}

impl DeviceInfo {
    /// The description of `total_bytes` of host memory that this device can pin.
    pub fn of_host(&self, total_bytes: u64) -> Self {
        let name = format!("Pinned host memory of {}", self.name);
        Self { name, total_bytes, virtual_memory: false, host_memory: true, ..*self }
    }
}

/// Pinned host memory as a [`Device`], so that any allocator and any wrapper can manage it.
///
/// Its plain allocations are pinned, it has no pages, and its streams and events are those of `D`.
/// Pinning is slow, some 36 ms for 64 MiB, so put a pool on it.
/// [`PinnedBuffer`](crate::PinnedBuffer) is the safe way to use the memory.
#[derive(Clone, Debug)]
pub struct Pinned<D>(D);

impl<D: PinHost> Pinned<D> {
    /// The host memory that `gpu` can pin.
    pub fn new(gpu: D) -> Self {
        Self(gpu)
    }

    /// The device whose streams these are.
    pub fn gpu(&self) -> &D {
        &self.0
    }
}

fn no_pages<T>() -> DeviceResult<T> {
    Err(DeviceError::new(DeviceErrorKind::Unsupported, "pinned host memory has no pages to map"))
}

macro_rules! pass_on {
    ($(unsafe fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        unsafe fn $name(&self, $($argument: $type),*) -> DeviceResult<$result> {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.0.$name($($argument),*) }
        }
    )*};
}

// SAFETY: streams, events and work are the GPU's own, and that work reaches pinned memory at the
// host's address.
unsafe impl<D: PinHost> Device for Pinned<D> {
    fn info(&self) -> &DeviceInfo {
        self.0.host_info()
    }

    #[inline]
    fn check_process(&self) -> DeviceResult<()> {
        self.0.check_process()
    }

    fn available_bytes(&self) -> DeviceResult<u64> {
        self.0.pinnable_bytes()
    }

    fn synchronize(&self) -> DeviceResult<()> {
        self.0.synchronize()
    }

    fn reserve(&self, _: u64) -> DeviceResult<DevicePtr> {
        no_pages()
    }

    unsafe fn unreserve(&self, _: DevicePtr, _: u64) -> DeviceResult<()> {
        no_pages()
    }

    fn create_page(&self, _: u64) -> DeviceResult<RawPage> {
        no_pages()
    }

    unsafe fn release_page(&self, _: RawPage) -> DeviceResult<()> {
        no_pages()
    }

    unsafe fn map(&self, _: DevicePtr, _: u64, _: RawPage) -> DeviceResult<()> {
        no_pages()
    }

    unsafe fn grant_access(&self, _: DevicePtr, _: u64, _: u32) -> DeviceResult<()> {
        no_pages()
    }

    unsafe fn unmap(&self, _: DevicePtr, _: u64) -> DeviceResult<()> {
        no_pages()
    }

    fn allocate_plain(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        self.0.allocate_pinned(bytes).map(|at| DevicePtr::of_pinned(at.as_ptr()))
    }

    unsafe fn free_plain(&self, at: DevicePtr) -> DeviceResult<()> {
        // SAFETY: `at` came from `allocate_plain`, so it is a pinned allocation and not null.
        unsafe { self.0.free_pinned(NonNull::new_unchecked(at.on_host())) }
    }

    fn create_stream(&self) -> DeviceResult<RawStream> {
        self.0.create_stream()
    }

    fn create_event(&self) -> DeviceResult<RawEvent> {
        self.0.create_event()
    }

    pass_on! {
        unsafe fn destroy_stream(stream: RawStream) -> ();
        unsafe fn synchronize_stream(stream: RawStream) -> ();
        unsafe fn destroy_event(event: RawEvent) -> ();
        unsafe fn record(event: RawEvent, stream: RawStream) -> ();
        unsafe fn has_ended(event: RawEvent) -> bool;
        unsafe fn synchronize_event(event: RawEvent) -> ();
        unsafe fn wait(stream: RawStream, event: RawEvent) -> ();
        unsafe fn capture(stream: RawStream) -> Capture;
        unsafe fn on_graph_death(stream: RawStream, notice: Box<dyn FnOnce() + Send>) -> ();
        unsafe fn fill(stream: RawStream, at: DevicePtr, bytes: u64, value: u8) -> ();
        unsafe fn upload(stream: RawStream, from: *const u8, to: DevicePtr, bytes: u64) -> ();
        unsafe fn download(stream: RawStream, from: DevicePtr, to: *mut u8, bytes: u64) -> ();
        unsafe fn copy(stream: RawStream, from: DevicePtr, to: DevicePtr, bytes: u64) -> ();
    }
}
