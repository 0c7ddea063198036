use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use vramkit_core::DevicePtr;
use vramkit_heap::Span;
use vramkit_sync::SpinLock;

use super::Lane;
use crate::memory::address;

/// Which lane was last given each address. Only that lane can have a live block there.
///
/// It has a lock of its own, so that a free on another stream never waits for a miss.
#[derive(Default)]
pub struct Directory(SpinLock<BTreeMap<u64, Weak<Lane>>>);

impl Directory {
    pub fn owner(&self, ptr: DevicePtr) -> Option<Arc<Lane>> {
        self.0.lock().range(..=ptr.0).next_back()?.1.upgrade()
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
        let mut starts = self.0.lock();
        let (mut before, mut after, mut inside) = (Weak::new(), None, 0);
        for (&at, lane) in starts.range(..=end).rev() {
            after.get_or_insert_with(|| lane.clone());
            if at < start {
                before = lane.clone();
                break;
            }
            inside += 1;
        }
        if inside > 0 {
            starts.extract_if(start..=end, |_, _| true).for_each(drop);
        }
        let after = after.unwrap_or_default();
        if !after.ptr_eq(&owner) {
            starts.insert(end, after);
        }
        if !before.ptr_eq(&owner) {
            starts.insert(start, owner);
        }
    }
}
