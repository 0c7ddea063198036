//! Hits in the timing cache beside hits in `cubecl-runtime`'s.

use std::hint::black_box;

use cubecl_common::device::DeviceId;
use cubecl_runtime::client::Client;
use cubecl_runtime::tune::{Tunable, TunableSet, TuneCacheResult, Tuner};
use vramkit_benches::{compare_lookups, lookup_keys};

use crate::idle_server::IdleServer;

const ROUNDS: u32 = 100;

pub fn run() {
    let client = Client::load::<IdleServer>(DeviceId { type_id: 0, index_id: 0 });
    let tuner = Tuner::<String>::new("peers", "idle");
    // CubeCL stores a lone candidate as the winner without timing it.
    let only = Tunable::new("only", |_: String| Ok::<_, String>(()));
    let set = TunableSet::<_, String, _>::new_cloning_inputs(|key: &String| key.clone()).with(only);
    for key in lookup_keys() {
        tuner.check_tune(&key, &key, &set, String::new, &client, None);
    }
    let hit = |key: &String| matches!(black_box(tuner.fastest(key)), TuneCacheResult::Hit { .. });
    println!("CubeCL keeps one winner for a key, and takes no budget.\n");
    compare_lookups(&[("CubeCL Tuner::fastest", &hit)], ROUNDS);
}
