//! Memory passes from stream to stream only behind the work that is queued on it.

use std::collections::HashSet;

use vramkit_core::Request;
use vramkit_tests::cuda::Context;

use crate::rig::{MIB, Stream, on_another_thread, per_thread_stream, streams, with_rig};

#[test]
fn a_declared_use_reads_the_original_data() {
    with_rig(|rig| {
        // The lower limit leaves the second block no other place.
        for limit in [256 * MIB, 64 * MIB] {
            let [owner, reader] = streams(&rig.pool(limit));
            let block = rig.filled(&owner, 64 * MIB);
            block.buffer.use_on(&reader).unwrap();
            rig.delay(&reader);
            rig.check_on(&reader, block.pattern);
            drop(block);
            rig.check([&rig.filled(&owner, 64 * MIB)]);
        }
    });
}

#[test]
fn a_block_freed_on_another_stream_waits_for_both() {
    with_rig(|rig| {
        for slow in 0..2 {
            let streams = streams::<3>(&rig.pool(16 * MIB));
            let [owner, freer, next] = &streams;
            let at = owner.lane().allocate(Request::new(16 * MIB)).unwrap();
            let pattern = rig.write(owner, at, 16 * MIB);
            freer.wait_for(owner).unwrap();
            rig.delay(&streams[slow]);
            rig.check_on(&streams[slow], pattern);
            // SAFETY: only these two streams use the block.
            unsafe { freer.lane().free(at) }.unwrap();
            rig.check([&rig.filled(next, 16 * MIB)]);
        }
    });
}

#[test]
fn destroyed_streams_strand_nothing_and_their_handles_inherit_nothing() {
    with_rig(|rig| {
        let pool = rig.pool(256 * MIB);
        let mut handles = HashSet::new();
        for _ in 0..100 {
            let [stream] = streams(&pool);
            handles.insert(stream.raw());
            rig.free_under_slow_check(rig.filled(&stream, 128 * MIB));
        }
        assert!(rig.driver.is_none() || handles.len() < 100, "no handle was recycled");
        rig.check([&rig.filled(&pool.stream().unwrap(), 256 * MIB)]);
        rig.assert_drains(&pool);
    });
}

#[test]
fn a_stream_that_declared_a_use_may_go_before_the_block() {
    with_rig(|rig| {
        let [owner, reader] = streams(&rig.pool(16 * MIB));
        let block = rig.filled(&owner, 16 * MIB);
        block.buffer.use_on(&reader).unwrap();
        rig.delay(&reader);
        rig.check_on(&reader, block.pattern);
        drop(reader);
        drop(block);
        rig.check([&rig.filled(&owner, 16 * MIB)]);
    });
}

#[test]
fn the_legacy_stream_is_not_taken_to_be_ordered_with_other_streams() {
    with_rig(|rig| {
        let pool = rig.pool(16 * MIB);
        let (legacy, [other]) = (Stream::legacy(pool.clone()).unwrap(), streams(&pool));
        for stream in [&legacy, &other, &legacy, &other] {
            rig.free_under_slow_check(rig.filled(stream, 16 * MIB));
        }
        rig.assert_drains(&pool);
    });
}

#[test]
fn the_per_thread_stream_is_another_one_on_each_thread() {
    with_rig(|rig| {
        let pool = rig.pool(16 * MIB);
        let stream = per_thread_stream(&pool);
        for _ in 0..3 {
            rig.free_under_slow_check(rig.filled(&stream, 16 * MIB));
            on_another_thread(|| {
                rig.free_under_slow_check(rig.filled(&stream, 16 * MIB));
                assert_eq!(Context::current(), Context::NONE);
            });
        }
        rig.assert_drains(&pool);
    });
}

#[test]
fn a_block_and_its_work_outlive_their_thread() {
    with_rig(|rig| {
        let pool = rig.pool(16 * MIB);
        for next in [pool.stream().unwrap(), per_thread_stream(&pool)] {
            let block = on_another_thread(|| {
                let block = rig.filled(&per_thread_stream(&pool), 16 * MIB);
                rig.delay(block.buffer.stream());
                rig.check([&block]);
                block
            });
            drop(block);
            rig.check([&rig.filled(&next, 16 * MIB)]);
        }
        rig.assert_drains(&pool);
    });
}
