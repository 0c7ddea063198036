use std::cell::Cell;
use std::thread;

use vramkit_core::{Device, DevicePtr, RawStream};
use vramkit_sim::{Fault, Lag};

use crate::gpu::{Gpu, past};

#[test]
fn work_ends_as_the_lag_says() {
    let gpu = Gpu::lagging();
    let [stream, other] = gpu.streams();
    let launched = || {
        gpu.launch(stream);
        gpu.event_after(stream)
    };
    gpu.set_lag(Lag::Launches(2));
    let event = launched();
    for _ in 0..2 {
        assert!(!gpu.has_ended(event).unwrap());
        gpu.launch(other);
    }
    assert!(gpu.has_ended(event).unwrap());

    gpu.set_lag(Lag::UntilWaitedFor);
    let event = launched();
    (0..1000).for_each(|_| gpu.launch(other));
    gpu.synchronize_stream(other).unwrap();
    assert!(!gpu.has_ended(event).unwrap());
    gpu.finish_work();
    assert!(gpu.has_ended(event).unwrap());

    let event = launched();
    assert!(!gpu.has_ended(event).unwrap());
    gpu.set_lag(Lag::KeepsUp);
    assert!(gpu.has_ended(event).unwrap() && gpu.has_ended(launched()).unwrap());
}

#[test]
fn only_waits_for_unfinished_work_are_counted() {
    let gpu = Gpu::lagging();
    let [first, second] = gpu.streams();
    gpu.launch(first);
    for _ in 0..2 {
        gpu.order(first, second);
    }
    for _ in 0..2 {
        gpu.synchronize_stream(second).unwrap();
    }
    gpu.launch(first);
    gpu.finish_work();
    gpu.order(first, second);
    gpu.synchronize().unwrap();
    assert_eq!((gpu.counters().stream_waits, gpu.counters().host_waits), (1, 1));
}

#[test]
fn a_recycled_handle_does_not_follow_the_old_stream() {
    let gpu = Gpu::lagging();
    let ([old], at) = (gpu.streams(), gpu.mapped_page());
    gpu.visit(old, at);
    gpu.destroy_stream(old).unwrap();
    let [new] = gpu.streams();
    assert_eq!(new, old);
    gpu.synchronize_stream(new).unwrap();
    gpu.visit(new, at);
    gpu.expect(Fault::ReusedTooEarly { at });
}

#[test]
fn unknown_work_is_remembered_through_any_churn() {
    let gpu = Gpu::lagging();
    gpu.set_lag(Lag::KeepsUp);
    let ([old], at) = (gpu.streams(), gpu.mapped_page());
    gpu.visit(old, at);
    gpu.visit(old, past(at, 256));
    let event = gpu.event_after(old);
    gpu.destroy_stream(old).unwrap();
    for _ in 0..1000 {
        let [stream] = gpu.streams();
        gpu.launch(stream);
        gpu.destroy_stream(stream).unwrap();
    }
    let [new] = gpu.streams();
    gpu.visit(new, at);
    gpu.expect(Fault::ReusedTooEarly { at });
    gpu.wait(new, event).unwrap();
    gpu.visit(new, past(at, 256));
    gpu.assert_no_faults();
}

#[test]
fn only_blocking_streams_are_ordered_with_the_legacy_stream() {
    let gpu = Gpu::lagging();
    let ([apart], at) = (gpu.streams(), gpu.mapped_page());
    let (blocking, legacy) = (gpu.create_blocking_stream().unwrap(), RawStream::LEGACY);
    for stream in [blocking, legacy, RawStream::PER_THREAD, RawStream(0), blocking] {
        gpu.visit(stream, at);
    }
    gpu.assert_no_faults();
    for stream in [RawStream::PER_THREAD, apart, legacy] {
        gpu.visit(stream, at);
        gpu.expect(Fault::ReusedTooEarly { at });
    }
}

#[test]
fn each_thread_has_a_stream_of_its_own() {
    let gpu = Gpu::lagging();
    let (own, at) = (RawStream::PER_THREAD, gpu.mapped_page());
    gpu.visit(own, at);
    for index in 1..20 {
        thread::scope(|scope| drop(scope.spawn(|| gpu.visit(own, past(at, index * 256)))));
    }
    gpu.visit(own, at);
    gpu.assert_no_faults();

    gpu.visit(own, past(at, 256));
    gpu.expect(Fault::ReusedTooEarly { at: past(at, 256) });
    gpu.order(RawStream::LEGACY, own);
    gpu.visit(own, past(at, 512));
    gpu.assert_no_faults();
}

#[test]
fn a_threads_stream_works_in_its_destructors() {
    struct AtExit(Gpu, DevicePtr);

    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0.visit(RawStream::PER_THREAD, self.1);
        }
    }

    thread_local!(static AT_EXIT: Cell<Option<AtExit>> = const { Cell::new(None) });
    let gpu = Gpu::lagging();
    let (clone, at) = (gpu.clone(), gpu.mapped_page());
    let work = move || {
        AT_EXIT.set(Some(AtExit(clone.clone(), at)));
        clone.visit(RawStream::PER_THREAD, at);
    };
    thread::spawn(work).join().unwrap();
    gpu.assert_no_faults();
}
