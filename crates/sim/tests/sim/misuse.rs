use vramkit_core::{Device, DevicePtr, DeviceResult, RawStream};
use vramkit_sim::{Fault, Handle, SimDevice};

use crate::gpu::{Gpu, PAGE, past};

#[test]
fn a_destroyed_stream_is_a_fault_in_every_call() {
    let gpu = Gpu::lagging();
    let ([gone], at, event) = (gpu.streams(), gpu.mapped_page(), gpu.create_event().unwrap());
    gpu.destroy_stream(gone).unwrap();
    let results = [
        gpu.capture(gone).map(drop),
        gpu.record(event, gone),
        gpu.wait(gone, event),
        gpu.fill(gone, at, 1, 0),
        gpu.synchronize_stream(gone),
        gpu.destroy_stream(gone),
    ];
    gpu.visit(gone, at);
    assert!(results.iter().all(Result::is_err));
    assert_eq!(gpu.faults(), vec![Fault::DestroyedStream(gone); results.len() + 1]);
}

#[test]
fn nothing_can_be_given_back_twice() {
    let gpu = Gpu::lagging();
    let (page, event) = (gpu.page(), gpu.create_event().unwrap());
    let (reserved, plain) = (gpu.reserve(PAGE).unwrap(), gpu.allocate_plain(1).unwrap());
    let cases: [(Handle, &dyn Fn() -> DeviceResult<()>); 4] = [
        (Handle::Page(page), &|| gpu.release_page(page)),
        (Handle::Event(event), &|| gpu.destroy_event(event)),
        (Handle::Reservation(reserved), &|| gpu.unreserve(reserved, PAGE)),
        (Handle::Plain(plain), &|| gpu.free_plain(plain)),
    ];
    for (handle, give_back) in cases {
        give_back().unwrap();
        assert!(give_back().is_err());
        gpu.expect(Fault::UnknownHandle(handle));
    }
}

#[test]
fn a_block_must_be_claimed_unless_it_is_empty() {
    let gpu = Gpu::lagging();
    let (stream, at) = (RawStream::LEGACY, gpu.mapped_page());
    gpu.claim(stream, DevicePtr::NULL, 0);
    gpu.touch(stream, DevicePtr::NULL);
    gpu.release(DevicePtr::NULL);
    gpu.visit(stream, at);
    gpu.assert_no_faults();
    gpu.touch(stream, at);
    gpu.release(at);
    assert_eq!(gpu.faults(), vec![Fault::UnknownHandle(Handle::Block(at)); 2]);
}

#[test]
fn handles_belong_to_one_device() {
    let devices = SimDevice::builder().build_several(2);
    let [own, other] = [0, 1].map(|ordinal| Gpu(devices[ordinal].clone()));
    let ([stream], page) = (own.streams(), own.page());
    for stream in [stream, RawStream(usize::MAX)] {
        assert!(other.capture(stream).is_err());
        own.expect(Fault::UnknownHandle(Handle::Stream(stream)));
    }
    assert!(other.release_page(page).is_err());
    own.expect(Fault::UnknownHandle(Handle::Page(page)));
}

#[test]
fn bad_arguments_are_faults_and_change_nothing() {
    let gpu = Gpu::lagging();
    let (at, large) = (gpu.reserve(4 * PAGE).unwrap(), gpu.create_page(2 * PAGE).unwrap());
    let (free, plain) = (past(at, 2 * PAGE), gpu.allocate_plain(PAGE).unwrap());
    gpu.map(at, 2 * PAGE, large).unwrap();
    let before = gpu.counters();
    let results = [
        gpu.create_page(PAGE + 1).map(drop),
        gpu.reserve(0).map(drop),
        gpu.map(free, PAGE, large),
        gpu.map(past(free, 256), 2 * PAGE, large),
        gpu.map(past(free, PAGE), 2 * PAGE, large),
        gpu.map(past(at, PAGE), 2 * PAGE, large),
        gpu.grant_access(at, PAGE, 0),
        gpu.unmap(past(at, PAGE), PAGE),
        gpu.unmap(at, 4 * PAGE),
        gpu.unmap(plain, PAGE),
        gpu.copy(RawStream::LEGACY, plain, past(plain, 8), 9),
    ];
    assert!(results.iter().all(Result::is_err));
    assert_eq!(gpu.faults().len(), results.len());
    assert!(gpu.faults().iter().all(|fault| matches!(fault, Fault::InvalidArgument(_))));
    let after = gpu.counters();
    assert_eq!((after.objects, after.held_bytes), (before.objects, before.held_bytes));
}

#[test]
fn all_faults_are_counted_but_only_the_first_are_kept() {
    let gpu = Gpu::lagging();
    (1..=1000).for_each(|at| gpu.release(DevicePtr(at)));
    assert_eq!((gpu.fault_count(), gpu.faults().len()), (1000, 100));
    assert_eq!(gpu.faults()[0], Fault::UnknownHandle(Handle::Block(DevicePtr(1))));
}

#[test]
#[should_panic(expected = "Block(0x10) is gone")]
fn the_assertion_shows_the_fault() {
    let gpu = Gpu::lagging();
    gpu.release(DevicePtr(16));
    gpu.assert_no_faults();
}
