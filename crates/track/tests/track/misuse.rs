//! Foreign blocks, failures and forks.

use std::sync::mpsc;

use vramkit_core::{Allocator, Block, DevicePtr, Error, Label};
use vramkit_track::{Totals, Tracker};

use crate::rig::{Blocks, Scripted, logged, pooled, scripted, total_peak_live};

#[test]
fn a_block_that_is_not_live_here_is_refused_and_reaches_nothing() {
    let ((tracker, stream), (_, twin)) = (scripted(8), scripted(8));
    let (live, stale) = (stream.take(4).unwrap(), stream.take(8).unwrap());
    stream.give(stale).unwrap();
    tracker.inner().script().next = stale.ptr.0;
    assert_eq!(stream.take(8).unwrap().ptr, stale.ptr);
    let of_another_tracker = twin.take(4).unwrap();
    assert_eq!(of_another_tracker.ptr, live.ptr);

    let before = (tracker.totals(), tracker.log(), tracker.live_blocks());
    for block in [
        stale,
        of_another_tracker,
        Block { token: !live.ptr.0, ..live },
        Block { ptr: DevicePtr(live.ptr.0 + 1), ..live },
        Block { bytes: 5, ..live },
    ] {
        for outcome in [stream.give(block), stream.declare(block)] {
            assert!(matches!(outcome, Err(Error::UnknownBlock(ptr)) if ptr == block.ptr));
        }
    }
    assert_eq!((tracker.totals(), tracker.log(), tracker.live_blocks()), before);
    let script = tracker.inner().script();
    assert_eq!((script.freed.len(), script.used.len()), (1, 0));
}

#[test]
fn a_failed_free_changes_nothing_even_in_a_full_log() {
    let (tracker, stream) = scripted(1);
    let block = Label::scope("kept", || stream.take(4)).unwrap();
    let before = (tracker.totals(), tracker.log(), tracker.live_blocks(), tracker.labels());
    tracker.inner().fail_next_call();
    assert!(stream.give(block).is_err());
    assert_eq!((tracker.totals(), tracker.log(), tracker.live_blocks(), tracker.labels()), before);
    stream.give(block).unwrap();
    assert_eq!(tracker.totals().live, 0);
}

#[test]
fn a_block_survives_an_allocation_in_the_middle_of_its_failed_free() {
    let (tracker, stream) = scripted(8);
    let (block, other) = (stream.take(4).unwrap(), stream.clone());
    tracker.inner().in_next_call(move || other.take(8).and(Err(Error::invalid("scripted"))));
    assert!(stream.give(block).is_err());
    assert_eq!(total_peak_live(tracker.totals()), [12, 12, 12]);
    stream.give(block).unwrap();
    assert_eq!(logged(&tracker), [4, 8, -4]);
    assert_eq!(tracker.live_blocks()[0].id, 2);
}

#[test]
fn a_pressure_callback_may_read_the_tracker_and_free_through_it() {
    let tracker = pooled();
    let stream = tracker.stream().unwrap();
    let (cached, own) = (stream.take(48 << 20).unwrap(), stream.clone());
    let evict = move |_: &_| own.allocator().totals().live > 0 && own.give(cached).is_ok();
    let _hook = tracker.inner().on_pressure(evict).unwrap();
    stream.take(32 << 20).unwrap();
    assert_eq!(total_peak_live(tracker.totals()), [80 << 20, 48 << 20, 32 << 20]);
}

#[test]
fn a_block_that_is_dropped_after_the_driver_s_end_is_no_leak() {
    let tracker = Tracker::new(vramkit_core::Direct::new(vramkit_sim::SimDevice::default()));
    let buffer = tracker.stream().unwrap().unspecified::<u8>(1).unwrap();
    tracker.device().shut_down();
    drop(buffer);
    assert!(tracker.live_blocks().is_empty());
}

#[test]
fn after_a_fork_calls_fail_and_no_leak_is_reported() {
    let (send, reports) = mpsc::channel();
    let report = move |leaks| send.send(leaks).unwrap();
    let tracker = Tracker::builder(Scripted::new(1)).on_leaks(report).build();
    let stream = tracker.stream().unwrap();
    let block = stream.take(4).unwrap();
    tracker.device().pretend_fork();
    let record = tracker.record(Vec::new()).map(drop);
    for outcome in [stream.take(4).map(drop), stream.declare(block), stream.give(block), record] {
        assert!(outcome.unwrap_err().to_string().contains("fork"));
    }
    assert_eq!((tracker.totals(), tracker.live_blocks().len()), (Totals::default(), 0));
    drop((tracker, stream));
    assert!(reports.try_recv().is_err());
}

#[cfg(unix)]
#[test]
fn the_child_of_a_real_fork_waits_for_no_lock_that_another_thread_held() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    unsafe extern "C" {
        safe fn alarm(seconds: u32) -> u32;
        safe fn _exit(status: i32) -> !;
        fn fork() -> i32;
        fn waitpid(child: i32, status: &mut i32, options: i32) -> i32;
    }

    let ((tracker, stream), done) = (scripted(8), AtomicBool::new(false));
    let child_succeeds = || {
        let recording = tracker.record(std::io::sink()).unwrap();
        let buffer = stream.unspecified::<u8>(4).unwrap();
        // SAFETY: the C library's heap survives a fork, and the child runs no exit handlers.
        let (child, mut status) = (unsafe { fork() }, -1);
        if child == 0 {
            alarm(60);
            tracker.device().pretend_fork();
            recording.step();
            let refused = stream.take(4).is_err() && recording.flush().is_err();
            let blank = tracker.labels().is_empty() && tracker.log().records.is_empty();
            drop((buffer, recording));
            _exit(i32::from(!(refused && blank)));
        }
        // SAFETY: it writes only the status.
        child > 0 && unsafe { waitpid(child, &mut status, 0) } == child && status == 0
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                drop((tracker.labels(), tracker.log(), tracker.live_blocks()));
            }
        });
        let outcome = scope.spawn(|| (0..20).all(|_| child_succeeds())).join();
        done.store(true, Relaxed);
        assert!(outcome.unwrap());
    });
}
