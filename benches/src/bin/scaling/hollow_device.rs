use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use vramkit::{
    Alignment, Capture, Device, DeviceError, DeviceErrorKind, DeviceInfo, DevicePtr, DeviceResult,
    RawEvent, RawPage, RawStream,
};

use crate::VAST_MEMORY;

/// A pool's pages grow with it. At this granularity a miss has as many in a pool of any size.
pub const PAGE: u64 = 32 << 20;

const FIRST_STREAM: usize = RawStream::PER_THREAD.0 + 1;

/// A device with no memory behind its addresses, whose calls only count.
pub struct HollowDevice {
    info: DeviceInfo,
    next_address: AtomicU64,
    next_stream: AtomicUsize,
    /// Streams from this handle on have work that ends only when the host waits.
    first_busy_stream: usize,
    waited: AtomicBool,
    pages: AtomicU64,
    mappings: AtomicU64,
}

impl HollowDevice {
    /// The first `finished_streams` that it makes never have work queued, and the others always.
    pub fn new(finished_streams: usize) -> Self {
        let info = DeviceInfo {
            ordinal: 0,
            name: "Hollow device".into(),
            total_bytes: VAST_MEMORY,
            granularity: Alignment::of_bytes::<PAGE>(),
            virtual_memory: true,
            host_memory: false,
        };
        Self {
            info,
            next_address: VAST_MEMORY.into(),
            next_stream: FIRST_STREAM.into(),
            first_busy_stream: FIRST_STREAM + finished_streams,
            waited: false.into(),
            pages: 0.into(),
            mappings: 0.into(),
        }
    }

    pub fn pages_created(&self) -> u64 {
        self.pages.load(Relaxed)
    }

    pub fn mappings_made(&self) -> u64 {
        self.mappings.load(Relaxed)
    }

    /// Whether the host has waited for anything, which ends all work.
    pub fn was_waited_for(&self) -> bool {
        self.waited.load(Relaxed)
    }
}

/// An event is a boxed flag: whether it was recorded on a busy stream.
fn flag(event: RawEvent) -> *mut AtomicBool {
    ptr::with_exposed_provenance_mut(event.0)
}

fn no_memory<T>() -> DeviceResult<T> {
    Err(DeviceError::new(DeviceErrorKind::Unsupported, "a hollow device has only addresses"))
}

// SAFETY: reservations never overlap, and every call that would touch memory fails.
unsafe impl Device for HollowDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn check_process(&self) -> DeviceResult<()> {
        Ok(())
    }

    fn available_bytes(&self) -> DeviceResult<u64> {
        Ok(self.info.total_bytes)
    }

    fn synchronize(&self) -> DeviceResult<()> {
        self.waited.store(true, Relaxed);
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        Ok(DevicePtr(self.next_address.fetch_add(bytes, Relaxed)))
    }

    unsafe fn unreserve(&self, _: DevicePtr, _: u64) -> DeviceResult<()> {
        Ok(())
    }

    fn create_page(&self, _: u64) -> DeviceResult<RawPage> {
        Ok(RawPage(self.pages.fetch_add(1, Relaxed)))
    }

    unsafe fn release_page(&self, _: RawPage) -> DeviceResult<()> {
        Ok(())
    }

    unsafe fn map(&self, _: DevicePtr, _: u64, _: RawPage) -> DeviceResult<()> {
        self.mappings.fetch_add(1, Relaxed);
        Ok(())
    }

    unsafe fn grant_access(&self, _: DevicePtr, _: u64, _: u32) -> DeviceResult<()> {
        Ok(())
    }

    unsafe fn unmap(&self, _: DevicePtr, _: u64) -> DeviceResult<()> {
        Ok(())
    }

    fn allocate_plain(&self, _: u64) -> DeviceResult<DevicePtr> {
        no_memory()
    }

    unsafe fn free_plain(&self, _: DevicePtr) -> DeviceResult<()> {
        no_memory()
    }

    fn create_stream(&self) -> DeviceResult<RawStream> {
        Ok(RawStream(self.next_stream.fetch_add(1, Relaxed)))
    }

    unsafe fn destroy_stream(&self, _: RawStream) -> DeviceResult<()> {
        Ok(())
    }

    unsafe fn synchronize_stream(&self, _: RawStream) -> DeviceResult<()> {
        self.synchronize()
    }

    fn create_event(&self) -> DeviceResult<RawEvent> {
        Ok(RawEvent(Box::into_raw(Box::<AtomicBool>::default()).expose_provenance()))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> DeviceResult<()> {
        // SAFETY: the event is a box of `create_event`, and is destroyed once.
        drop(unsafe { Box::from_raw(flag(event)) });
        Ok(())
    }

    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> DeviceResult<()> {
        // SAFETY: the event has not been destroyed.
        unsafe { &*flag(event) }.store(stream.0 >= self.first_busy_stream, Relaxed);
        Ok(())
    }

    unsafe fn has_ended(&self, event: RawEvent) -> DeviceResult<bool> {
        // SAFETY: the event has not been destroyed.
        Ok(self.was_waited_for() || !unsafe { &*flag(event) }.load(Relaxed))
    }

    unsafe fn synchronize_event(&self, _: RawEvent) -> DeviceResult<()> {
        self.synchronize()
    }

    unsafe fn wait(&self, _: RawStream, _: RawEvent) -> DeviceResult<()> {
        Ok(())
    }

    unsafe fn capture(&self, _: RawStream) -> DeviceResult<Capture> {
        Ok(Capture::None)
    }

    unsafe fn on_graph_death(&self, _: RawStream, _: Box<dyn FnOnce() + Send>) -> DeviceResult<()> {
        no_memory()
    }

    unsafe fn fill(&self, _: RawStream, _: DevicePtr, _: u64, _: u8) -> DeviceResult<()> {
        no_memory()
    }

    unsafe fn upload(&self, _: RawStream, _: *const u8, _: DevicePtr, _: u64) -> DeviceResult<()> {
        no_memory()
    }

    unsafe fn download(&self, _: RawStream, _: DevicePtr, _: *mut u8, _: u64) -> DeviceResult<()> {
        no_memory()
    }

    unsafe fn copy(&self, _: RawStream, _: DevicePtr, _: DevicePtr, _: u64) -> DeviceResult<()> {
        no_memory()
    }
}
