//! Visitors that arrive while the mappings change.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use vramkit_core::{Allocator, Refusal, Region, RegionVisitor};

use crate::scene::{Pool, Tenant, model, spawn, streams};

/// Its lock is not loom's, so it adds no order to the pool's own.
#[derive(Default)]
struct Watcher(Mutex<BTreeSet<Region>>);

impl RegionVisitor for Watcher {
    fn mapped(&self, region: Region) -> Result<(), Refusal> {
        self.0.lock().unwrap().insert(region).then_some(()).ok_or("announced twice".into())
    }

    fn unmapping(&self, region: Region) {
        self.0.lock().unwrap().remove(&region);
    }
}

/// Adds a visitor while `change` runs, and checks that it ends up knowing every mapping.
fn arrive_during<T>(pool: &Pool, change: impl FnOnce() -> T) {
    let watcher = Arc::<Watcher>::default();
    let (other, late) = (pool.clone(), watcher.clone());
    let arrival = spawn(move || other.add_visitor(late).unwrap());
    let _kept = change();
    arrival.join().unwrap();
    let known = watcher.0.lock().unwrap().len() as u64;
    assert_eq!(known, pool.device().sim.counters().objects.mappings);
}

#[test]
fn a_late_visitor_against_growth() {
    model(3, |pool| {
        let [stream] = streams(&pool);
        let _early = Tenant::new(&stream, 1);
        arrive_during(&pool, || Tenant::new(&stream, 2));
    });
}

#[test]
fn a_late_visitor_against_a_trim() {
    model(3, |pool| {
        let [stream] = streams(&pool);
        let _kept = Tenant::new(&stream, 1);
        drop(Tenant::new(&stream, 2));
        arrive_during(&pool, || pool.trim().unwrap());
    });
}
