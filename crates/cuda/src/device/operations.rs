//! The driver call behind each method of a device.

use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};

use cudarc::driver::sys::{
    CUevent, CUevent_flags, CUmemAccess_flags, CUmemAccessDesc, CUstream, CUstream_flags,
};
use vramkit_core::{
    Capture, Device, DeviceError, DeviceErrorKind, DeviceInfo, DevicePtr, DeviceResult, PinHost,
    RawEvent, RawPage, RawStream,
};

use super::CudaDevice;
use crate::driver::call;
use crate::pages::location_of;
use crate::status::Status;
use crate::{fork, pinned};

// SAFETY: each method is the driver call that has its meaning, in the primary context.
unsafe impl Device for CudaDevice {
    #[inline]
    fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    #[inline]
    fn check_process(&self) -> DeviceResult<()> {
        fork::check()
    }

    fn available_bytes(&self) -> DeviceResult<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are valid.
        unsafe {
            self.context().enter(|| call!(self.driver(), cuMemGetInfo_v2(&mut free, &mut total)))
        }?;
        Ok(free as u64)
    }

    fn synchronize(&self) -> DeviceResult<()> {
        // SAFETY: it has no arguments.
        let waited = self.context().enter(|| unsafe { call!(self.driver(), cuCtxSynchronize()) });
        // During a capture the driver refuses this wait and lets work run on. Freeing pinned memory
        // waits for all of it too. Past our own limit, that fails only where the context is lost.
        if waited.is_err()
            && let Ok(at) = self.context().allocate_pinned(self.info().granularity.get(), u64::MAX)
        {
            // SAFETY: the allocation was made just now.
            let _ = unsafe { self.context().free_pinned(at) };
        }
        waited
    }

    fn reserve(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        fork::check()?;
        let (mut at, granularity) = (0, self.info().granularity);
        let alignment = granularity.get() as usize;
        // SAFETY: the pointer is valid.
        let status = unsafe {
            (self.driver().cuMemAddressReserve)(&mut at, bytes as usize, alignment, 0, 0)
        };
        // A size beyond any address space may be called invalid, although it is well formed.
        let well_formed = bytes > 0 && granularity.divides(bytes);
        if status == Status::OUT_OF_MEMORY || (status == Status::INVALID_VALUE && well_formed) {
            let message = format!("cuMemAddressReserve found no address space for {bytes} bytes");
            return Err(DeviceError::new(DeviceErrorKind::OutOfAddresses, message));
        }
        self.driver().check("cuMemAddressReserve", status).map(|()| DevicePtr(at))
    }

    unsafe fn unreserve(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()> {
        // SAFETY: the caller owns the reservation.
        unsafe { call!(self.driver(), cuMemAddressFree(at.0, bytes as usize)) }
    }

    fn create_page(&self, bytes: u64) -> DeviceResult<RawPage> {
        self.settle_page_features()?.create(self.context(), bytes)
    }

    unsafe fn release_page(&self, page: RawPage) -> DeviceResult<()> {
        // SAFETY: the caller owns the page.
        unsafe { call!(self.driver(), cuMemRelease(page.0)) }
    }

    unsafe fn map(&self, at: DevicePtr, bytes: u64, page: RawPage) -> DeviceResult<()> {
        // SAFETY: the caller owns the page and the addresses.
        unsafe { call!(self.driver(), cuMemMap(at.0, bytes as usize, 0, page.0, 0)) }
    }

    unsafe fn grant_access(&self, at: DevicePtr, bytes: u64, ordinal: u32) -> DeviceResult<()> {
        let access = CUmemAccessDesc {
            location: location_of(c_int::try_from(ordinal).unwrap_or(c_int::MAX)),
            flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the caller owns the mappings, and there is one descriptor.
        unsafe { call!(self.driver(), cuMemSetAccess(at.0, bytes as usize, &access, 1)) }
    }

    unsafe fn unmap(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()> {
        // SAFETY: the caller owns the mappings, and their work has ended.
        unsafe { call!(self.driver(), cuMemUnmap(at.0, bytes as usize)) }
    }

    fn allocate_plain(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        let mut at = 0;
        // SAFETY: the pointer is valid.
        unsafe {
            self.context().relaxed(|| call!(self.driver(), cuMemAlloc_v2(&mut at, bytes as usize)))
        }?;
        Ok(DevicePtr(at))
    }

    unsafe fn free_plain(&self, at: DevicePtr) -> DeviceResult<()> {
        // SAFETY: the caller owns the allocation.
        self.context().relaxed(|| unsafe { call!(self.driver(), cuMemFree_v2(at.0)) })
    }

    fn create_stream(&self) -> DeviceResult<RawStream> {
        let (mut stream, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the pointer is valid.
        unsafe {
            self.context().enter(|| call!(self.driver(), cuStreamCreate(&mut stream, flags)))
        }?;
        Ok(RawStream(stream as usize))
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> DeviceResult<()> {
        let stream = stream.0 as CUstream;
        // SAFETY: the caller owns the stream.
        self.context().enter(|| unsafe { call!(self.driver(), cuStreamDestroy_v2(stream)) })
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> DeviceResult<()> {
        let stream = stream.0 as CUstream;
        // SAFETY: the stream is alive.
        self.context().relaxed(|| unsafe { call!(self.driver(), cuStreamSynchronize(stream)) })
    }

    fn create_event(&self) -> DeviceResult<RawEvent> {
        self.context().create_event(CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> DeviceResult<()> {
        let event = event.0 as CUevent;
        // SAFETY: the caller owns the event.
        self.context().enter(|| unsafe { call!(self.driver(), cuEventDestroy_v2(event)) })
    }

    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> DeviceResult<()> {
        let (event, stream) = (event.0 as CUevent, stream.0 as CUstream);
        // SAFETY: the event and the stream are alive.
        self.context().enter(|| unsafe { call!(self.driver(), cuEventRecord(event, stream)) })
    }

    unsafe fn has_ended(&self, event: RawEvent) -> DeviceResult<bool> {
        self.context().relaxed(|| {
            // SAFETY: the event is alive.
            match unsafe { (self.driver().cuEventQuery)(event.0 as CUevent) } {
                Status::NOT_READY => Ok(false),
                status => self.driver().check("cuEventQuery", status).map(|()| true),
            }
        })
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> DeviceResult<()> {
        let event = event.0 as CUevent;
        // SAFETY: the event is alive.
        self.context().relaxed(|| unsafe { call!(self.driver(), cuEventSynchronize(event)) })
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> DeviceResult<()> {
        let (event, stream) = (event.0 as CUevent, stream.0 as CUstream);
        // SAFETY: the event and the stream are alive.
        self.context()
            .enter(|| unsafe { call!(self.driver(), cuStreamWaitEvent(stream, event, 0)) })
    }

    #[inline]
    unsafe fn capture(&self, stream: RawStream) -> DeviceResult<Capture> {
        // SAFETY: the stream is alive.
        unsafe { self.context().capture(stream) }
    }

    unsafe fn on_graph_death(
        &self,
        stream: RawStream,
        notice: Box<dyn FnOnce() + Send>,
    ) -> DeviceResult<()> {
        // SAFETY: the stream is alive, and its context is current.
        self.context()
            .enter(|| unsafe { self.driver().on_graph_death(stream.0 as CUstream, notice) })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        at: DevicePtr,
        bytes: u64,
        value: u8,
    ) -> DeviceResult<()> {
        let (stream, bytes) = (stream.0 as CUstream, bytes as usize);
        // SAFETY: the stream is alive, and the range is the caller's.
        self.context()
            .enter(|| unsafe { call!(self.driver(), cuMemsetD8Async(at.0, value, bytes, stream)) })
    }

    unsafe fn upload(
        &self,
        stream: RawStream,
        from: *const u8,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()> {
        let (stream, bytes) = (stream.0 as CUstream, bytes as usize);
        // SAFETY: the stream is alive, and both ranges are the caller's.
        self.context().relaxed(|| unsafe {
            call!(self.driver(), cuMemcpyHtoDAsync_v2(to.0, from.cast(), bytes, stream))
        })
    }

    unsafe fn download(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: *mut u8,
        bytes: u64,
    ) -> DeviceResult<()> {
        let (stream, bytes) = (stream.0 as CUstream, bytes as usize);
        // SAFETY: the stream is alive, and both ranges are the caller's.
        self.context().relaxed(|| unsafe {
            call!(self.driver(), cuMemcpyDtoHAsync_v2(to.cast(), from.0, bytes, stream))
        })
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()> {
        let (stream, bytes) = (stream.0 as CUstream, bytes as usize);
        // SAFETY: the stream is alive, and both ranges are the caller's.
        self.context().enter(|| unsafe {
            call!(self.driver(), cuMemcpyDtoDAsync_v2(to.0, from.0, bytes, stream))
        })
    }
}

// SAFETY: the driver pins pages that the system has initialised, and under unified addressing,
// which every 64-bit process has, all devices reach portable memory at the host's address.
unsafe impl PinHost for CudaDevice {
    fn host_info(&self) -> &DeviceInfo {
        let total = || pinned::most_bytes().unwrap_or(self.info().total_bytes);
        self.0.host_info.get_or_init(|| self.info().of_host(total()))
    }

    fn pinnable_bytes(&self) -> DeviceResult<u64> {
        Ok(pinned::left_of(self.host_info().total_bytes))
    }

    fn allocate_pinned(&self, bytes: u64) -> DeviceResult<NonNull<u8>> {
        self.context().allocate_pinned(bytes, self.host_info().total_bytes)
    }

    unsafe fn free_pinned(&self, at: NonNull<u8>) -> DeviceResult<()> {
        // SAFETY: the caller owns the allocation.
        unsafe { self.context().free_pinned(at) }
    }
}
