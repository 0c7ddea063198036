//! A GPU's primary context, and the thread state that calls borrow and put back.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute, CUstreamCaptureMode};
use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult};

use crate::driver::{Driver, call};

/// One reference to a primary context.
pub(crate) struct Context {
    pub driver: &'static Driver,
    pub device: CUdevice,
    pub handle: CUcontext,
}

// SAFETY: a context's handle is an opaque name that the driver takes on any thread.
unsafe impl Send for Context {}
// SAFETY: as above, and nothing here changes.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(ordinal: u32) -> DeviceResult<Self> {
        let driver = Driver::get()?;
        let (mut device, mut handle) = (0, null_mut());
        let index = c_int::try_from(ordinal).unwrap_or(c_int::MAX);
        // SAFETY: the pointer is valid.
        unsafe { call!(driver, cuDeviceGet(&mut device, index)) }.map_err(|error| {
            match error.kind() {
                kind @ DeviceErrorKind::NoDevice => {
                    DeviceError::new(kind, format!("there is no CUDA device {ordinal}: {error}"))
                }
                _ => error,
            }
        })?;
        // SAFETY: the pointer is valid, and the drop gives the reference back.
        unsafe { call!(driver, cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
        Ok(Self { driver, device, handle })
    }

    pub fn device_name(&self) -> DeviceResult<String> {
        let mut name = [0u8; 256];
        let room = name.len() as c_int - 1;
        // SAFETY: the buffer has that room.
        unsafe {
            call!(self.driver, cuDeviceGetName(name.as_mut_ptr().cast(), room, self.device))
        }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }

    pub fn total_bytes(&self) -> DeviceResult<u64> {
        let mut bytes = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self.driver, cuDeviceTotalMem_v2(&mut bytes, self.device)) }?;
        Ok(bytes as u64)
    }

    pub fn supports(&self, attribute: CUdevice_attribute) -> DeviceResult<bool> {
        let mut value = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&mut value, attribute, self.device)) }?;
        Ok(value != 0)
    }

    /// Runs `action` with this context current.
    #[inline]
    pub fn enter<T>(&self, action: impl FnOnce() -> DeviceResult<T>) -> DeviceResult<T> {
        let mut current = null_mut();
        // SAFETY: the pointer is valid.
        unsafe { call!(self.driver, cuCtxGetCurrent(&mut current)) }?;
        let switches = current != self.handle;
        if switches {
            // SAFETY: the context is retained.
            unsafe { call!(self.driver, cuCtxPushCurrent_v2(self.handle)) }?;
        }
        let result = action();
        if switches {
            // It fails only in a driver that has shut down, and must not hide what `action` did.
            // SAFETY: the pointer is valid, and the context was pushed above.
            let _ = unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut current) };
        }
        result
    }

    /// Runs `action` with this context current, and with the thread in the mode in which
    /// allocations, queries and waits ruin no capture of other streams. A copy of pageable memory
    /// may be a wait.
    pub fn relaxed<T>(&self, action: impl FnOnce() -> DeviceResult<T>) -> DeviceResult<T> {
        self.enter(|| {
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
            let mode = (&raw mut mode).cast();
            // SAFETY: the pointer is valid, and has the layout of the C enum.
            unsafe { call!(self.driver, cuThreadExchangeStreamCaptureMode(mode)) }?;
            let result = action();
            // SAFETY: as above. It now holds the thread's own mode, which the driver gave.
            let _ = unsafe { (self.driver.cuThreadExchangeStreamCaptureMode)(mode) };
            result
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // After a fork or the driver's shutdown there is nothing to give back.
        // SAFETY: this value holds one reference.
        let _ = unsafe { call!(self.driver, cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}
