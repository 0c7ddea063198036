use std::num::NonZero;
use std::sync::Arc;

use vramkit_core::{Error, Result};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;

use crate::PoolOptions;
use crate::status::{handle, non_null, sized, status};

/// A pool of one device's memory.
pub struct PoolHandle {
    pub(crate) pool: Pool<CudaDevice>,
    /// Each open stream holds a clone.
    pub(crate) streams: Arc<()>,
}

/// Makes a pool with default settings on a CUDA device. It never holds more than `limit` bytes;
/// 0 means no limit.
///
/// # Safety
///
/// `out` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_create(
    device: i32,
    limit: u64,
    out: *mut *mut PoolHandle,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { vramkit_pool_create_with(device, &PoolOptions { limit, ..Default::default() }, out) }
}

/// Makes a pool on a CUDA device, with these options.
///
/// # Safety
///
/// `options` is null, or readable with `struct_size` set. `out` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_create_with(
    device: i32,
    options: *const PoolOptions,
    out: *mut *mut PoolHandle,
) -> i32 {
    // SAFETY: the caller's promises, and `sized` has checked that the struct is whole.
    status(|| unsafe {
        let out = non_null(out, "out")?;
        sized(options, "options", "vramkit_pool_options")?;
        let pool = options.read().build(ordinal(device)?)?;
        out.write(Box::into_raw(Box::new(PoolHandle { pool, streams: Arc::new(()) })));
        Ok(())
    })
}

fn ordinal(device: i32) -> Result<u32> {
    u32::try_from(device).map_err(|_| Error::invalid(format!("device {device} is negative")))
}

/// Gives idle memory back to the driver, except that on which work is still queued.
///
/// # Safety
///
/// `pool` is null or has not been destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_trim(pool: *mut PoolHandle) -> i32 {
    // SAFETY: the caller's promise.
    status(|| unsafe { handle(pool, "pool") }?.pool.trim())
}

/// Like `vramkit_pool_trim`, but stops once the pool holds no more than `bytes`.
///
/// # Safety
///
/// `pool` is null or has not been destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_trim_to(pool: *mut PoolHandle, bytes: u64) -> i32 {
    // SAFETY: the caller's promise.
    status(|| unsafe { handle(pool, "pool") }?.pool.trim_to(bytes))
}

/// Changes the limit; 0 removes it. For a lower one, idle memory goes back first, and the host
/// waits for its work if it must. Fails, and keeps the old limit, if the pool cannot get down to
/// the new.
///
/// # Safety
///
/// `pool` is null or has not been destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_set_limit(pool: *mut PoolHandle, limit: u64) -> i32 {
    // SAFETY: the caller's promise.
    status(|| unsafe { handle(pool, "pool") }?.pool.set_limit(NonZero::new(limit).map(u64::from)))
}

/// Lets another device read and write all present and future blocks. The pool cannot see that
/// device's streams: order a block's free after their work.
///
/// # Safety
///
/// `pool` is null or has not been destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_grant_peer(pool: *mut PoolHandle, device: i32) -> i32 {
    // SAFETY: the caller's promise.
    status(|| unsafe { handle(pool, "pool") }?.pool.grant_peer(ordinal(device)?))
}

/// Waits for the work of the pool's streams and gives everything back. What a live graph uses goes
/// back when that graph is destroyed. Fails while a stream is open or a block is live.
///
/// # Safety
///
/// `pool` is null or has not been destroyed, and no other call is using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_destroy(pool: *mut PoolHandle) -> i32 {
    status(|| {
        // SAFETY: the caller's promise.
        let handle = unsafe { handle(pool, "pool") }?;
        match (Arc::strong_count(&handle.streams) - 1, handle.pool.usage().live) {
            (0, 0) => {}
            (0, live) => {
                return Err(Error::invalid(format!(
                    "the pool has {live} bytes in live blocks; free them first"
                )));
            }
            (open, _) => {
                return Err(Error::invalid(format!(
                    "the pool has open streams ({open}); close them first"
                )));
            }
        }
        // SAFETY: the pointer came from `Box::into_raw`, and the caller gives it up.
        drop(unsafe { Box::from_raw(pool) });
        Ok(())
    })
}
