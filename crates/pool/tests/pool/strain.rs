//! Jobs whose misses would never stop without slack.

use vramkit_core::{Allocator, DevicePtr, Request};
use vramkit_pool::{Pool, PoolBuilder};
use vramkit_sim::{Call, SimDevice};

use crate::rig::{GIB, KIB, MIB, SimStream};

fn allocate(stream: &SimStream, bytes: u64) -> DevicePtr {
    stream.lane().allocate(Request::new(bytes)).unwrap()
}

fn free(stream: &SimStream, ptr: DevicePtr) {
    // SAFETY: no work is queued.
    unsafe { stream.lane().free(ptr) }.unwrap();
}

fn roomy() -> PoolBuilder<SimDevice> {
    Pool::builder(SimDevice::default())
}

fn nearly_full(free: u64) -> PoolBuilder<SimDevice> {
    let device = SimDevice::default();
    device.set_foreign_bytes(80 * GIB - free);
    Pool::builder(device)
}

/// Replaces each of 64 blocks in turn by one of `size(block, step)`. Gives the mappings of the last
/// third of the steps, and the most that was held over the most that was live.
fn grow(pool: PoolBuilder<SimDevice>, size: impl Fn(u64, u64) -> u64) -> (u64, f64) {
    let pool = pool.build().unwrap();
    let device = pool.device();
    let stream = pool.stream().unwrap();
    let mut blocks = Vec::from_iter((0..64).map(|block| allocate(&stream, size(block, 0))));
    let mut mappings_before = 0;
    for step in 1..=600 {
        if step == 400 {
            mappings_before = device.counters().calls(Call::Map);
        }
        for (block, ptr) in (0..).zip(&mut blocks) {
            free(&stream, std::mem::replace(ptr, allocate(&stream, size(block, step))));
        }
    }
    let usage = pool.usage();
    let mappings = device.counters().calls(Call::Map) - mappings_before;

    // After a trim, two holes are stitched again rather than the pool grown.
    blocks.into_iter().for_each(|ptr| free(&stream, ptr));
    pool.trim().unwrap();
    let [first, _middle, last] = [64 * MIB; 3].map(|bytes| allocate(&stream, bytes));
    [first, last].into_iter().for_each(|ptr| free(&stream, ptr));
    allocate(&stream, 128 * MIB);
    assert_eq!(pool.held().now, 3 * 64 * MIB);
    (mappings, usage.peak_held as f64 / usage.peak_live as f64)
}

#[test]
fn a_growing_cache_needs_room_for_one_more_layer_and_no_views() {
    let size = |_, step| (2048 + step) * 64 * KIB;
    let (mappings, held) = grow(roomy(), size);
    // The last third adds 800 MiB, which is this many of the smallest pages.
    assert!(mappings <= 400 && held < 1.02, "{mappings} mappings, {held}");

    let (tight_mappings, tight_held) = grow(nearly_full(12 * GIB), size);
    assert!(tight_mappings > 4 * mappings && tight_held < held, "{tight_mappings}, {tight_held}");
}

#[test]
fn sizes_that_never_recur_get_slack_only_where_the_device_has_room() {
    let size = |block, step| (block * 37 % 64 + 1) * (step + 1800) * 2 * KIB;
    let (mappings, held) = grow(roomy(), size);
    assert!(held < 1.21, "{held}");

    let (tight_mappings, tight_held) = grow(nearly_full(12 * GIB), size);
    assert!(tight_mappings > 4 * mappings, "{tight_mappings} against {mappings}");
    let (_, held_without_slack) = grow(roomy().run_ahead(0), size);
    assert!(tight_held == held_without_slack && tight_held < held, "{tight_held}");
}

const STREAMS: usize = 12;
const BURST: u64 = 24 * MIB;

/// Streams take turns to need two blocks for a moment. Gives the events that the last 100 rounds
/// recorded, and the most that was held.
fn take_turns(pool: PoolBuilder<SimDevice>) -> (u64, u64) {
    let pool = pool.build().unwrap();
    let streams = [(); STREAMS].map(|()| pool.stream().unwrap());
    let events = || pool.device().counters().calls(Call::Record);
    let mut events_before = 0;
    for round in 0..400 {
        if round == 300 {
            events_before = events();
        }
        for stream in &streams {
            let blocks = [BURST / 3, BURST / 3 * 2].map(|bytes| allocate(stream, bytes));
            blocks.into_iter().for_each(|ptr| free(stream, ptr));
        }
    }
    assert_eq!(pool.usage().peak_live, BURST);
    (events() - events_before, pool.held().peak)
}

#[test]
fn streams_that_take_short_turns_come_to_keep_their_bytes() {
    let (events, held) = take_turns(roomy());
    assert_eq!(events, 0);
    assert!(held <= STREAMS as u64 * BURST, "{held}");
}

#[test]
fn they_go_on_trading_where_memory_is_to_be_spared() {
    for pool in [nearly_full(GIB), roomy().run_ahead(0), roomy().limit(GIB)] {
        let (events, held) = take_turns(pool);
        assert!(events >= 100 && held <= 2 * BURST, "{events} events, {held} bytes");
    }
}

#[test]
fn what_other_streams_have_freed_is_no_part_of_the_peak() {
    let pool = roomy().build().unwrap();
    let streams = [(); STREAMS].map(|()| pool.stream().unwrap());
    for stream in &streams {
        // A small block, which its stream does not offer to others.
        free(stream, allocate(stream, 512 * KIB));
    }
    assert_eq!(pool.usage().peak_live, 512 * KIB);
}
