use proptest::prelude::*;
use vramkit_core::{Alignment, Allocator, Stream};
use vramkit_plan::{Buffer, Planner};
use vramkit_pool::Pool;
use vramkit_scoped::PlannedSlab;
use vramkit_sim::{CaptureMode, SimDevice};

use crate::streams::fill;
use crate::{assert_fails, buffers, lagging, plain_stream};

const LEN: usize = 1 << 20;

/// Fields 0 and 1 lie side by side, and field 2 then takes the bytes of both.
fn halves_then_whole<A: Allocator>(stream: &Stream<A>) -> PlannedSlab<A> {
    let half = LEN as u64;
    let fields = [Buffer::new(0..1, half), Buffer::new(0..1, half), Buffer::new(1..2, 2 * half)];
    PlannedSlab::new(stream, &fields, &[0, half, 0]).unwrap()
}

/// A pool with room for just that slab.
fn small_pool() -> Pool<SimDevice> {
    Pool::builder(lagging()).limit(2 * LEN as u64).build().unwrap()
}

#[test]
fn bytes_that_are_claimed_are_refused_until_their_release() {
    let stream = plain_stream();
    let slab = halves_then_whole(&stream);
    for _step in 0..3 {
        let [low, high] = [0, 1].map(|field| slab.claim::<u8>(&stream, field, LEN).unwrap());
        assert_fails!(slab.claim::<u8>(&stream, 1, 1), StillClaimed { field: 1, by: 1 });
        drop(high);
        assert_fails!(slab.claim::<u8>(&stream, 2, 1), StillClaimed { field: 2, by: 0 });
        let at = low.ptr();
        drop(low);
        let whole = slab.claim::<f32>(&stream, 2, LEN / 2).unwrap();
        assert_fails!(slab.claim::<u8>(&stream, 1, 1), StillClaimed { field: 1, by: 2 });
        assert_eq!((whole.ptr(), buffers(&stream)), (at, 1));
    }
    let mut last = slab.claim::<u16>(&stream, 1, 2).unwrap();
    drop(slab);
    last.copy_from_slice(&stream, &[3, 4]).unwrap();
    assert_eq!(last.to_vec(&stream).unwrap(), [3, 4]);
    drop(last);
    assert_eq!(buffers(&stream), 0);
}

#[test]
fn bad_plans_and_claims_are_refused() {
    let (stream, fields) = (plain_stream(), [1, 4].map(|size| Buffer::new(0..1, size)));
    assert_fails!(PlannedSlab::new(&stream, &fields, &[3, 0]), BadPlan(_));
    let slab = PlannedSlab::new(&stream, &fields, &[0, 1]).unwrap();
    assert_fails!(slab.claim::<u8>(&stream, 2, 1), NoSuchField { field: 2, fields: 2 });
    assert_fails!(slab.claim::<u8>(&stream, 1, 5), TooLong { bytes: 4, .. });
    assert_fails!(slab.claim::<u32>(&stream, 1, usize::MAX / 2 + 1), TooLong { .. });
    assert_fails!(slab.claim::<u32>(&stream, 1, 1), Unaligned { field: 1, .. });
    let mut field = slab.claim::<u8>(&stream, 1, 4).unwrap();
    assert_fails!(field.copy_from_slice(&stream, &[0; 5]), Allocator(_));
}

#[test]
fn a_claim_that_fails_late_leaves_the_earlier_stream_to_follow() {
    let pool = small_pool();
    let [own, writer, reader] = [(); 3].map(|()| pool.stream().unwrap());
    let slab = halves_then_whole(&own);
    fill(&writer, slab.claim::<u8>(&writer, 0, LEN).unwrap().ptr(), LEN, 7);

    let foreign = Pool::new(pool.device().clone()).unwrap().stream().unwrap();
    assert_fails!(slab.claim::<u8>(&foreign, 0, LEN), Allocator(_));
    assert!(slab.claim::<u8>(&reader, 0, LEN).unwrap().to_vec(&reader).unwrap() == [7; LEN]);
    pool.device().assert_no_faults();
}

