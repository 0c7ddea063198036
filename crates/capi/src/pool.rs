use std::sync::Arc;

use vramkit_core::{Error, Usage};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;

use crate::status::{handle, non_null, status};

/// A pool of one device's memory.
pub struct PoolHandle {
    pub(crate) pool: Pool<CudaDevice>,
    /// Each open stream holds a clone.
    pub(crate) streams: Arc<()>,
}

/// Where a pool's memory is, in bytes. `held` is the sum of `live` and the last four fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUsage {
    /// The caller sets this to the size of the struct, so that later versions can add fields.
    pub struct_size: u64,
    /// The most that may be held, or 0 if there is no limit.
    pub limit: u64,
    /// Taken from the driver.
    pub held: u64,
    /// The most that was ever held.
    pub peak_held: u64,
    /// In blocks that have not been freed.
    pub live: u64,
    /// The most that was seen live. It is exact for one stream, and sampled across several.
    pub peak_live: u64,
    /// In wholly free pages.
    pub idle: u64,
    /// Free, but in pages that live blocks share.
    pub stuck_in_pages: u64,
    /// Freed, but waiting for queued work.
    pub awaiting_work: u64,
    /// Freed, but private to a graph that may still run.
    pub kept_for_graphs: u64,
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
    status(|| {
        let out = non_null(out, "out")?;
        let ordinal = u32::try_from(device)
            .map_err(|_| Error::invalid(format!("device {device} is negative")))?;
        let builder = Pool::builder(CudaDevice::new(ordinal)?);
        let pool = if limit == 0 { builder } else { builder.limit(limit) }.build()?;
        // SAFETY: the caller's promise.
        unsafe { out.write(Box::into_raw(Box::new(PoolHandle { pool, streams: Arc::new(()) }))) };
        Ok(())
    })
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

/// Says where the pool's memory is.
///
/// # Safety
///
/// `pool` is null or has not been destroyed. `out` is null, or writable with `struct_size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_pool_usage(pool: *mut PoolHandle, out: *mut PoolUsage) -> i32 {
    status(|| {
        // SAFETY: the caller's promise.
        let (pool, out) = (unsafe { handle(pool, "pool") }?, non_null(out, "out")?);
        // SAFETY: every version of the struct begins with its size.
        let struct_size = unsafe { out.cast::<u64>().read() };
        if struct_size < size_of::<PoolUsage>() as u64 {
            return Err(Error::invalid(format!(
                "`struct_size` is {struct_size}; set it to sizeof(vramkit_usage)"
            )));
        }
        let Usage {
            limit,
            held,
            peak_held,
            live,
            peak_live,
            idle,
            stuck_in_pages,
            awaiting_work,
            kept_for_graphs,
        } = pool.pool.usage();
        let limit = limit.unwrap_or(0);
        let usage = PoolUsage {
            struct_size,
            limit,
            held,
            peak_held,
            live,
            peak_live,
            idle,
            stuck_in_pages,
            awaiting_work,
            kept_for_graphs,
        };
        // SAFETY: the struct is writable, and at least as large as this version's.
        unsafe { out.write(usage) };
        Ok(())
    })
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
