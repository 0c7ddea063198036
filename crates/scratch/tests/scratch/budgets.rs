use std::sync::Barrier;
use std::thread;

use vramkit_core::{Alignment, DevicePtr, Direct, Error, OverBudget, Request, Stream};
use vramkit_scratch::Budget;
use vramkit_sim::SimDevice;

use crate::{MIB, fill, refusal, rig};

#[test]
fn the_total_is_checked_and_may_reach_the_limit() {
    let (_, pool, stream) = rig(64 * MIB);
    let budget = Budget::per_operation(1000);
    let mut scratch = budget.scratch(&stream);
    let first = scratch.allocate(600).unwrap();
    let over = refusal(scratch.allocate(600));
    assert_eq!(over, OverBudget { requested: 600, remaining: 400, limit: 1000, shared: false });
    assert!(over.to_string().contains("600 bytes: 400 remain"), "{over}");
    assert_eq!(refusal(scratch.allocate(u64::MAX)).remaining, 400);
    assert_ne!(scratch.allocate(400).unwrap(), first);
    assert_eq!((scratch.limit(), scratch.total(), scratch.remaining()), (1000, 1000, 0));

    assert_eq!(budget.scratch(&stream).remaining(), 1000);
    assert!(pool.usage().live >= 1000);
    drop(scratch);
    assert_eq!(pool.usage().live, 0);
}

#[test]
fn a_full_device_is_another_error_and_costs_no_budget() {
    let gpu = SimDevice::default();
    let stream = Stream::new(Direct::new(gpu.clone())).unwrap();
    for budget in [Budget::per_operation(1000), Budget::shared(1000).with_guard_bands(64)] {
        gpu.set_foreign_bytes(u64::MAX);
        let mut scratch = budget.scratch(&stream);
        let error = scratch.allocate(600).unwrap_err();
        assert!(matches!(&error, Error::OutOfMemory(report) if report.requested == 600), "{error}");
        assert_eq!((scratch.total(), budget.remaining()), (0, 1000));
        gpu.set_foreign_bytes(0);
        scratch.allocate(1000).unwrap();
    }
}

#[test]
fn zero_bytes_always_succeed_and_take_no_memory() {
    let (_, pool, stream) = rig(64 * MIB);
    let budget = Budget::shared(0).with_guard_bands(512);
    assert_eq!(budget.scratch(&stream).allocate(0).unwrap(), DevicePtr::NULL);
    assert_eq!(budget.workspace(&stream).reserve(0).unwrap(), DevicePtr::NULL);
    assert_eq!(pool.usage().peak_held, 0);
}

#[test]
fn a_request_keeps_its_alignment() {
    let (_, _, stream) = rig(64 * MIB);
    let alignment = Alignment::of_bytes::<8192>();
    for band in [0, 100] {
        let budget = Budget::per_operation(30).with_guard_bands(band);
        let mut scratch = budget.scratch(&stream);
        for _ in 0..3 {
            assert!(
                alignment.divides(scratch.request(Request::new(10).aligned(alignment)).unwrap().0)
            );
        }
    }
}

#[test]
fn a_greedy_algorithm_is_passed_over_and_the_output_fits() {
    let (_, pool, stream) = rig(1024 * MIB);
    let needs = [900 * MIB, 100 * MIB, 0];
    let budget = Budget::per_operation(128 * MIB);
    let mut scratch = budget.scratch(&stream);
    assert_eq!(refusal(scratch.allocate(needs[0])).requested, needs[0]);
    assert_eq!(pool.usage().peak_held, 0);

    assert_eq!(needs.iter().position(|&need| scratch.allocate(need).is_ok()), Some(1));
    let _output = stream.request(Request::new(600 * MIB)).unwrap();
    assert_eq!(refusal(scratch.allocate(100 * MIB)).remaining, 28 * MIB);

    let nothing = Budget::per_operation(0);
    let mut scratch = nothing.scratch(&stream);
    assert_eq!(needs.iter().position(|&need| scratch.allocate(need).is_ok()), Some(2));
}

#[test]
fn concurrent_operations_share_one_budget() {
    let (_, pool, _) = rig(1024 * MIB);
    let (budget, all_have_asked) =
        (Budget::shared(350 * MIB).with_limit(u64::MAX), Barrier::new(8));
    assert_eq!(budget.limit(), 350 * MIB);
    let operation = || {
        let (stream, budget) = (pool.stream().unwrap(), budget.clone());
        let mut scratch = budget.scratch(&stream);
        let outcome = scratch.allocate(100 * MIB);
        all_have_asked.wait();
        outcome
    };
    let outcomes = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(operation)).map(|thread| thread.join().unwrap())
    });
    let refusals = Vec::from_iter(outcomes.into_iter().filter(Result::is_err).map(refusal));
    let (requested, remaining, limit) = (100 * MIB, 50 * MIB, 350 * MIB);
    assert_eq!(refusals, [OverBudget { requested, remaining, limit, shared: true }; 5]);
    assert_eq!(budget.in_use(), Some(0));
}

#[test]
fn another_stream_gets_the_bytes_only_after_the_work_of_the_operation() {
    // There is room for one buffer, so the next tenant must get the same memory.
    let (gpu, pool, stream) = rig(8 * MIB);
    let (helper, next) = (pool.stream().unwrap(), pool.stream().unwrap());
    let budget = Budget::per_operation(8 * MIB);
    let mut scratch = budget.scratch(&stream);
    let at = scratch.allocate(8 * MIB).unwrap();
    gpu.claim(stream.raw(), at, 8 * MIB);
    scratch.use_on(&helper).unwrap();
    gpu.touch(helper.raw(), at);
    fill(&gpu, &helper, at, 8 * MIB, 7);
    gpu.release(at);
    drop(scratch);
    assert_eq!(gpu.counters().host_waits, 0);

    let tenant = next.zeroed::<u8>(8 << 20).unwrap();
    gpu.claim(next.raw(), tenant.ptr(), 8 * MIB);
    next.synchronize().unwrap();
    gpu.finish_work();
    assert!(tenant.to_vec().unwrap().iter().all(|&byte| byte == 0));
    gpu.assert_no_faults();
}