/// Another thread may have had the slab's lock at the fork, so the child must not look behind it.
#[test]
fn after_a_fork_claims_fail_before_any_lock() {
    let stream = plain_stream();
    let slab = halves_then_whole(&stream);
    let mut field = slab.claim::<u8>(&stream, 0, LEN).unwrap();
    stream.allocator().device().pretend_fork();
    for claim in [0, 1, 2].map(|field| slab.claim::<u8>(&stream, field, LEN)) {
        assert!(claim.unwrap_err().to_string().contains("fork"));
    }
    assert!(field.use_on(&stream).unwrap_err().to_string().contains("fork"));
}

#[test]
fn a_stream_follows_only_those_that_had_its_bytes() {
    let pool = small_pool();
    let [own, side] = [(); 2].map(|()| pool.stream().unwrap());
    let slab = halves_then_whole(&own);
    let write = |field, stream| {
        fill(stream, slab.claim::<u8>(stream, field, LEN).unwrap().ptr(), LEN, 7);
    };
    write(1, &side);
    let waits = || pool.device().counters().stream_waits;
    let before = waits();
    write(0, &own);
    write(1, &side);
    assert_eq!(waits(), before);
    write(2, &own);
    assert_eq!((waits(), pool.device().counters().host_waits), (before + 1, 0));
}

#[test]
fn the_buffer_outlasts_the_work_and_the_graphs_of_its_claims() {
    let pool = small_pool();
    let (gpu, [own, side]) = (pool.device(), [(); 2].map(|()| pool.stream().unwrap()));
    fill(&side, halves_then_whole(&own).claim::<u8>(&side, 1, LEN).unwrap().ptr(), LEN, 7);
    let tenant = own.zeroed::<u8>(2 * LEN).unwrap();
    own.synchronize().unwrap();
    gpu.finish_work();
    assert!(tenant.to_vec().unwrap().iter().all(|&byte| byte == 0));
    drop(tenant);

    let slab = halves_then_whole(&own);
    gpu.begin_capture(own.raw(), CaptureMode::Global).unwrap();
    fill(&own, slab.claim::<u8>(&own, 2, LEN).unwrap().ptr(), LEN, 7);
    let graph = gpu.end_capture(own.raw()).unwrap();
    drop(slab);
    assert!(own.zeroed::<u8>(2 * LEN).is_err());
    drop(graph);
    own.zeroed::<u8>(2 * LEN).unwrap();
    gpu.assert_no_faults();
}

proptest! {
    /// The simulation faults a tenant whose stream does not follow the last one of any of its bytes.
    #[test]
    fn tenants_are_ordered_on_whatever_streams(
        shapes in prop::collection::vec((0..12u64, 1..6u64, 0..2000u64), 1..16),
        turns in prop::collection::vec(0..3usize, 50),
    ) {
        let aligned = |&(lower, length, size): &(u64, u64, u64)| {
            Buffer::new(lower..lower + length, size).aligned(Alignment::of_bytes::<256>())
        };
        let fields = Vec::from_iter(shapes.iter().map(aligned));
        let pool = small_pool();
        let (gpu, streams) = (pool.device(), [(); 3].map(|()| pool.stream().unwrap()));
        let plan = Planner::new().work_limit(0).plan(&fields).unwrap();
        let slab = PlannedSlab::new(&streams[0], &fields, plan.offsets()).unwrap();
        let mut turns = turns.iter().cycle().map(|&turn| &streams[turn]);
        let mut live = Vec::from_iter(fields.iter().map(|_| None));
        let mut work = |field: &mut vramkit_scoped::PlannedField<u8, _>| {
            let stream = turns.next().unwrap();
            let at = field.use_on(stream).unwrap();
            if !field.is_empty() {
                gpu.claim(stream.raw(), at, field.len() as u64);
                fill(stream, at, field.len(), 1);
                gpu.release(at);
            }
        };
        for time in (0..18).chain(0..18) {
            for (_, claim) in fields.iter().zip(&mut live).filter(|(it, _)| it.upper == time) {
                work(&mut claim.take().unwrap());
            }
            for (index, field) in fields.iter().enumerate().filter(|(_, it)| it.lower == time) {
                let claim = slab.claim(&streams[index % 3], index, field.size as usize).unwrap();
                work(live[index].insert(claim));
            }
        }
        gpu.finish_work();
        gpu.assert_no_faults();
    }
}
