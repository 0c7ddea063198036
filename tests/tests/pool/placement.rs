//! Blocks keep their contents while the pages around them are stitched, reused and given back.

use vramkit_core::Shortage;

use crate::rig::{Filled, MIB, Pool, Rig, Stream, keep_every, out_of_memory, streams, with_rig};

#[test]
fn small_blocks_in_a_large_hole_do_not_spoil_it() {
    with_rig(|rig| {
        let pool = rig.pool(1024 * MIB);
        let [stream] = streams(&pool);
        rig.free_under_slow_check(rig.filled(&stream, 768 * MIB));
        let kept = keep_every(4, rig.several_filled(&stream, 48, 16 * MIB));
        let large = rig.filled(&stream, 768 * MIB);
        rig.check(kept.iter().chain([&large]));
        assert!(pool.usage().peak_held <= 1024 * MIB);
        assert!(rig.driver.is_none_or(|driver| driver.peak_held_bytes() <= 1024 * MIB));
    });
}

/// Fills a pool of 64 MiB with four live blocks, and a fifth that is made of the holes between
/// them.
fn stitch(rig: &Rig, stream: &Stream) -> (Vec<Filled>, Filled) {
    let blocks = rig.several_filled(stream, 8, 8 * MIB);
    rig.delay(stream);
    rig.check(&blocks);
    (keep_every(2, blocks), rig.filled(stream, 32 * MIB))
}

#[test]
fn the_bytes_of_a_stitched_block_are_reused_at_another_address_only_after_its_work() {
    with_rig(|rig| {
        for reuser in 0..2 {
            let streams = streams::<2>(&rig.pool(64 * MIB));
            let (kept, stitched) = stitch(rig, &streams[0]);
            let at = rig.free_under_slow_check(stitched).0;

            let tenants = rig.several_filled(&streams[reuser], 4, 8 * MIB);
            let addresses = at..at + 32 * MIB;
            assert!(tenants.iter().all(|tenant| !addresses.contains(&tenant.pattern.at.0)));
            rig.delay(&streams[reuser]);
            rig.check(&tenants);
            drop(tenants);

            let stitched_again = rig.filled(&streams[0], 32 * MIB);
            rig.check(kept.iter().chain([&stitched_again]));
        }
    });
}

#[test]
fn a_trim_leaves_a_stitched_block_mapped_for_its_queued_work() {
    with_rig(|rig| {
        let pool = rig.pool(64 * MIB);
        let [stream] = streams(&pool);
        let (kept, stitched) = stitch(rig, &stream);
        rig.free_under_slow_check(stitched);
        pool.trim().unwrap();
        assert!(rig.driver.is_none_or(|driver| driver.host_waits() == 0));

        rig.verify();
        pool.trim().unwrap();
        assert_eq!(pool.usage().held, 32 * MIB);
        rig.check(&kept);
    });
}

#[test]
fn out_of_memory_with_room_to_spare_says_where_the_room_is() {
    with_rig(|rig| {
        let pool = rig.pool(64 * MIB);
        let [stream] = streams(&pool);
        let mut blocks = rig.several_filled(&stream, 64, MIB);
        let full = out_of_memory(&stream, 8 * MIB);
        assert_eq!((full.shortage, full.is_fragmentation()), (Shortage::Limit, false));

        blocks.sort_by_key(|block| block.pattern.at);
        let kept = keep_every(2, blocks);
        let report = out_of_memory(&stream, 8 * MIB);
        assert!(report.is_fragmentation(), "{report}");
        assert_eq!((report.requested, report.largest_fit), (8 * MIB, MIB));
        for usage in [report.usage, pool.usage()] {
            assert_eq!((usage.limit, usage.peak_live), (Some(64 * MIB), 64 * MIB));
            assert_eq!((usage.live, usage.stuck_in_pages), (32 * MIB, 32 * MIB));
        }
        let fitting = rig.filled(&stream, report.largest_fit);
        rig.check(kept.iter().chain([&fitting]));
    });
}

#[test]
fn plain_allocations_are_reused_and_replaced_only_after_their_work() {
    with_rig(|rig| {
        let builder = Pool::builder(rig.device.clone()).limit(64 * MIB);
        let pool = builder.plain_allocations().build().unwrap();
        let [first, second] = streams(&pool);
        let kept = rig.filled(&first, 1024);
        // Nothing can be stitched, so the last size needs the earlier allocations to go.
        for (stream, mib) in [(&first, 40), (&second, 40), (&first, 16), (&second, 60)] {
            rig.free_under_slow_check(rig.filled(stream, mib * MIB));
        }
        rig.free_under_slow_check(kept);
        assert!(pool.usage().peak_held <= 64 * MIB);
        rig.assert_drains(&pool);
    });
}
