//! What the PyTorch class calls. It is private to the package, and changes with it.
//!
//! Each function does what the adapter's method of that name does, under the same rules.

mod blocks;
mod gpus;
mod sharing;

use std::ffi::c_char;
use std::mem::MaybeUninit;

use vramkit_adapter::boundary;
use vramkit_core::{Error, Result};

/// After any but `Ok`, `vramkit_torch_last_error` has the cause.
#[repr(i32)]
pub enum Status {
    Ok,
    OutOfMemory,
    UnknownBlock,
    Failed,
}

#[inline(always)]
fn status(body: impl FnOnce() -> Result<()>) -> Status {
    boundary::contain(Status::Failed, || body().map_or_else(report, |()| Status::Ok))
}

/// Like [`status`], and writes the result to `out`.
#[inline(always)]
fn give<T>(out: &mut MaybeUninit<T>, body: impl FnOnce() -> Result<T>) -> Status {
    status(|| body().map(|value| _ = out.write(value)))
}

#[cold]
fn report(error: Error) -> Status {
    boundary::set_last_error(&error.to_string());
    match error {
        Error::OutOfMemory(_) => Status::OutOfMemory,
        Error::UnknownBlock(_) => Status::UnknownBlock,
        _ => Status::Failed,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_last_error() -> *const c_char {
    boundary::last_error()
}
