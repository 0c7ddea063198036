//! Where blocks go, how much that holds, and what is said when they do not fit.

use vramkit_core::{Alignment, DevicePtr, Error, Request, Shortage};
use vramkit_pool::Pool;
use vramkit_sim::{Call, SimDevice};

use crate::rig::{Filled, GIB, KIB, MIB, Rig, SimStream, stalled};

/// Fills the pool with blocks, and frees all but every `nth`.
pub fn comb(rig: &Rig, stream: &SimStream, count: usize, bytes: u64, nth: usize) -> Vec<Filled> {
    let mut blocks = Vec::from_iter((0..count).map(|_| rig.take(stream, bytes)));
    blocks.sort_by_key(|block| block.ptr);
    let (kept, freed): (Vec<_>, Vec<_>) =
        blocks.into_iter().enumerate().partition(|(index, _)| index % nth == 0);
    freed.into_iter().for_each(|(_, block)| rig.free(stream, block));
    kept.into_iter().map(|(_, block)| block).collect()
}

#[test]
fn holes_between_live_blocks_serve_one_large_request() {
    let rig = Rig::limited(GIB);
    let stream = rig.stream();
    rig.cycle(&stream, 768 * MIB);
    let kept = comb(&rig, &stream, 48, 16 * MIB, 4);

    let large = rig.take(&stream, 768 * MIB);
    assert!(rig.device.counters().peak_held_bytes <= GIB);
    assert_eq!(rig.waits(), (0, 0));
    kept.iter().chain([&large]).for_each(|block| rig.assert_intact(block));
    rig.finish(stream);
}

#[test]
fn a_recurring_step_stops_calling_the_driver() {
    let rig = Rig::new();
    let stream = rig.stream();
    let step = || {
        let kept = comb(&rig, &stream, 12, 100 * MIB, 2);
        let large = rig.take(&stream, 550 * MIB);
        kept.into_iter().chain([large]).for_each(|block| rig.free(&stream, block));
        let counters = rig.device.counters();
        [Call::CreatePage, Call::Map, Call::Unmap, Call::Record].map(|call| counters.calls(call))
    };
    step();
    let settled = step();
    assert!(settled[1] > settled[0], "no view was mapped");
    assert_eq!([step(), step()], [settled; 2]);
    assert!(rig.held() < 1250 * MIB);
    rig.finish(stream);
}

#[test]
fn views_that_never_recur_do_not_pile_up() {
    let rig = Rig::with(SimDevice::default(), |pool| pool.limit(128 * MIB));
    let stream = rig.stream();
    let mut blocks = Vec::from_iter((0..64).map(|_| Some(rig.take(&stream, 2 * MIB))));
    for (first, second) in
        (0..64).flat_map(|first| (first + 2..64).map(move |second| (first, second)))
    {
        blocks.sort_by_key(|block| block.as_ref().map(|block| block.ptr));
        for index in [first, second] {
            rig.free(&stream, blocks[index].take().unwrap());
        }
        rig.cycle(&stream, 4 * MIB);
        for index in [first, second] {
            blocks[index] = Some(rig.take(&stream, 2 * MIB));
        }
    }
    let counters = rig.device.counters();
    assert!(counters.calls(Call::Map) > 2000 && counters.objects.mappings < 600, "{counters:?}");
    rig.finish(stream);
}

#[test]
fn the_report_tells_fragmentation_from_a_full_pool() {
    let rig = Rig::limited(64 * MIB);
    let stream = rig.stream();
    let all = Vec::from_iter((0..64).map(|_| rig.take(&stream, MIB)));
    let full = rig.refusal(&stream, 8 * MIB);
    assert_eq!(
        (full.is_fragmentation(), full.shortage, full.largest_fit),
        (false, Shortage::Limit, 0)
    );
    all.into_iter().for_each(|block| rig.free(&stream, block));

    let _kept = comb(&rig, &stream, 64, MIB, 2);
    let usage = rig.pool.usage();
    let report = rig.refusal(&stream, 8 * MIB);
    assert_eq!(report.usage, usage);
    assert_eq!(
        (usage.limit, usage.live, usage.peak_live, usage.stuck_in_pages),
        (Some(64 * MIB), 32 * MIB, 64 * MIB, 32 * MIB)
    );
    assert_eq!(
        (report.requested, report.largest_fit, report.is_fragmentation()),
        (8 * MIB, MIB, true)
    );
    let _fits = rig.take(&stream, report.largest_fit);
    rig.finish(stream);
}

