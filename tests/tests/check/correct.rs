use std::thread;

use vramkit_check::{Checked, POISON_BYTE};
use vramkit_core::{
    Alignment, Allocator, Block, Device, Direct, Error, RawStream, Request, Result,
};
use vramkit_sim::{Call, Lag, SimDevice};

use crate::rig::{MIB, Rig, listening, peek};

/// Hands batches from a loader to a worker, and gives what the worker has read of each.
pub fn pipeline<A: Allocator>(checked: &Checked<A>, steps: u8) -> Result<Vec<u8>> {
    let (loader, worker) = (checked.stream()?, checked.stream()?);
    let results = worker.zeroed::<u8>(steps.into())?;
    for step in 0..steps {
        let mut batch = loader.unspecified::<u8>(1 + usize::from(step % 7) * 300_001)?;
        batch.fill_bytes(step)?;
        let (from, mut to) = (batch.use_on(&worker)?, results.ptr());
        to.0 += u64::from(step);
        // SAFETY: both bytes lie in buffers that the worker may use.
        unsafe { checked.device().copy(worker.raw(), from, to, 1) }?;
    }
    results.to_vec()
}

#[test]
fn threads_of_correct_pipelines_get_their_results_and_no_finding() {
    for lag in [Lag::KeepsUp, Lag::Launches(5), Lag::UntilWaitedFor] {
        for quarantine in [0, 4 * MIB as u64, u64::MAX] {
            let rig = Rig::with(|builder| builder.quarantine(quarantine).scan(4096));
            rig.gpu.set_lag(lag);
            let checked = &rig.checked;
            thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        assert_eq!(pipeline(checked, 40).unwrap(), Vec::from_iter(0..40))
                    });
                }
                (0..5).for_each(|_| assert_eq!(rig.check(), []));
            });
            assert_eq!(rig.finish(), []);
        }
    }
}

#[test]
fn any_allocator_can_be_checked() {
    let gpu = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
    let inner = Checked::new(Direct::new(gpu.clone())).unwrap();
    let (checked, findings) = listening(Checked::builder(inner.clone()));
    assert_eq!(pipeline(&checked, 9).unwrap(), Vec::from_iter(0..9));
    drop(checked);
    assert_eq!((findings.try_iter().count(), inner.check().unwrap()), (0, vec![]));
    drop(inner);
    assert_eq!(gpu.counters().held_bytes, 0);
    gpu.assert_no_faults();
}

#[test]
fn blocks_keep_their_alignment_and_their_exact_size() {
    let rig = Rig::with(|builder| builder.band(100));
    let (checked, stream) = (&rig.checked, rig.stream());
    assert_eq!(checked.allocate(stream.lane(), Request::new(0)).unwrap(), Block::EMPTY);
    for alignment in [1, 512, 4096, 2 << 20] {
        let request = Request::new(1001).aligned(Alignment::new(alignment).unwrap());
        let block = checked.allocate(stream.lane(), request).unwrap();
        assert_eq!((block.ptr.0 % alignment.max(512), block.bytes), (0, 1001));
        // SAFETY: the block is live, and only its own stream uses it.
        unsafe {
            rig.gpu.fill(stream.raw(), block.ptr, block.bytes, 1).unwrap();
            checked.free(stream.lane(), block).unwrap();
        }
    }
    drop(stream);
    assert_eq!(rig.finish(), []);
}

#[test]
fn poison_follows_every_user_and_makes_none_wait_for_another() {
    let rig = Rig::new();
    let (own, user) = (rig.stream(), rig.stream());
    let buffer = own.upload(&[7u8]).unwrap();
    let (at, copy) = (buffer.use_on(&user).unwrap(), user.unspecified::<u8>(1).unwrap());
    // SAFETY: both buffers have one byte, and the use was declared.
    unsafe { rig.gpu.copy(user.raw(), at, copy.ptr(), 1) }.unwrap();
    let (copied, waits) = (rig.gpu.create_event().unwrap(), rig.gpu.counters().host_waits);
    // SAFETY: the event is new, and the stream is open.
    unsafe { rig.gpu.record(copied, user.raw()) }.unwrap();
    drop(buffer);
    assert_eq!(rig.gpu.counters().host_waits, waits);

    own.synchronize().unwrap();
    // SAFETY: the event is alive.
    assert!(!unsafe { rig.gpu.has_ended(copied) }.unwrap());
    rig.gpu.finish_work();
    assert_eq!((copy.to_vec().unwrap(), peek(&own, at)), (vec![7], POISON_BYTE));
}

