use std::ffi::c_char;

use cudarc::driver::sys::CUresult::{self, *};
use vramkit_core::{DeviceError, DeviceErrorKind};

use crate::Out;

/// A result other than success.
pub struct Status(pub u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

pub fn require(condition: bool, otherwise: CUresult) -> Result {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

impl From<CUresult> for Status {
    fn from(result: CUresult) -> Self {
        Self(result as u32)
    }
}

impl From<DeviceError> for Status {
    fn from(error: DeviceError) -> Self {
        Self::from(match error.kind() {
            DeviceErrorKind::OutOfMemory | DeviceErrorKind::OutOfAddresses => {
                CUDA_ERROR_OUT_OF_MEMORY
            }
            DeviceErrorKind::NoDevice => CUDA_ERROR_INVALID_DEVICE,
            DeviceErrorKind::Unsupported => CUDA_ERROR_NOT_SUPPORTED,
            DeviceErrorKind::ShutDown => CUDA_ERROR_DEINITIALIZED,
            _ => CUDA_ERROR_INVALID_VALUE,
        })
    }
}

/// It works in any state of the driver, and gives no text for a code that it never returns.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: Out<*const c_char>) -> u32 {
    let texts = [
        (CUDA_ERROR_INVALID_VALUE, c"invalid argument"),
        (CUDA_ERROR_OUT_OF_MEMORY, c"out of memory"),
        (CUDA_ERROR_NOT_INITIALIZED, c"initialization error"),
        (CUDA_ERROR_DEINITIALIZED, c"driver shutting down"),
        (CUDA_ERROR_INVALID_DEVICE, c"invalid device ordinal"),
        (CUDA_ERROR_INVALID_CONTEXT, c"invalid device context"),
        (CUDA_ERROR_INVALID_HANDLE, c"invalid resource handle"),
        (CUDA_ERROR_NOT_SUPPORTED, c"operation not supported"),
        (CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, c"operation not permitted during a capture"),
        (CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, c"the capture has failed"),
        (CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, c"the legacy stream would follow a capture"),
    ];
    let found = texts.iter().find(|(known, _)| *known as u32 == code);
    text.write(found.map_or(std::ptr::null(), |(_, text)| text.as_ptr()));
    found.map_or(CUDA_ERROR_INVALID_VALUE, |_| CUDA_SUCCESS) as u32
}
