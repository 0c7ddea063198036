//! Asking caches to free blocks before a request fails.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Weak};

use vramkit_core::{Error, OutOfMemory, Result};
use vramkit_sync::Mutex;

type Callback = dyn Fn(&OutOfMemory) -> bool + Send + Sync;

/// How often in a row callbacks may claim to have freed something while no less is in use.
const EMPTY_CLAIMS: usize = 8;

thread_local! {
    static EVICTING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps a callback of [`Pool::on_pressure`](crate::Pool::on_pressure) registered.
///
/// The pool does not own the callback, so the callback may own the pool's buffers.
#[must_use = "the callback is removed when this is dropped"]
pub struct PressureHook {
    _callback: Arc<Callback>,
}

impl fmt::Debug for PressureHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PressureHook").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub struct Evictors(Mutex<Vec<Weak<Callback>>>);

impl Evictors {
    pub fn add(&self, callback: Arc<Callback>) -> PressureHook {
        let mut callbacks = self.0.lock();
        callbacks.retain(|callback| callback.strong_count() > 0);
        callbacks.push(Arc::downgrade(&callback));
        PressureHook { _callback: callback }
    }

    /// Repeats `attempt` for as long as it runs out of memory and a callback frees some.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let (mut least_in_use, mut empty_claims) = (u64::MAX, 0);
        loop {
            let outcome = attempt();
            let Err(Error::OutOfMemory(report)) = &outcome else { return outcome };
            // What is freed in a capture only goes to its graph.
            let in_use = report.usage.live + report.usage.kept_for_graphs;
            empty_claims = if in_use < least_in_use { 0 } else { empty_claims + 1 };
            least_in_use = least_in_use.min(in_use);
            let hopeless = report.requested > report.usage.held + report.room;
            if hopeless || empty_claims == EMPTY_CLAIMS || !self.evict(report) {
                return outcome;
            }
        }
    }

    fn evict(&self, report: &OutOfMemory) -> bool {
        struct Done;
        impl Drop for Done {
            fn drop(&mut self) {
                EVICTING.set(false);
            }
        }
        if EVICTING.replace(true) {
            return false;
        }
        let _done = Done;
        let callbacks = self.0.lock().clone();
        callbacks.iter().filter_map(Weak::upgrade).any(|callback| callback(report))
    }
}