#[test]
fn another_threads_per_thread_work_is_never_poisoned() {
    let rig = Rig::with(|builder| builder.quarantine(0));
    let (gpu, checked, raw) = (&rig.gpu, &rig.checked, RawStream::PER_THREAD);
    // SAFETY: the per-thread stream is never destroyed.
    let lane = unsafe { checked.open(raw) }.unwrap();
    let copy = rig.stream().upload(&[0u8]).unwrap();
    // SAFETY: both blocks have one byte, and the copy has ended before its target is read.
    let queue_a_copy = || unsafe {
        let source = checked.allocate(&lane, Request::new(1)).unwrap();
        gpu.fill(raw, source.ptr, 1, 7).unwrap();
        gpu.copy(raw, source.ptr, copy.ptr(), 1).unwrap();
        source
    };
    let source = thread::scope(|scope| scope.spawn(queue_a_copy).join().unwrap());
    // SAFETY: the block is live, and only its own stream uses it.
    unsafe { checked.free(&lane, source) }.unwrap();
    // SAFETY: the stream is alive. A poison queued here would now overtake the other thread's copy.
    unsafe { gpu.synchronize_stream(raw) }.unwrap();
    gpu.synchronize().unwrap();
    assert_eq!(copy.to_vec().unwrap(), [7]);
    drop((copy, lane));
    assert_eq!(rig.finish(), []);
}

#[test]
fn the_quarantine_is_bounded() {
    let rig = Rig::with(|builder| builder.quarantine(4 * MIB as u64));
    let stream = rig.stream();
    for _ in 0..40 {
        drop(stream.zeroed::<u8>(MIB).unwrap());
        assert!((1..=4 * MIB as u64).contains(&rig.checked.inner().usage().live));
    }
    rig.checked.flush().unwrap();
    assert_eq!(rig.checked.inner().usage().live, 0);
}

#[test]
fn the_quarantine_gives_way_before_a_request_fails() {
    let rig = Rig::with(|builder| builder.quarantine(u64::MAX));
    let stream = rig.stream();
    (0..5).for_each(|_| drop(stream.zeroed::<u8>(60 * MIB).unwrap()));
    for requested in [64 * MIB, usize::MAX] {
        let Err(Error::OutOfMemory(report)) = stream.unspecified::<u8>(requested) else {
            panic!("{requested} bytes and their bands must not fit");
        };
        assert_eq!(report.requested, requested as u64);
        stream.unspecified::<u8>(report.largest_fit as usize).unwrap();
    }
}

#[test]
fn a_failed_call_is_never_taken_for_a_fault_and_loses_no_block() {
    for nth in 1.. {
        let rig = Rig::with(|builder| builder.quarantine(400_000).scan(64));
        rig.gpu.fail_nth_of(Call::ALL, nth);
        if let Ok(results) = pipeline(&rig.checked, 3) {
            assert_eq!(results, [0, 1, 2], "failure {nth}");
        }
        rig.gpu.stop_failing();
        rig.checked.flush().unwrap();
        assert_eq!((rig.check(), rig.checked.inner().usage().live), (vec![], 0), "failure {nth}");
        rig.gpu.assert_no_faults();
        if rig.gpu.counters().injected_failures == 0 {
            return;
        }
    }
}

#[test]
fn after_a_fork_or_the_shutdown_calls_fail_and_drops_report_nothing() {
    for end in [SimDevice::pretend_fork, SimDevice::shut_down] {
        let rig = Rig::new();
        let stream = rig.stream();
        let buffer = stream.zeroed::<u8>(1).unwrap();
        drop(stream.zeroed::<u8>(1).unwrap());
        end(&rig.gpu);
        assert!(stream.zeroed::<u8>(1).unwrap_err().is_final());
        assert!(rig.checked.check().unwrap_err().is_final());
        drop((buffer, stream, rig.checked));
        rig.gpu.assert_no_faults();
        assert_eq!(rig.findings.try_iter().count(), 0);
    }
}
