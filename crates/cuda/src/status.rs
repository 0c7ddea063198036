use std::ffi::{CStr, c_char};
use std::ptr::null;

use cudarc::driver::sys::CUresult;
use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult};

use crate::driver::Driver;

/// A driver's result as a plain number. cudarc's `CUresult` is an enum, for which a code that a
/// newer driver has added would be undefined behaviour.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(crate) struct Status(u32);

impl Status {
    pub const SUCCESS: Self = Self(CUresult::CUDA_SUCCESS as u32);
    pub const INVALID_VALUE: Self = Self(CUresult::CUDA_ERROR_INVALID_VALUE as u32);
    pub const OUT_OF_MEMORY: Self = Self(CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32);
    pub const INVALID_CONTEXT: Self = Self(CUresult::CUDA_ERROR_INVALID_CONTEXT as u32);
    const STUB: Self = Self(CUresult::CUDA_ERROR_STUB_LIBRARY as u32);
    pub const NOT_READY: Self = Self(CUresult::CUDA_ERROR_NOT_READY as u32);
    pub const CAPTURE_IMPLICIT: Self = Self(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT as u32);

    fn kind(self) -> DeviceErrorKind {
        const KINDS: [(CUresult, DeviceErrorKind); 8] = [
            (CUresult::CUDA_ERROR_OUT_OF_MEMORY, DeviceErrorKind::OutOfMemory),
            (CUresult::CUDA_ERROR_DEINITIALIZED, DeviceErrorKind::ShutDown),
            (CUresult::CUDA_ERROR_NO_DEVICE, DeviceErrorKind::NoDevice),
            (CUresult::CUDA_ERROR_INVALID_DEVICE, DeviceErrorKind::NoDevice),
            (CUresult::CUDA_ERROR_NOT_SUPPORTED, DeviceErrorKind::Unsupported),
            (CUresult::CUDA_ERROR_STUB_LIBRARY, DeviceErrorKind::NoDriver),
            (CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, DeviceErrorKind::NoDriver),
            (CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, DeviceErrorKind::NoDriver),
        ];
        let known = KINDS.iter().find(|(code, _)| *code as u32 == self.0);
        known.map_or(DeviceErrorKind::Other, |&(_, kind)| kind)
    }
}

impl Driver {
    #[inline]
    pub fn check(&self, call: &str, status: Status) -> DeviceResult<()> {
        if status == Status::SUCCESS { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    pub fn error(&self, call: &str, status: Status) -> DeviceError {
        let mut text: *const c_char = null();
        // SAFETY: the driver takes any code, and gives a static string for those it knows.
        let why = unsafe {
            match (self.cuGetErrorString)(status, &mut text) {
                Status::SUCCESS if !text.is_null() => CStr::from_ptr(text).to_string_lossy(),
                // The stub has no texts.
                _ if status == Status::STUB => {
                    "the library is the toolkit's stub; take its folder off the library path".into()
                }
                _ => "unknown error".into(),
            }
        };
        DeviceError::new(status.kind(), format!("{call} failed: {why} (CUDA error {})", status.0))
    }
}
