//! The pool ruins no capture, and a graph's memory is its own for as long as it can run.

use vramkit_core::{Device, Request};
use vramkit_sim::CaptureMode;
use vramkit_tests::cuda::{self, Graph};

use crate::rig::{
    MIB, Pattern, Pool, Rig, Stream, on_another_thread, out_of_memory, per_thread_stream, streams,
    with_rig,
};

const LIMIT: u64 = 64 * MIB;

/// Runs a case in each capture mode, with a new pool that it must leave able to drain.
fn in_each_mode(case: impl Fn(&Rig, &Pool, CaptureMode)) {
    with_rig(|rig| {
        for mode in cuda::capture_modes() {
            let pool = rig.pool(LIMIT);
            case(rig, &pool, mode);
            rig.assert_drains(&pool);
        }
    });
}

#[track_caller]
fn capture(stream: &Stream, mode: CaptureMode, work: impl FnOnce()) -> Graph {
    cuda::begin_capture(stream.raw(), mode);
    work();
    cuda::end_capture(stream.raw()).unwrap_or_else(|| panic!("the {mode:?} capture was ruined"))
}

/// Launches a graph while other blocks have every byte that the pool will give, before and after a
/// trim. Whichever of the two has the other's memory finds its pattern gone.
fn replay_amid_churn(rig: &Rig, graph: &Graph, stream: &Stream) {
    let pool = stream.allocator();
    for _ in 0..2 {
        let mut others = Vec::new();
        for bytes in [10 * MIB, MIB, MIB / 4] {
            while let Ok(buffer) = stream.unspecified::<u8>(bytes as usize) {
                others.push((rig.write(stream, buffer.ptr(), bytes), buffer));
            }
        }
        assert!(!others.is_empty(), "the graph has kept all the memory");
        graph.launch(stream.raw());
        others.drain(..).for_each(|(pattern, _buffer)| rig.check_on(stream, pattern));
        rig.verify();
        pool.trim().unwrap();
    }
}

/// Allocates, frees, trims, and runs out of memory.
fn make_every_call(rig: &Rig, stream: &Stream) {
    let pool = stream.allocator();
    let kept = rig.filled(stream, 1024);
    for bytes in [4096, 3 * MIB, 6 * MIB] {
        rig.check([&rig.filled(stream, bytes)]);
    }
    pool.trim().unwrap();
    assert_eq!(out_of_memory(stream, LIMIT).usage.live, pool.usage().live);
    rig.check([&kept]);
}

/// A block of the pointer interface, with a pattern that all streams can see.
fn written(rig: &Rig, stream: &Stream, bytes: u64) -> Pattern {
    let pattern = rig.write(stream, stream.lane().allocate(Request::new(bytes)).unwrap(), bytes);
    stream.synchronize().unwrap();
    pattern
}

#[test]
fn a_block_that_is_declared_and_freed_in_a_capture_lasts_as_long_as_the_graph() {
    in_each_mode(|rig, pool, mode| {
        let [owner, captured] = streams(pool);
        let input = written(rig, &owner, MIB);
        drop(rig.filled(&owner, MIB));
        let graph = capture(&captured, mode, || {
            captured.lane().record_use(input.at).unwrap();
            rig.check_on(&captured, input);
            // SAFETY: the only other use was declared.
            unsafe { owner.lane().free(input.at) }.unwrap();
            assert_ne!(rig.filled(&owner, MIB).pattern.at, input.at);
        });
        replay_amid_churn(rig, &graph, &owner);
    });
}

#[test]
fn an_older_block_that_is_freed_in_a_capture_lasts_as_long_as_the_graph() {
    in_each_mode(|rig, pool, mode| {
        let [captured] = streams(pool);
        let input = rig.filled(&captured, 4 * MIB);
        let graph = capture(&captured, mode, || {
            rig.check([&input]);
            drop(input);
            rig.check([&rig.filled(&captured, 4 * MIB)]);
        });
        replay_amid_churn(rig, &graph, &captured);
    });
}

#[test]
fn no_call_in_or_beside_a_capture_ruins_it() {
    in_each_mode(|rig, pool, mode| {
        let [captured, beside] = streams(pool);
        for stream in [&captured, &beside] {
            rig.free_under_slow_check(rig.filled(stream, 8 * MIB));
        }
        let graph = capture(&captured, mode, || {
            for stream in [&captured, &beside] {
                make_every_call(rig, stream);
                on_another_thread(|| make_every_call(rig, stream));
            }
            on_another_thread(|| make_every_call(rig, &per_thread_stream(pool)));
        });
        assert!(pool.usage().kept_for_graphs >= 6 * MIB);
        replay_amid_churn(rig, &graph, &captured);
    });
}

