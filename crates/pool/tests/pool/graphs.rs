//! Captures stay valid, and a graph's memory stays its own until it dies.

use std::thread;

use vramkit_core::{Device, Pinned, PinnedBuffer, RawStream};
use vramkit_pool::Pool;
use vramkit_sim::{CaptureMode, Graph, SimDevice};

use crate::placement::comb;
use crate::rig::{KIB, MIB, Rig, SimStream, assert_clean};

const MODES: [CaptureMode; 3] =
    [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];

fn capture<T>(
    rig: &Rig,
    stream: &SimStream,
    mode: CaptureMode,
    work: impl FnOnce() -> T,
) -> (Graph, T) {
    rig.device.begin_capture(stream.raw(), mode).unwrap();
    let result = work();
    (rig.device.end_capture(stream.raw()).unwrap(), result)
}

/// For drops that another thread finishes.
#[track_caller]
fn assert_soon_clean(device: &SimDevice) {
    for _ in (0..60_000).take_while(|_| device.counters().objects != Default::default()) {
        thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_clean(device);
}

/// Takes all that the pool can give and trims it, then runs the graph while those blocks are live.
fn run_under_pressure(rig: &Rig, graph: &Graph) {
    let stream = rig.stream();
    rig.held_after_trim();
    let mut blocks = Vec::new();
    while let most @ 1.. = rig.refusal(&stream, u64::MAX).largest_fit {
        blocks.push(rig.take(&stream, most));
    }
    graph.launch(rig.stream().raw()).unwrap();
    blocks.iter().for_each(|block| rig.assert_intact(block));
    blocks.into_iter().for_each(|block| rig.free(&stream, block));
    rig.device.assert_no_faults();
}

#[test]
fn a_block_freed_in_a_capture_waits_for_the_graph() {
    for mode in MODES {
        let rig = Rig::limited(16 * MIB);
        let (owner, captured) = (rig.stream(), rig.stream());
        let block = rig.take(&owner, MIB);
        let used = block.ptr;
        rig.cycle(&owner, MIB);
        let (graph, ()) = capture(&rig, &captured, mode, || {
            rig.share(&block, &captured);
            rig.free(&owner, block);
            assert_ne!(rig.cycle(&owner, MIB), used);
        });
        assert_eq!(rig.pool.usage().kept_for_graphs, MIB);
        run_under_pressure(&rig, &graph);
        drop(graph);
        assert_eq!(rig.held_after_trim(), 0);
        rig.finish((owner, captured));
    }
}

#[test]
fn a_capture_reuses_its_own_blocks_and_no_unfinished_ones() {
    let rig = Rig::limited(256 * MIB);
    let stream = rig.stream();
    let before = rig.cycle(&stream, 32 * MIB);
    let (graph, output) = capture(&rig, &stream, CaptureMode::Global, || {
        let first = rig.cycle(&stream, 32 * MIB);
        assert!(first != before && rig.cycle(&stream, 32 * MIB) == first);
        let kept = comb(&rig, &stream, 8, 4 * MIB, 2);
        rig.cycle(&stream, 16 * MIB);
        kept.into_iter().for_each(|block| rig.free(&stream, block));
        rig.take(&stream, KIB)
    });
    assert!(rig.held() <= 72 * MIB);
    run_under_pressure(&rig, &graph);
    rig.assert_intact(&output);
    rig.free(&stream, output);
    run_under_pressure(&rig, &graph);
    drop(graph);
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(stream);
}

#[test]
fn forked_streams_do_not_share_bytes() {
    let rig = Rig::limited(64 * MIB);
    let (main, side) = (rig.stream(), rig.stream());
    let (graph, ()) = capture(&rig, &main, CaptureMode::Global, || {
        let input = rig.take(&main, 8 * MIB);
        let shared = input.ptr;
        side.wait_for(&main).unwrap();
        rig.share(&input, &side);
        rig.free(&main, input);
        let (one, other) = (rig.cycle(&main, 8 * MIB), rig.cycle(&side, 8 * MIB));
        assert!(one != other && one != shared && other != shared);
        main.wait_for(&side).unwrap();
    });
    run_under_pressure(&rig, &graph);
    drop(graph);
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish((main, side));
}

#[test]
fn trims_and_refusals_on_any_thread_leave_a_capture_valid() {
    for mode in MODES {
        let rig = Rig::limited(64 * MIB);
        let (stream, other) = (rig.stream(), rig.stream());
        rig.cycle(&other, 32 * MIB);
        rig.cycle(&stream, 16 * MIB);
        let (graph, ()) = capture(&rig, &stream, mode, || {
            // The only way to this memory is for the host to wait for the other stream.
            rig.cycle(&stream, 40 * MIB);
            let disturb = || {
                rig.pool.trim().unwrap();
                assert_eq!(rig.refusal(&other, 32 * MIB).largest_fit, 8 * MIB);
                rig.cycle(&other, 8 * MIB);
            };
            disturb();
            thread::scope(|scope| scope.spawn(disturb).join().unwrap());
            assert_eq!(rig.refusal(&stream, 60 * MIB).largest_fit, 48 * MIB);
        });
        run_under_pressure(&rig, &graph);
        drop(graph);
        assert_eq!(rig.held_after_trim(), 0);
        rig.finish((stream, other));
    }
}

#[test]
fn a_blocking_capture_is_safe_from_the_legacy_stream() {
    let rig = Rig::limited(64 * MIB);
    let (legacy, own) = (rig.adopt(RawStream::LEGACY), rig.adopt(RawStream::PER_THREAD));
    rig.cycle(&legacy, 32 * MIB);
    let (graph, ()) = capture(&rig, &own, CaptureMode::Global, || {
        rig.cycle(&own, 16 * MIB);
        rig.pool.trim().unwrap();
        assert_eq!(rig.refusal(&own, 48 * MIB).largest_fit, 32 * MIB);
    });
    drop(graph);
    rig.cycle(&own, 64 * MIB);
    rig.finish((legacy, own));
}

#[test]
fn a_failed_capture_gives_its_memory_back() {
    let rig = Rig::limited(64 * MIB);
    let stream = rig.stream();
    rig.device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    let buffer = stream.zeroed::<u8>(48 << 20).unwrap();
    rig.device.potentially_unsafe_call(CaptureMode::Global).unwrap_err();
    drop(buffer);
    rig.device.end_capture(stream.raw()).unwrap_err();
    assert_eq!(rig.device.take_faults().len(), 1);
    rig.cycle(&stream, 64 * MIB);
    rig.finish(stream);
}

#[test]
fn a_callers_stream_closed_during_a_capture_strands_nothing() {
    let rig = Rig::limited(64 * MIB);
    let raw = rig.device.create_stream().unwrap();
    let (main, side) = (rig.stream(), rig.adopt(raw));
    rig.cycle(&side, 48 * MIB);
    let (graph, ()) = capture(&rig, &main, CaptureMode::Global, || {
        side.wait_for(&main).unwrap();
        main.wait_for(&side).unwrap();
        drop(side);
        rig.refusal(&main, 64 * MIB);
    });
    // SAFETY: the pool has closed the stream.
    unsafe { rig.device.destroy_stream(raw) }.unwrap();
    rig.cycle(&main, 64 * MIB);
    rig.finish((graph, main));
}

#[test]
fn an_own_stream_dropped_during_a_capture_closes_after_it() {
    let rig = Rig::new();
    let (main, side) = (rig.stream(), rig.stream());
    rig.cycle(&side, 48 * MIB);
    let (graph, ()) = capture(&rig, &main, CaptureMode::Global, || {
        side.wait_for(&main).unwrap();
        main.wait_for(&side).unwrap();
        drop(side);
    });
    assert_eq!((rig.held_after_trim(), rig.waits()), (0, (0, 0)));
    let Rig { device, pool, .. } = rig;
    drop((graph, main, pool));
    assert_soon_clean(&device);
}

#[test]
fn closes_and_drops_leave_a_blocking_capture_valid() {
    let rig = Rig::limited(64 * MIB);
    let (legacy, own, other) =
        (rig.adopt(RawStream::LEGACY), rig.adopt(RawStream::PER_THREAD), rig.stream());
    rig.cycle(&own, 16 * MIB);
    rig.cycle(&legacy, 16 * MIB);
    let stranger = rig.device.create_blocking_stream().unwrap();
    rig.device.begin_capture(stranger, CaptureMode::Global).unwrap();
    drop(legacy);
    rig.refusal(&other, 64 * MIB);
    let Rig { device, pool, .. } = rig;
    thread::spawn(|| drop((own, other, pool))).join().unwrap();
    drop(device.end_capture(stranger).unwrap());
    // SAFETY: the pool never had the stream.
    unsafe { device.destroy_stream(stranger) }.unwrap();
    assert_soon_clean(&device);
}

#[test]
fn a_capture_that_lacks_its_streams_idle_memory_is_told_to_trim() {
    let rig = Rig::limited(8 * MIB);
    let stream = rig.stream();
    rig.cycle(&stream, 8 * MIB);
    let (_, report) = capture(&rig, &stream, CaptureMode::Global, || rig.refusal(&stream, 2 * MIB));
    assert!(report.to_string().ends_with("trim before the capture."), "{report}");
    rig.held_after_trim();
    let (graph, _) = capture(&rig, &stream, CaptureMode::Global, || rig.cycle(&stream, 8 * MIB));
    rig.finish((graph, stream));
}

#[test]
fn a_pinned_block_of_a_group_waits_for_its_streams_ordinary_work() {
    let rig = Rig::new();
    let (stream, host_pool) = (rig.stream(), Pool::new(Pinned::new(rig.device.clone())).unwrap());
    let host = stream.pinned(host_pool.clone()).unwrap();
    let (source, group) = (stream.upload(&[7u8; 64]).unwrap(), host_pool.graph_group());
    let join = || host.lane().join_group(&group).unwrap();
    let (first, mut target) = capture(&rig, &stream, CaptureMode::Global, || {
        join();
        PinnedBuffer::<u8, _>::unspecified(&host, 64).unwrap()
    });
    target.download_from(&source).unwrap();
    let second = capture(&rig, &stream, CaptureMode::Global, || (join(), drop(target)));
    drop((first, second, group));

    let mut next = PinnedBuffer::from_slice(&host, &[1u8; 64]).unwrap();
    rig.device.finish_work();
    assert_eq!(next.as_mut_slice().unwrap(), [1; 64]);
    rig.finish((next, source, host, host_pool, stream));
}

#[test]
fn the_graphs_of_a_group_share_memory() {
    let rig = Rig::limited(256 * MIB);
    let stream = rig.stream();
    let group = rig.pool.graph_group();
    assert!(stream.lane().join_group(&group).is_err());
    let member = |mebibytes| {
        let work = || {
            stream.lane().join_group(&group).unwrap();
            rig.cycle(&stream, mebibytes * MIB);
        };
        capture(&rig, &stream, CaptureMode::Global, work).0
    };
    let mut graphs = Vec::from([128, 96, 64, 32].map(member));
    assert_eq!(rig.held(), 128 * MIB);
    graphs.iter().for_each(|graph| graph.launch(stream.raw()).unwrap());

    let (loner, ()) = capture(&rig, &stream, CaptureMode::Global, || {
        rig.cycle(&stream, KIB);
        assert!(
            stream
                .lane()
                .join_group(&group)
                .unwrap_err()
                .to_string()
                .contains("before it first uses")
        );
        assert!(stream.lane().join_group(&Rig::new().pool.graph_group()).is_err());
    });
    let last = graphs.pop().unwrap();
    drop((group, graphs, loner));
    assert_eq!(rig.held_after_trim(), 128 * MIB);
    last.launch(stream.raw()).unwrap();
    drop(last);
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(stream);
}

#[test]
fn a_graph_outlives_the_pool() {
    let rig = Rig::new();
    let stream = rig.stream();
    rig.cycle(&stream, 100 * MIB);
    let (graph, _) = capture(&rig, &stream, CaptureMode::Global, || rig.cycle(&stream, 32 * MIB));
    let Rig { device, pool, .. } = rig;
    drop((pool, stream));
    assert_eq!(device.counters().held_bytes, 32 * MIB);
    graph.launch(RawStream::LEGACY).unwrap();
    drop(graph);
    device.finish_work();
    assert_soon_clean(&device);
}
