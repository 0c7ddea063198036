//! Lanes for graph captures. Such a lane keeps all its memory until the graph dies.

use std::sync::Arc;

use vramkit_core::{RawStream, Result};
use vramkit_sync::atomic::AtomicBool;
use vramkit_sync::atomic::Ordering::Release;
use vramkit_sync::{Mutex, Queue};

use super::Central;
use crate::lane::{Lane, LaneId};
use crate::order::Source;

/// Where a pool that is dropped leaves its memory if graphs that use it still live.
#[derive(Default)]
pub struct Estate(Mutex<Option<Central>>);

impl Estate {
    pub fn inherit(&self, central: Central) {
        *self.0.lock() = Some(central);
    }
}

impl Drop for Estate {
    fn drop(&mut self) {
        // The last graph's destructor gets here, and may not call the driver. If no thread can be
        // had, the memory stays with the process.
        if let Some(central) = self.0.lock().take().map(std::mem::ManuallyDrop::new) {
            let _ = std::thread::Builder::new()
                .spawn(|| drop(std::mem::ManuallyDrop::into_inner(central)));
        }
    }
}

/// Keeps a graph's lane open. Dropping it only enqueues, as a graph's destructor must.
struct Keeper {
    lane: LaneId,
    dead: Arc<AtomicBool>,
    closed: Arc<Queue<LaneId>>,
    _estate: Arc<Estate>,
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.dead.store(true, Release);
        self.closed.push(self.lane);
    }
}

impl Central {
    /// The lane for what `stream`, whose ordinary lane is `outer`, does in this capture.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn capture_lane(
        &mut self,
        capture: u64,
        stream: RawStream,
        outer: &Lane,
        estate: &Arc<Estate>,
    ) -> Result<Arc<Lane>> {
        let key = (capture, outer.id());
        if let Some(lane) = self.captures.get(&key) {
            return Ok(lane.clone());
        }
        let dead = Arc::new(AtomicBool::new(false));
        // SAFETY: the source has no handle that could die.
        let lane =
            unsafe { self.add_lane(Source::Graph(dead.clone()), Some(outer.timeline.clone())) };
        let keeper = Keeper {
            lane: lane.id(),
            dead,
            closed: self.mailbox.closed.clone(),
            _estate: estate.clone(),
        };
        // SAFETY: the caller's promise.
        unsafe { self.driver.device.on_graph_death(stream, Box::new(move || drop(keeper))) }?;
        self.captures.insert(key, lane.clone());
        self.lanes.entry(lane.id()).and_modify(|member| member.captures.push(key));
        Ok(lane)
    }

    pub fn has_live_graphs(&self) -> bool {
        self.captures.values().any(|lane| lane.timeline.is_live_graph())
    }
}