#[test]
fn forked_streams_may_make_every_call_and_share_blocks() {
    in_each_mode(|rig, pool, mode| {
        let [origin, fork] = streams(pool);
        let graph = capture(&origin, mode, || {
            let shared = rig.filled(&origin, 4 * MIB);
            shared.buffer.use_on(&fork).unwrap();
            rig.delay(&fork);
            rig.check_on(&fork, shared.pattern);
            drop(shared);
            // The branches run side by side, so this must not get the shared block's bytes.
            rig.check([&rig.filled(&origin, 4 * MIB)]);
            make_every_call(rig, &fork);
            origin.wait_for(&fork).unwrap();
        });
        replay_amid_churn(rig, &graph, &origin);
    });
}

#[test]
fn the_pool_leaves_the_legacy_stream_alone_while_a_blocking_stream_captures() {
    in_each_mode(|rig, pool, mode| {
        let (legacy, raw) = (Stream::legacy(pool.clone()).unwrap(), cuda::create_blocking_stream());
        // SAFETY: the stream is destroyed last.
        let captured = unsafe { Stream::from_raw(pool.clone(), raw) }.unwrap();
        let older = rig.filled(&legacy, 8 * MIB);
        on_another_thread(|| rig.free_under_slow_check(rig.filled(&per_thread_stream(pool), MIB)));
        let graph = capture(&captured, mode, || {
            drop((older, legacy.unspecified::<u8>(4096).unwrap()));
            out_of_memory(&legacy, LIMIT + 1);
            make_every_call(rig, &captured);
        });
        replay_amid_churn(rig, &graph, &captured);
        drop(captured);
        // SAFETY: the pool has let go of the stream.
        unsafe { rig.device.destroy_stream(raw) }.unwrap();
    });
}

#[test]
fn a_graph_that_is_destroyed_keeps_its_memory_until_its_last_launch_has_ended() {
    in_each_mode(|rig, pool, mode| {
        let [captured, other] = streams(pool);
        let graph = capture(&captured, mode, || {
            rig.free_under_slow_check(rig.filled(&captured, 24 * MIB));
        });
        graph.launch(captured.raw());
        drop(graph);
        pool.trim().unwrap();
        rig.check([&rig.filled(&other, 24 * MIB)]);
    });
}

#[test]
fn the_memory_of_a_failed_capture_comes_back() {
    in_each_mode(|rig, pool, mode| {
        let [captured] = streams(pool);
        cuda::begin_capture(captured.raw(), mode);
        let [before, during, after] = [(); 3].map(|()| rig.filled(&captured, 8 * MIB));
        drop(before);
        assert!(!cuda::try_synchronize(captured.raw()));
        drop(during);
        assert!(cuda::end_capture(captured.raw()).is_none());
        drop(after);
        assert!(rig.driver.is_none_or(|driver| driver.take_faults() == 1));
        rig.assert_drains(pool);
        rig.check([&rig.filled(&captured, LIMIT)]);
    });
}

#[test]
fn a_graph_may_outlive_its_pool() {
    with_rig(|rig| {
        let [captured] = streams(&rig.pool(LIMIT));
        let graph = capture(&captured, CaptureMode::Global, || make_every_call(rig, &captured));
        drop(captured);
        replay_amid_churn(rig, &graph, &rig.pool(LIMIT).stream().unwrap());
    });
}

#[test]
fn the_graphs_of_a_group_need_only_the_memory_of_the_largest() {
    in_each_mode(|rig, pool, mode| {
        let ([stream], group) = (streams(pool), pool.graph_group());
        let graphs = [48, 40, 32].map(|mib| {
            capture(&stream, mode, || {
                stream.lane().join_group(&group).unwrap();
                rig.check([&rig.filled(&stream, mib * MIB)]);
            })
        });
        drop(group);
        assert_eq!(pool.usage().kept_for_graphs, 48 * MIB);
        // Each is destroyed after its turn, and the rest keep the memory.
        for graph in graphs {
            replay_amid_churn(rig, &graph, &stream);
        }
    });
}

#[test]
fn a_buffer_from_outside_can_be_used_in_a_capture() {
    in_each_mode(|rig, pool, mode| {
        let [owner, captured] = streams(pool);
        rig.delay(&owner);
        let input = rig.filled(&owner, MIB);
        let graph = capture(&captured, mode, || {
            input.buffer.use_on(&captured).unwrap();
            rig.check_on(&captured, input.pattern);
            drop(input);
        });
        graph.launch(captured.raw());
        rig.verify();
        replay_amid_churn(rig, &graph, &owner);
    });
}

#[test]
fn a_capture_can_take_memory_on_which_work_is_still_queued() {
    in_each_mode(|rig, pool, mode| {
        let [captured, busy] = streams(pool);
        rig.free_under_slow_check(rig.filled(&busy, LIMIT));
        let graph = capture(&captured, mode, || rig.check([&rig.filled(&captured, 32 * MIB)]));
        graph.launch(captured.raw());
        rig.verify();
        replay_amid_churn(rig, &graph, &captured);
    });
}
