use std::ffi::c_char;

use vramkit_adapter::boundary;
use vramkit_core::{DeviceErrorKind, Error, Result};

/// The call succeeded.
pub const VRAMKIT_OK: i32 = 0;
/// An argument is null or makes no sense.
pub const VRAMKIT_INVALID_ARGUMENT: i32 = 1;
/// The request does not fit. The message says where the memory is.
pub const VRAMKIT_OUT_OF_MEMORY: i32 = 2;
/// The pointer is not a live block of this pool.
pub const VRAMKIT_UNKNOWN_BLOCK: i32 = 3;
/// There is no usable CUDA driver, or no such device.
pub const VRAMKIT_NO_DEVICE: i32 = 4;
/// The driver failed or has shut down, or this process is the child of a fork.
pub const VRAMKIT_DEVICE_FAILED: i32 = 5;
/// A fault in vramkit itself.
pub const VRAMKIT_INTERNAL_ERROR: i32 = 6;
/// A file could not be read or written.
pub const VRAMKIT_FILE_FAILED: i32 = 7;
/// One of the caller's own functions refused or failed.
pub const VRAMKIT_REFUSED: i32 = 8;
/// No candidate is known to work.
pub const VRAMKIT_NOT_FOUND: i32 = 9;

/// The message of the calling thread's last failure, or an empty text. It is valid until that
/// thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn vramkit_last_error() -> *const c_char {
    boundary::last_error()
}

/// Turns the outcome of a call, a panic included, into a status.
#[inline(always)]
pub(crate) fn status(call: impl FnOnce() -> Result<()>) -> i32 {
    boundary::contain(VRAMKIT_INTERNAL_ERROR, || call().map_or_else(report, |()| VRAMKIT_OK))
}

/// Like [`status`], for a call whose failures are not all an allocator's.
pub(crate) fn status_with_code(call: impl FnOnce() -> Result<(), Failure>) -> i32 {
    boundary::contain(VRAMKIT_INTERNAL_ERROR, || call().map_or_else(report, |()| VRAMKIT_OK))
}

/// A status and its message.
pub(crate) struct Failure(pub i32, pub String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::OutOfMemory(_) => VRAMKIT_OUT_OF_MEMORY,
            Error::UnknownBlock(_) => VRAMKIT_UNKNOWN_BLOCK,
            Error::Device(error)
                if matches!(
                    error.kind(),
                    DeviceErrorKind::NoDriver | DeviceErrorKind::NoDevice
                ) =>
            {
                VRAMKIT_NO_DEVICE
            }
            Error::Device(_) => VRAMKIT_DEVICE_FAILED,
            Error::Refused(_) => VRAMKIT_REFUSED,
            _ => VRAMKIT_INVALID_ARGUMENT,
        };
        Self(code, error.to_string())
    }
}

#[cold]
#[inline(never)]
fn report(failure: impl Into<Failure>) -> i32 {
    let Failure(code, message) = failure.into();
    boundary::set_last_error(&message);
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(status(|| panic!("the cause")), VRAMKIT_INTERNAL_ERROR);
    }
}
