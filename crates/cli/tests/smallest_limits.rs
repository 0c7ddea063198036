//! Each bundled job runs in the least memory that any peer needed, however far the host runs ahead.

use std::fs::File;
use std::path::Path;

use vramkit_pool::Pool;
use vramkit_sim::{Lag, Objects, SimDevice};
use vramkit_trace::{Event, Limits, Observed, Replay, read_peers, read_trace};

fn open(name: &str) -> File {
    File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("traces").join(name)).unwrap()
}

/// Stands for the job's kernels, so that the device checks each reuse.
fn launch(device: &SimDevice, seen: Observed<'_, Pool<SimDevice>>) {
    let (stream, block) = (seen.stream.raw(), seen.block);
    match seen.event {
        Event::Alloc { .. } => device.claim(stream, block.ptr, block.bytes),
        Event::Use { .. } => device.touch(stream, block.ptr),
        Event::Free { .. } => device.release(block.ptr),
        Event::Step => {}
    }
}

fn check(lag: Lag) {
    let mut peers = read_peers(open("peers-h100.csv"), Limits::default()).unwrap();
    peers.sort_by(|a, b| {
        (&a.trace, a.smallest_limit_bytes).cmp(&(&b.trace, b.smallest_limit_bytes))
    });
    peers.dedup_by(|a, b| a.trace == b.trace);
    assert_eq!(peers.len(), 8);
    for best in peers {
        let trace = read_trace(open(&format!("{}.csv.gz", best.trace)), Limits::default()).unwrap();
        let device = SimDevice::builder().lag(lag).build();
        let pool = Pool::builder(device.clone()).limit(best.smallest_limit_bytes).build().unwrap();
        let mut replay = Replay::new(&trace, pool).unwrap();
        if let Err(error) = replay.run_observed(|seen| launch(&device, seen)) {
            panic!("{}: {error}", best.trace);
        }
        assert_eq!(device.counters().host_waits, 0);
        drop(replay);
        device.assert_no_faults();
        assert!(device.counters().peak_held_bytes <= best.smallest_limit_bytes);
        assert_eq!(device.counters().objects, Objects::default());
    }
}

#[test]
fn on_a_device_that_keeps_up() {
    check(Lag::KeepsUp);
}

#[test]
fn on_a_device_that_never_catches_up() {
    check(Lag::UntilWaitedFor);
}
