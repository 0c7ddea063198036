use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;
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
        if span.is_empty() {
            return;
        }
        let mut starts = self.0.lock();
        let (mut before, mut after, mut inside) = (None, None, SmallVec::<[u64; 8]>::new());
        for (&at, lane) in starts.range(..=end).rev() {
            after.get_or_insert(lane);
            if at < start {
                before = Some(lane);
                break;
            }
            inside.push(at);
        }
        let continues = before.unwrap_or(&Weak::new()).ptr_eq(&owner);
        let after = after.cloned().unwrap_or_default();
        let resumes = !after.ptr_eq(&owner);
        // An entry that is set below is overwritten in place, which spares the tree its rebalancing.
        inside.retain(|&mut at| (at != start || continues) && (at != end || !resumes));
        inside.iter().for_each(|at| drop(starts.remove(at)));
        if resumes {
            starts.insert(end, after);
        }
        if !continues {
            starts.insert(start, owner);
        }
    }
}
