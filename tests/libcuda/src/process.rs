//! The state of the driver as a whole, which every call checks first.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::sync::{Once, OnceLock};

use cudarc::driver::sys::CUresult::{CUDA_ERROR_DEINITIALIZED, CUDA_ERROR_NOT_INITIALIZED};
use vramkit_sim::{SimBuilder, SimDevice};

use crate::Out;
use crate::status::{Result, Status, require};

pub const DEVICES: usize = 2;

/// A context is a simulated device: first the primary ones, then the one of `cuCtxCreate`.
pub static CONTEXTS: OnceLock<Vec<SimDevice>> = OnceLock::new();
pub static VERSION: AtomicI32 = AtomicI32::new(13_000);
pub static SHUT_DOWN: AtomicBool = AtomicBool::new(false);
pub static CALLS_AFTER_FORK: AtomicU64 = AtomicU64::new(0);
/// What the next call returns without running, unless it is zero.
pub static NEXT_STATUS: AtomicU32 = AtomicU32::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);
static INITIALISED: Once = Once::new();

pub fn build(machine: SimBuilder) -> Vec<SimDevice> {
    machine.build_several(DEVICES as u32 + 1)
}

pub fn context(index: usize) -> &'static SimDevice {
    &CONTEXTS.get_or_init(|| build(SimDevice::builder()))[index]
}

pub fn enter(body: impl FnOnce() -> Result) -> u32 {
    check().and_then(|()| body()).map_or_else(|Status(code)| code, |()| 0)
}

fn check() -> Result {
    if FORKED.load(SeqCst) {
        CALLS_AFTER_FORK.fetch_add(1, SeqCst);
        return Err(CUDA_ERROR_NOT_INITIALIZED.into());
    }
    require(INITIALISED.is_completed(), CUDA_ERROR_NOT_INITIALIZED)?;
    require(!SHUT_DOWN.load(SeqCst), CUDA_ERROR_DEINITIALIZED)?;
    match NEXT_STATUS.swap(0, SeqCst) {
        0 => Ok(()),
        code => Err(Status(code)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    extern "C" fn in_child() {
        FORKED.store(true, SeqCst);
    }
    // SAFETY: the handler only stores to an atomic, which is allowed in a child.
    INITIALISED
        .call_once(|| assert_eq!(unsafe { libc::pthread_atfork(None, None, Some(in_child)) }, 0));
    enter(|| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<c_int>) -> u32 {
    version.write(VERSION.load(SeqCst));
    0
}
