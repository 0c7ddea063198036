//! Other GPUs and other processes.

use std::collections::HashMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use vramkit_core::{Device, DevicePtr, Error};
use vramkit_cuda::CudaDevice;
use vramkit_share::Import;
use vramkit_sync::Mutex;

use super::{Status, give, status};
use crate::ADAPTER;
use crate::buffers::open_import;

/// The imports that tensors use, by address.
static IMPORTS: LazyLock<Mutex<HashMap<DevicePtr, Import<CudaDevice>>>> =
    LazyLock::new(Mutex::default);

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_grant_peer(device: u32, peer: u32) -> Status {
    status(|| {
        ADAPTER.gpu(device)?.grant_peer(peer)?;
        let imports = IMPORTS.lock();
        let mut own = imports.values().filter(|import| import.device().info().ordinal == device);
        own.try_for_each(|import| import.grant_peer(peer))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_export(
    ptr: DevicePtr,
    take: extern "C" fn(*mut c_void, *const u8, usize),
    context: *mut c_void,
) -> Status {
    status(|| ADAPTER.export(ptr).map(|ticket| take(context, ticket.as_ptr(), ticket.len())))
}

/// `ticket` has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_torch_import(
    device: u32,
    ticket: *const u8,
    length: usize,
    out: &mut MaybeUninit<DevicePtr>,
) -> Status {
    give(out, || {
        // SAFETY: the caller's promise.
        let import = open_import(device, unsafe { std::slice::from_raw_parts(ticket, length) })?;
        // Under the lock, so that no peer that is granted meanwhile is missed.
        let (ptr, mut imports) = (import.ptr(), IMPORTS.lock());
        ADAPTER.gpu(device)?.peers().into_iter().try_for_each(|peer| import.grant_peer(peer))?;
        imports.insert(ptr, import);
        Ok(ptr)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_close_import(ptr: DevicePtr) -> Status {
    status(|| {
        // This fails in the child of a fork, where the lock may never open.
        ADAPTER.gpus()?;
        let import = IMPORTS.lock().remove(&ptr);
        import.map(drop).ok_or(Error::UnknownBlock(ptr))
    })
}
