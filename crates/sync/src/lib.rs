//! The synchronisation primitives of vramkit.
//!
//! Built with `--cfg loom`, each is replaced by one that [loom](https://docs.rs/loom) can see
//! inside, so the models check the code that ships.
//!
//! ```
//! let counter = vramkit_sync::SpinLock::new(0);
//! *counter.lock() += 1;
//! assert_eq!(*counter.lock(), 1);
//! ```

mod complain;
mod fork;
mod map;
mod queue;
mod spin;

#[cfg(not(loom))]
use std as runtime;

pub use crossbeam_utils::CachePadded;
pub use fork::ForkWatch;
#[doc(hidden)]
pub use log;
#[cfg(loom)]
use loom as runtime;
pub use map::{FastHash, Map};
pub use queue::Queue;
pub use runtime::sync::{MutexGuard, atomic};
pub use runtime::{thread, thread_local};
pub use spin::{SpinGuard, SpinLock};

/// A lock that puts waiters to sleep, for sections that may call the driver.
///
/// It does not poison: its holders include destructors, which must not panic a second time.
#[derive(Debug, Default)]
pub struct Mutex<T>(runtime::sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An open lock around `value`.
    pub fn new(value: T) -> Self {
        Self(runtime::sync::Mutex::new(value))
    }

    /// Waits for the lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// The value, without the lock.
    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
