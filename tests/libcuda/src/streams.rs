//! Streams and events.

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUresult::{
    CUDA_ERROR_INVALID_HANDLE, CUDA_ERROR_NOT_READY, CUDA_ERROR_NOT_SUPPORTED,
};
use vramkit_core::{Device, TimedEvents};

use crate::graphs::check_capture_modes;
use crate::handles::Handle;
use crate::status::require;
use crate::{Out, contexts};

driver_calls! {
    fn cuStreamCreate(out: Out<Handle>, non_blocking: u32) {
        let device = contexts::current()?;
        let stream = match non_blocking {
            0 => device.create_blocking_stream()?,
            _ => device.create_stream()?,
        };
        out.write(Handle::new(device, stream.0));
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        let (device, stream) = stream.stream()?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.destroy_stream(stream) }?;
    }

    fn cuStreamSynchronize(stream: Handle) {
        let (device, stream) = stream.stream()?;
        check_capture_modes(device)?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.synchronize_stream(stream) }?;
    }

    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        require(flags == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        let (device, stream) = stream.stream()?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.wait(stream, event.event()?.1) }?;
    }

    fn cuEventCreate(out: Out<Handle>, flags: u32) {
        let device = contexts::current()?;
        let event = match flags & CU_EVENT_DISABLE_TIMING as u32 {
            0 => device.create_timed_event()?,
            _ => device.create_event()?,
        };
        out.write(Handle::new(device, event.0));
    }

    fn cuEventElapsedTime(millis: Out<f32>, start: Handle, end: Handle) {
        let ((device, start), (_, end)) = (start.event()?, end.event()?);
        check_capture_modes(device)?;
        // SAFETY: the simulation checks every handle.
        millis.write(1e3 * unsafe { device.elapsed(start, end) }?.as_secs_f32());
    }

    fn cuEventDestroy_v2(event: Handle) {
        let (device, event) = event.event()?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.destroy_event(event) }?;
    }

    fn cuEventRecord(event: Handle, stream: Handle) {
        let ((owner, event), (device, stream)) = (event.event()?, stream.stream()?);
        require(std::ptr::eq(owner, device), CUDA_ERROR_INVALID_HANDLE)?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.record(event, stream) }?;
    }

    fn cuEventQuery(event: Handle) {
        let (device, event) = event.event()?;
        check_capture_modes(device)?;
        // SAFETY: the simulation checks every handle.
        require(unsafe { device.has_ended(event) }?, CUDA_ERROR_NOT_READY)?;
    }

    fn cuEventSynchronize(event: Handle) {
        let (device, event) = event.event()?;
        check_capture_modes(device)?;
        // SAFETY: the simulation checks every handle.
        unsafe { device.synchronize_event(event) }?;
    }
}
