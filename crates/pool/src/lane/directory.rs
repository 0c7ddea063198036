use std::sync::{Arc, Weak};

use vramkit_core::DevicePtr;
use vramkit_heap::{Marks, Span};
use vramkit_sync::SpinLock;

use super::Lane;
use crate::memory::address;

/// Which lane was last given each address. Only that lane can have a live block there.
///
/// It has a lock of its own, so that a free on another stream never waits for a miss.
#[derive(Default)]
pub struct Directory(SpinLock<Marks<Weak<Lane>>>);

impl Directory {
    pub fn owner(&self, ptr: DevicePtr) -> Option<Arc<Lane>> {
        self.0.lock().floor(ptr.0)?.1.upgrade()
    }

    pub fn assign(&self, span: Span, lane: &Arc<Lane>) {
        self.set(span, Arc::downgrade(lane));
    }

    pub fn clear(&self, span: Span) {
        self.set(span, Weak::new());
    }

    /// Each entry is where a stretch begins whose owner differs from the one before.
    fn set(&self, span: Span, owner: Weak<Lane>) {
        let (start, end) = (address(span.start).0, address(span.end).0);
        if span.is_empty() {
            return;
        }
        let mut starts = self.0.lock();
        let mut after = None;
        while let Some(lane) = starts.pop_within(start, end) {
            after.get_or_insert(lane);
        }
        let nobody = Weak::new();
        let before = starts.floor(start).map_or(&nobody, |(_, lane)| lane);
        let continues = before.ptr_eq(&owner);
        let after = after.unwrap_or_else(|| before.clone());
        if !after.ptr_eq(&owner) {
            starts.insert(end, after);
        }
        if !continues {
            starts.insert(start, owner);
        }
    }
}
