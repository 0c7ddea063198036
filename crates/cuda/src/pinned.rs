//! Pinned host memory, and how much of it one process may have.

use std::collections::BTreeMap;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult};

use crate::context::Context;
use crate::driver::call;
use crate::fork;

/// What all devices have pinned. The driver would go on until the system kills the process.
static PINNED_BYTES: AtomicU64 = AtomicU64::new(0);

/// The size of each allocation, by its address. Fork is checked before this lock is taken.
fn sizes() -> MutexGuard<'static, BTreeMap<usize, u64>> {
    static SIZES: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());
    SIZES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most that the process may pin, if the host's memory is known. Pinned memory cannot be
/// swapped out, so a quarter is left to everything else.
pub(crate) fn most_bytes() -> Option<u64> {
    let container_limits =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
            .into_iter()
            .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    container_limits.chain(physical_bytes()).min().map(|bytes| bytes / 4 * 3)
}

#[cfg(unix)]
fn physical_bytes() -> Option<u64> {
    // SAFETY: it only reads a setting of the system.
    let setting = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

#[cfg(not(unix))]
fn physical_bytes() -> Option<u64> {
    None
}

pub(crate) fn left_of(total: u64) -> u64 {
    total.saturating_sub(PINNED_BYTES.load(Relaxed))
}

impl Context {
    /// Pins `bytes` for every context, unless the process would then have more than `total`.
    pub fn allocate_pinned(&self, bytes: u64, total: u64) -> DeviceResult<NonNull<u8>> {
        const FLAGS: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;

        fork::check()?;
        let add = |pinned: u64| pinned.checked_add(bytes).filter(|&sum| sum <= total);
        PINNED_BYTES.fetch_update(Relaxed, Relaxed, add).map_err(|pinned| {
            let message = format!("cannot pin {bytes} bytes: {pinned} of {total} are pinned");
            DeviceError::new(DeviceErrorKind::OutOfMemory, message)
        })?;
        let allocated = self.relaxed(|| {
            let mut at = null_mut();
            // SAFETY: the pointer is valid.
            unsafe { call!(self.driver, cuMemHostAlloc(&mut at, bytes as usize, FLAGS)) }?;
            // The driver calls zero bytes a success, and gives null.
            NonNull::new(at.cast::<u8>())
                .ok_or_else(|| DeviceError::new(DeviceErrorKind::Other, "cannot pin zero bytes"))
        });
        match allocated {
            Ok(at) => _ = sizes().insert(at.addr().get(), bytes),
            Err(_) => _ = PINNED_BYTES.fetch_sub(bytes, Relaxed),
        }
        allocated
    }

    /// # Safety
    ///
    /// The caller owns the allocation.
    pub unsafe fn free_pinned(&self, at: NonNull<u8>) -> DeviceResult<()> {
        fork::check()?;
        // Once it is freed, another thread may get the same address.
        let bytes = sizes().remove(&at.addr().get()).unwrap_or(0);
        // SAFETY: the caller's promise.
        let freed =
            self.relaxed(|| unsafe { call!(self.driver, cuMemFreeHost(at.as_ptr().cast())) });
        match freed {
            Ok(()) => _ = PINNED_BYTES.fetch_sub(bytes, Relaxed),
            Err(_) => _ = sizes().insert(at.addr().get(), bytes),
        }
        freed
    }
}
