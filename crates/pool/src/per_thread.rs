//! The lanes of the per-thread stream: one for each thread and pool.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use vramkit_core::Result;
use vramkit_sync::Queue;

use crate::central::Ending;
use crate::lane::Lane;
use crate::shared::Shared;

/// Closes its lane when the thread exits. It keeps no pool alive.
struct Entry {
    lane: Weak<Lane>,
    /// The pool's own queue, which also tells the pools apart.
    endings: Arc<Queue<Ending>>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(lane) = self.lane.upgrade().filter(|lane| lane.timeline.is_in_own_process()) {
            lane.timeline.close();
            self.endings.push(Ending::Lane(lane.id()));
        }
    }
}

thread_local! {
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// Runs `action` on the calling thread's lane.
#[inline]
pub fn with_lane<T>(shared: &Shared, action: impl FnOnce(&Arc<Lane>) -> Result<T>) -> Result<T> {
    let endings = &shared.mailbox().endings;
    let known = ENTRIES.try_with(|entries| {
        entries.borrow().iter().find(|entry| Arc::ptr_eq(&entry.endings, endings))?.lane.upgrade()
    });
    if let Ok(Some(lane)) = known {
        return action(&lane);
    }
    let (lane, known) = shared.thread_lane();
    if !known {
        return action(&lane);
    }
    let mut entry = Some(Entry { lane: Arc::downgrade(&lane), endings: endings.clone() });
    // A thread that is exiting can keep nothing, so its lane lasts for this one call.
    let _ = ENTRIES.try_with(|entries| {
        let mut entries = entries.borrow_mut();
        entries.retain(|entry| entry.lane.strong_count() > 0);
        entries.extend(entry.take());
    });
    action(&lane)
}
