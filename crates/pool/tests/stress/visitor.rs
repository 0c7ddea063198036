use std::collections::BTreeSet;
use std::sync::Mutex;

use vramkit_core::{Refusal, Region, RegionVisitor};

/// A visitor that refuses a region now and then, and counts the calls that make no sense.
#[derive(Default)]
pub struct Registry(Mutex<State>);

#[derive(Default)]
struct State {
    regions: BTreeSet<Region>,
    calls: u64,
    unpaired: u64,
    accepts_all: bool,
}

impl Registry {
    pub fn regions(&self) -> u64 {
        let state = self.0.lock().unwrap();
        assert_eq!(state.unpaired, 0);
        state.regions.len() as u64
    }

    pub fn stop_refusing(&self) {
        self.0.lock().unwrap().accepts_all = true;
    }
}

impl RegionVisitor for Registry {
    fn mapped(&self, region: Region) -> Result<(), Refusal> {
        let state = &mut *self.0.lock().unwrap();
        state.calls += 1;
        if state.calls.is_multiple_of(2000) && !state.accepts_all {
            return Err("not this one".into());
        }
        state.unpaired += u64::from(!state.regions.insert(region));
        Ok(())
    }

    fn unmapping(&self, region: Region) {
        let state = &mut *self.0.lock().unwrap();
        state.unpaired += u64::from(!state.regions.remove(&region));
    }
}
