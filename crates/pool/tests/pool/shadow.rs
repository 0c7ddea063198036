//! Random calls against a model that only lists the live blocks. The device checks all ordering.

use proptest::prelude::*;
use vramkit_core::{Alignment, Error, Request};
use vramkit_sim::Lag;

use crate::rig::{Filled, MIB, Rig, SimStream, stalled};

const STREAMS: usize = 3;

#[derive(Clone, Debug)]
enum Call {
    Allocate { stream: usize, bytes: u64, alignment_bits: u32 },
    Use { stream: usize, block: usize },
    Free { stream: usize, block: usize },
    ReplaceStream(usize),
    Trim(u64),
    FinishWork,
}

fn call() -> impl Strategy<Value = Call> {
    let bytes = prop_oneof![
        1..4096u64,
        1..2 * MIB,
        MIB..12 * MIB,
        (1..8u64).prop_map(|n| 2 * n * MIB),
        8 * MIB..48 * MIB
    ];
    let alignment_bits = prop_oneof![9 => Just(0), 1 => 0..22u32];
    prop_oneof![
        12 => (0..STREAMS, bytes, alignment_bits).prop_map(|(stream, bytes, alignment_bits)| Call::Allocate { stream, bytes, alignment_bits }),
        2 => (0..STREAMS, any::<usize>()).prop_map(|(stream, block)| Call::Use { stream, block }),
        10 => (0..4 * STREAMS, any::<usize>()).prop_map(|(stream, block)| Call::Free { stream, block }),
        1 => (0..STREAMS).prop_map(Call::ReplaceStream),
        1 => (0..64 * MIB).prop_map(Call::Trim),
        1 => Just(Call::FinishWork),
    ]
}

struct Live {
    block: Filled,
    stream: usize,
    granted: u64,
}

fn allocate(
    rig: &Rig,
    stream: &SimStream,
    request: Request,
    limit: Option<u64>,
) -> Option<(Filled, u64)> {
    let padding = request.alignment.get().saturating_sub(512);
    let granted = (request.bytes + padding).next_multiple_of(512);
    match rig.try_take(stream, request) {
        Ok(block) => {
            assert!(request.alignment.divides(block.ptr.0) && block.ptr.0.is_multiple_of(512));
            Some((block, granted))
        }
        Err(Error::OutOfMemory(report)) => {
            assert!(limit.is_some() && report.largest_fit < granted, "{report}");
            assert!(report.usage.live > 0 || Some(report.largest_fit) == limit, "{report}");
            // The figure is exact: a byte more is refused, and that much is served.
            rig.refusal(stream, report.largest_fit + 1);
            (report.largest_fit > 0)
                .then(|| (rig.take(stream, report.largest_fit), report.largest_fit))
        }
        Err(error) => panic!("{error}"),
    }
}

fn check(limit: Option<u64>, lag: Lag, plain: bool, calls: Vec<Call>) {
    let device = if plain { stalled().without_virtual_memory() } else { stalled() };
    let rig = Rig::with(device.lag(lag).build(), |pool| {
        if let Some(limit) = limit { pool.limit(limit) } else { pool }
    });
    let mut streams = [(); STREAMS].map(|()| rig.stream());
    let mut live: Vec<Live> = Vec::new();
    for call in calls {
        match call {
            Call::Allocate { stream, bytes, alignment_bits } => {
                let request =
                    Request::new(bytes).aligned(Alignment::new(1 << alignment_bits).unwrap());
                let taken = allocate(&rig, &streams[stream], request, limit);
                live.extend(taken.map(|(block, granted)| Live { block, stream, granted }));
            }
            Call::Use { stream, block } if !live.is_empty() => {
                rig.share(&live[block % live.len()].block, &streams[stream])
            }
            Call::Free { stream, block } if !live.is_empty() => {
                let freed = live.swap_remove(block % live.len());
                rig.free(streams.get(stream).unwrap_or(&streams[freed.stream]), freed.block);
            }
            Call::ReplaceStream(stream) => streams[stream] = rig.stream(),
            Call::Trim(target) => rig.pool.trim_to(target).unwrap(),
            Call::FinishWork => rig.device.finish_work(),
            _ => {}
        }
        rig.device.assert_no_faults();
        assert!(rig.device.counters().peak_held_bytes <= limit.unwrap_or(u64::MAX));
        if live.len().is_multiple_of(4) {
            // Not at every call, as reading the figures also makes the pool catch up.
            assert_eq!(rig.pool.usage().live, live.iter().map(|live| live.granted).sum());
            rig.held();
        }
    }
    // Giving back a plain allocation always waits.
    let (host_waits, stream_waits) = rig.waits();
    assert!((plain || host_waits == 0) && (limit.is_some() || stream_waits == 0));
    for Live { block, stream, .. } in live {
        rig.assert_intact(&block);
        rig.free(&streams[stream], block);
    }
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(streams);
}

proptest! {
    #[test]
    fn the_pool_agrees_with_the_model(
        limit in prop::option::weighted(0.75, (1..80u64).prop_map(|pages| 2 * pages * MIB)),
        lag in prop_oneof![Just(Lag::KeepsUp), (1..40u64).prop_map(Lag::Launches), Just(Lag::UntilWaitedFor)],
        plain in prop::bool::weighted(0.2),
        calls in prop::collection::vec(call(), 0..250),
    ) {
        check(limit, lag, plain, calls);
    }
}
