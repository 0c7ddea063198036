use vramkit_core::{Device, DeviceErrorKind, DevicePtr, PinHost, RawStream};
use vramkit_sim::{Call, CaptureMode, FRESH_BYTE, Fault, Handle, Lag, SimDevice};

const STREAM: RawStream = RawStream::LEGACY;

/// A device whose work lags, with one pinned byte and one of its own.
fn with_two_bytes() -> (SimDevice, DevicePtr, DevicePtr) {
    let device = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
    let pinned = DevicePtr::of_pinned(device.allocate_pinned(1).unwrap().as_ptr());
    let own = device.allocate_plain(1).unwrap();
    (device, pinned, own)
}

#[test]
fn a_copy_lands_only_when_it_ends_and_the_host_must_know_that() {
    let (device, pinned, own) = with_two_bytes();
    // SAFETY: both bytes are allocated, and work runs only within the device's calls.
    unsafe {
        device.fill(STREAM, own, 1, 7).unwrap();
        device.download(STREAM, own, pinned.on_host(), 1).unwrap();
        assert_eq!(pinned.on_host().read(), FRESH_BYTE);
        device.finish_work();
        assert_eq!(pinned.on_host().read(), 7);
    }
    device.touch_on_host(pinned, 1);
    assert_eq!(device.take_faults(), [Fault::HostTooEarly { at: pinned }]);
    device.synchronize().unwrap();
    device.touch_on_host(pinned, 1);
    device.assert_no_faults();
    device.touch_on_host(own, 1);
    assert_eq!(device.faults(), [Fault::NotMapped { at: own, bytes: 1 }]);
}

#[test]
fn another_stream_must_follow_the_upload_before_it_reuses_the_source() {
    let (device, pinned, own) = with_two_bytes();
    // SAFETY: both bytes are allocated.
    unsafe { device.upload(STREAM, pinned.on_host(), own, 1) }.unwrap();
    device.claim(device.create_stream().unwrap(), pinned, 1);
    assert_eq!(device.faults(), [Fault::ReusedTooEarly { at: pinned }]);
}

#[test]
fn a_free_under_a_graph_or_another_devices_work_is_a_fault_and_does_no_harm() {
    let devices = SimDevice::builder().lag(Lag::UntilWaitedFor).build_several(2);
    let (owner, other) = (&devices[0], &devices[1]);
    let (pinned, stream) = (owner.allocate_pinned(1).unwrap(), other.create_stream().unwrap());
    let (at, own) = (DevicePtr::of_pinned(pinned.as_ptr()), other.allocate_plain(1).unwrap());
    // SAFETY: the simulation checks every address of pinned memory.
    unsafe {
        other.download(stream, own, pinned.as_ptr(), 1).unwrap();
        other.begin_capture(stream, CaptureMode::Global).unwrap();
        other.download(stream, own, pinned.as_ptr(), 1).unwrap();
        let graph = other.end_capture(stream).unwrap();
        owner.free_pinned(pinned).unwrap();
        graph.launch(stream).unwrap();
        assert!(owner.free_pinned(pinned).is_err());
    }
    other.finish_work();
    let twice = Fault::UnknownHandle(Handle::Pinned(at));
    assert_eq!(
        owner.faults(),
        [Fault::UnmappedTooEarly { at }, Fault::GraphMemoryLost { at }, twice]
    );
}

#[test]
fn all_devices_share_what_can_be_pinned_and_failures_change_nothing() {
    let devices = SimDevice::builder().pinnable_memory(1000).build_several(2);
    let pinned = devices[0].allocate_pinned(600).unwrap();
    devices[0].fail_nth(Call::AllocatePinned, 1);
    devices[0].fail_nth(Call::FreePinned, 1);
    for (device, bytes) in [(&devices[0], 1), (&devices[1], 401)] {
        assert_eq!(device.allocate_pinned(bytes).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);
    }
    // SAFETY: nothing uses the allocation.
    assert!(unsafe { devices[0].free_pinned(pinned) }.is_err());
    let counters = devices[0].counters();
    assert_eq!((counters.pinned_bytes, counters.objects.pinned_allocations), (600, 1));
    assert_eq!((counters.held_bytes, devices[1].pinnable_bytes().unwrap()), (0, 400));
}