#[test]
fn two_hundred_streams_hold_two_mebibytes_apiece() {
    let rig = Rig::new();
    let streams = Vec::from_iter((0..200).map(|_| rig.stream()));
    let _blocks = Vec::from_iter(streams.iter().map(|stream| rig.take(stream, KIB)));
    assert!(rig.held() <= 200 * 2 * MIB);
    rig.finish(streams);
}

#[test]
fn a_limit_of_six_mebibytes_serves_five() {
    let rig = Rig::limited(6 * MIB);
    let (first, second) = (rig.stream(), rig.stream());
    let small = rig.take(&first, KIB);
    let large = rig.take(&second, 5 * MIB);
    rig.assert_intact(&small);
    rig.assert_intact(&large);
    rig.finish((first, second));
}

#[test]
fn small_and_large_blocks_use_each_others_pages() {
    let rig = Rig::new();
    let stream = rig.stream();
    for bytes in [256 * MIB, 512 * KIB, 64 * MIB, 128 * KIB] {
        let blocks = Vec::from_iter((0..GIB / bytes).map(|_| rig.take(&stream, bytes)));
        blocks.into_iter().for_each(|block| rig.free(&stream, block));
        assert!(rig.held() < GIB + 64 * MIB, "{} for blocks of {bytes}", rig.held());
    }
    rig.finish(stream);
}

#[test]
fn blocks_have_the_alignment_asked_for() {
    let rig = Rig::new();
    let stream = rig.stream();
    let _offset = rig.take(&stream, 256);
    for alignment in (0..26).map(|bits| Alignment::new(1 << bits).unwrap()) {
        let block = rig.try_take(&stream, Request::new(1000).aligned(alignment)).unwrap();
        assert!(alignment.divides(block.ptr.0) && block.ptr.0.is_multiple_of(512));
        rig.free(&stream, block);
        assert_eq!(rig.pool.usage().live, 512);
    }
    rig.finish(stream);
}

#[test]
fn absurd_requests_change_nothing() {
    let rig = Rig::new();
    let (stream, other) = (rig.stream(), rig.stream());
    rig.cycle(&other, 100 * MIB);
    let held = rig.held();
    for bytes in [81 * GIB, 1 << 56, 1 << 63, u64::MAX - 511, u64::MAX] {
        let report = rig.refusal(&stream, bytes);
        assert_eq!(
            (report.requested, report.largest_fit, report.shortage),
            (bytes, 80 * GIB, Shortage::Device)
        );
    }
    let overaligned = Request::new(1).aligned(Alignment::new(1 << 63).unwrap());
    assert!(matches!(rig.try_take(&stream, overaligned), Err(Error::OutOfMemory(_))));
    assert_eq!((rig.held(), rig.waits()), (held, (0, 0)));
    rig.finish((stream, other));
}

#[test]
fn only_live_blocks_can_be_freed() {
    let (rig, other) = (Rig::new(), Rig::new());
    let (stream, user, stranger) = (rig.stream(), rig.stream(), other.stream());
    let live = rig.take(&stream, 4 * KIB);
    let parked = rig.take(&stream, 4 * KIB);
    rig.share(&parked, &user);
    let gone = [
        parked.ptr,
        rig.cycle(&stream, 4 * KIB),
        DevicePtr(live.ptr.0 + 512),
        DevicePtr(1),
        DevicePtr(u64::MAX),
    ];
    rig.free(&stream, parked);
    for (lane, ptr) in
        gone.iter().flat_map(|&ptr| [(&stream, ptr), (&user, ptr)]).chain([(&stranger, live.ptr)])
    {
        // SAFETY: the address names no block of that pool.
        let freed = unsafe { lane.lane().free(ptr) };
        assert!(matches!(freed, Err(Error::UnknownBlock(named)) if named == ptr));
        assert!(matches!(lane.lane().record_use(ptr), Err(Error::UnknownBlock(_))));
    }
    assert_eq!(stream.lane().allocate(Request::new(0)).unwrap(), DevicePtr::NULL);
    // SAFETY: null is always allowed.
    unsafe { stream.lane().free(DevicePtr::NULL) }.unwrap();
    assert_eq!(rig.pool.usage().live, 4 * KIB);
    assert!(
        stream
            .zeroed::<u8>(1)
            .unwrap()
            .use_on(&stranger)
            .unwrap_err()
            .to_string()
            .contains("another pool")
    );
    rig.finish((stream, user));
}

#[test]
fn a_limit_below_one_page_is_refused() {
    let error = Pool::builder(stalled().build()).limit(MIB).build().unwrap_err();
    assert!(error.to_string().contains("smallest page"), "{error}");
}
