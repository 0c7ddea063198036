//! Streams, and the blocks on them.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use vramkit_adapter::{AdapterStream, LiveBlock, TagId};
use vramkit_core::{DevicePtr, RawStream};
use vramkit_cuda::CudaDevice;

use super::{Status, give, status};
use crate::ADAPTER;

type Stream = AdapterStream<CudaDevice>;

/// The stream is never destroyed, and the result is valid for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_torch_open_stream(
    device: u32,
    stream: RawStream,
    out: &mut MaybeUninit<*const Stream>,
) -> Status {
    // SAFETY: the caller's promise.
    give(out, || unsafe { ADAPTER.open_lasting(device, stream) }.map(|open| Arc::as_ptr(&open)))
}

/// Gives null for a stream that has not been opened.
#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_find_stream(
    device: u32,
    stream: RawStream,
    out: &mut MaybeUninit<*const Stream>,
) -> Status {
    give(out, || {
        Ok(ADAPTER.lasting(device, stream)?.as_ref().map_or(std::ptr::null(), Arc::as_ptr))
    })
}

/// The usual request. It declines within a tag, and after a failure.
#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_try_allocate(
    stream: &Stream,
    bytes: u64,
    out: &mut MaybeUninit<DevicePtr>,
) -> bool {
    TagId::current().is_none()
        && matches!(give(out, || ADAPTER.allocate_in(None, stream, bytes)), Status::Ok)
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_allocate(
    stream: &Stream,
    bytes: u64,
    is_tagged: bool,
    out: &mut MaybeUninit<DevicePtr>,
) -> Status {
    give(out, || ADAPTER.allocate_in(TagId::current().filter(|_| is_tagged), stream, bytes))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_torch_free(
    ptr: DevicePtr,
    is_outside: &mut MaybeUninit<bool>,
) -> Status {
    // SAFETY: the caller's promise.
    give(is_outside, || unsafe { ADAPTER.free(ptr) })
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_enter_outside(block: &LiveBlock) -> Status {
    status(|| ADAPTER.enter_outside(*block))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_record_use(ptr: DevicePtr, stream: &Stream) -> Status {
    status(|| ADAPTER.record_use(ptr, stream))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_torch_record_raw_use(
    ptr: DevicePtr,
    device: u32,
    stream: RawStream,
) -> Status {
    // SAFETY: the caller's promise.
    status(|| unsafe { ADAPTER.record_raw_use(ptr, device, stream) })
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_block(ptr: DevicePtr, out: &mut MaybeUninit<LiveBlock>) -> Status {
    give(out, || ADAPTER.block(ptr))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_resident_blocks(
    device: u32,
    each: extern "C" fn(*mut c_void, &LiveBlock),
    context: *mut c_void,
) -> Status {
    status(|| {
        ADAPTER.resident_blocks(device).map(|all| all.iter().for_each(|it| each(context, it)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_is_tagging() -> bool {
    TagId::current().is_some()
}
