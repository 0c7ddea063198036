//! `Stream` and `Buffer`, over the direct allocator on a device whose work lags.

use std::sync::Arc;

use vramkit_core::{Device, DeviceErrorKind, DevicePtr, Direct, Error, Pinned, RawStream, Stream};
use vramkit_sim::{Call, CaptureMode, FRESH_BYTE, Lag, Objects, SimDevice};

type SimStream = Stream<Direct<SimDevice>>;

fn lagging() -> (SimDevice, SimStream) {
    let device = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
    (device.clone(), Stream::new(Direct::new(device)).unwrap())
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    assert!(matches!(&result, Err(Error::Invalid(why)) if why.contains(words)), "{result:?}");
}

#[track_caller]
fn assert_clean(device: &SimDevice) {
    device.assert_no_faults();
    assert_eq!(device.counters().objects, Objects::default());
}

#[test]
fn buffers_hold_what_they_were_made_with() {
    let (device, stream) = lagging();
    assert_eq!(stream.upload(&[1.5f32, -2.0]).unwrap().to_vec().unwrap(), [1.5, -2.0]);
    assert_eq!(stream.zeroed::<u64>(3).unwrap().to_vec().unwrap(), [0; 3]);
    assert_eq!(stream.unspecified::<u8>(2).unwrap().to_vec().unwrap(), [FRESH_BYTE; 2]);
    drop(stream);
    assert_clean(&device);
}

#[test]
fn a_fill_does_not_make_the_host_wait_but_a_copy_sees_it() {
    let (device, stream) = lagging();
    let mut buffer = stream.zeroed::<u16>(2).unwrap();
    buffer.fill_bytes(1).unwrap();
    assert_eq!((buffer.len(), buffer.bytes(), device.counters().host_waits), (2, 4, 0));
    assert_eq!(buffer.to_vec().unwrap(), [0x0101; 2]);
}

#[test]
fn an_empty_buffer_takes_no_memory() {
    let (device, stream) = lagging();
    let empty = stream.upload::<u32>(&[]).unwrap();
    assert!(empty.is_empty() && empty.to_vec().unwrap().is_empty());
    assert_eq!(empty.ptr(), DevicePtr::NULL);
    assert_eq!(stream.zeroed::<()>(5).unwrap().to_vec().unwrap().len(), 5);
    assert_eq!(device.counters().peak_held_bytes, 0);
}

#[test]
fn wrong_lengths_are_errors() {
    let (_, stream) = lagging();
    let mut buffer = stream.upload(&[1u8, 2]).unwrap();
    assert_invalid(buffer.copy_from_slice(&[0; 3]), "the slice has 3 elements, the buffer 2");
    assert_invalid(buffer.copy_to_slice(&mut [0]), "the slice has 1 elements");
    assert_invalid(stream.unspecified::<u64>(usize::MAX), "more than any address space");
    assert_eq!(buffer.to_vec().unwrap(), [1, 2]);
}

#[test]
fn a_buffer_outlives_its_handles_and_crosses_threads() {
    let (device, stream) = lagging();
    let buffer = stream.upload(&[7u8]).unwrap();
    drop(stream);
    assert_eq!(device.counters().objects.streams, 1);
    assert_eq!(std::thread::spawn(move || buffer.to_vec().unwrap()).join().unwrap(), [7]);
    assert_clean(&device);
}

#[test]
fn a_declared_user_follows_the_buffers_stream() {
    let (device, stream) = lagging();
    let user = Stream::new(stream.allocator().clone()).unwrap();
    let (source, copy) = (stream.zeroed::<u8>(4).unwrap(), user.unspecified::<u8>(4).unwrap());
    let from = source.use_on(&user).unwrap();
    // SAFETY: both buffers are 4 bytes long, and the use of the source was declared.
    unsafe { device.copy(user.raw(), from, copy.ptr(), 4) }.unwrap();
    assert_eq!(copy.to_vec().unwrap(), [0; 4]);
    drop((source, copy, user, stream));
    assert_clean(&device);
}

#[test]
fn streams_of_other_allocators_and_devices_are_refused() {
    let ((device, stream), (_, foreign)) = (lagging(), lagging());
    let sibling = Stream::new(Direct::new(device)).unwrap();
    assert_invalid(stream.zeroed::<u8>(1).unwrap().use_on(&sibling), "another allocator");
    assert_invalid(stream.wait_for(&foreign), "different devices");
    stream.wait_for(&sibling).unwrap();
}

#[test]
fn only_a_stream_that_was_made_is_destroyed() {
    let (device, stream) = lagging();
    // SAFETY: `stream` outlives the adopted handle.
    drop(unsafe { Stream::from_raw(stream.allocator().clone(), stream.raw()) }.unwrap());
    assert_eq!(Stream::legacy(stream.allocator().clone()).unwrap().raw(), RawStream::LEGACY);
    assert_eq!(device.counters().calls(Call::DestroyStream), 0);
    drop(stream);
    assert_clean(&device);
}

#[test]
fn the_host_never_waits_for_a_capturing_stream() {
    let (device, stream) = lagging();
    let buffer = stream.zeroed::<u8>(1).unwrap();
    device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    assert_invalid(stream.synchronize(), "during a graph capture");
    assert_invalid(buffer.to_vec(), "during a graph capture");
    assert_invalid(stream.zeroed::<u8>(1), "cannot serve a graph capture");
    assert!(device.end_capture(stream.raw()).is_ok());
}

#[test]
fn a_failed_wait_falls_back_on_a_wider_one() {
    let (device, stream) = lagging();
    let buffer = stream.upload(&[3u8]).unwrap();
    device.fail_nth(Call::SynchronizeStream, 1);
    assert_eq!(buffer.to_vec().unwrap(), [3]);
    assert_eq!(device.counters().calls(Call::Synchronize), 1);
}

#[test]
fn a_failed_call_leaks_nothing() {
    use Call::{AllocatePlain, CreateEvent, CreateStream, Download, Fill, Record, Upload, Wait};
    for call in [CreateStream, AllocatePlain, Upload, Fill, CreateEvent, Record, Wait, Download] {
        let (device, stream) = lagging();
        device.fail_nth(call, 1);
        let job = move || {
            let mut buffer = stream.upload(&[1u8])?;
            buffer.fill_bytes(2)?;
            buffer.use_on(&Stream::new(stream.allocator().clone())?)?;
            buffer.to_vec()
        };
        assert!(job().is_err(), "{call:?}");
        drop(job);
        assert_clean(&device);
    }
}

#[test]
fn after_a_fork_or_the_shutdown_calls_fail_and_drops_are_harmless() {
    let endings: [(fn(&SimDevice), _); 2] = [
        (SimDevice::pretend_fork, DeviceErrorKind::Forked),
        (SimDevice::shut_down, DeviceErrorKind::ShutDown),
    ];
    for (end, kind) in endings {
        let (device, stream) = lagging();
        let mut buffer = stream.zeroed::<u8>(1).unwrap();
        end(&device);
        for result in [
            Stream::new(stream.allocator().clone()).map(drop),
            stream.zeroed::<u8>(1).map(drop),
            stream.wait_for(&stream),
            buffer.fill_bytes(0),
            buffer.to_vec().map(drop),
        ] {
            assert!(matches!(result, Err(Error::Device(error)) if error.kind() == kind));
        }
        drop((stream, buffer));
        device.assert_no_faults();
    }
}

#[test]
fn a_drop_outlasts_a_few_failures_of_the_driver() {
    let (device, stream) = lagging();
    let buffer = stream.zeroed::<u8>(1).unwrap();
    device.fail_nth(Call::Capture, 1);
    device.fail_nth(Call::FreePlain, 1);
    drop((buffer, stream));
    assert_eq!(device.counters().injected_failures, 2);
    assert_clean(&device);
}

#[test]
fn a_drop_gives_up_on_a_driver_that_keeps_failing() {
    let (device, stream) = lagging();
    let buffer = stream.zeroed::<u8>(1).unwrap();
    device.fail_randomly(&[Call::FreePlain], 1, 0);
    drop(buffer);
    assert_eq!(device.counters().objects.plain_allocations, 1);
}

#[test]
fn a_copy_borrows_nothing_after_both_waits_have_failed() {
    let (device, stream) = lagging();
    let (buffer, mut values) = (stream.upload(&[3u8]).unwrap(), [0]);
    device.fail_nth(Call::SynchronizeStream, 1);
    device.fail_nth(Call::Synchronize, 1);
    assert!(buffer.copy_to_slice(&mut values).is_err());
    values[0] = 9;
    stream.synchronize().unwrap();
    assert_eq!(std::hint::black_box(values), [9]);
}

#[test]
fn a_capture_can_use_a_buffer_from_outside_it() {
    let (device, outside) = lagging();
    let stream = Stream::new(outside.allocator().clone()).unwrap();
    let (source, copy) = (outside.zeroed::<u8>(4).unwrap(), stream.unspecified::<u8>(4).unwrap());
    device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    // SAFETY: both buffers are 4 bytes long, and the use of the source was declared.
    unsafe { device.copy(stream.raw(), source.use_on(&stream).unwrap(), copy.ptr(), 4) }.unwrap();
    let graph = device.end_capture(stream.raw()).unwrap();
    drop(source);
    graph.launch(stream.raw()).unwrap();
    assert_eq!(copy.to_vec().unwrap(), [0; 4]);
    device.assert_no_faults();
}

#[test]
fn a_use_that_forks_a_stream_into_a_capture_lasts_as_long_as_the_graph() {
    let (device, stream) = lagging();
    let forked = Stream::new(stream.allocator().clone()).unwrap();
    let buffer = stream.zeroed::<u8>(4).unwrap();
    device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    buffer.use_on(&forked).unwrap();
    stream.wait_for(&forked).unwrap();
    let _graph = device.end_capture(stream.raw()).unwrap();
    drop(buffer);
    assert_eq!(stream.allocator().usage().kept_for_graphs, 4);
}

#[test]
fn a_wait_that_would_ruin_a_capture_is_refused() {
    let (device, first) = lagging();
    let second = Stream::new(first.allocator().clone()).unwrap();
    let legacy = Stream::legacy(first.allocator().clone()).unwrap();
    for stream in [&first, &second] {
        device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    }
    assert_invalid(first.wait_for(&second), "during a graph capture");
    assert_invalid(legacy.wait_for(&second), "during a graph capture");
    assert!([first, second].iter().all(|stream| device.end_capture(stream.raw()).is_ok()));
}

#[test]
fn a_graph_that_captured_a_fill_keeps_the_buffer() {
    let (device, stream) = lagging();
    let mut buffer = stream.zeroed::<u8>(4).unwrap();
    device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    buffer.fill_bytes(1).unwrap();
    let graph = device.end_capture(stream.raw()).unwrap();
    drop(buffer);
    assert_eq!(stream.allocator().usage().kept_for_graphs, 4);
    graph.launch(stream.raw()).unwrap();
    stream.synchronize().unwrap();
    device.assert_no_faults();
}

#[test]
fn a_pinned_handle_outlasts_a_capture_unless_the_stream_is_the_callers() {
    let (device, own) = lagging();
    // SAFETY: `own` is dropped last.
    let adopted = unsafe { Stream::from_raw(own.allocator().clone(), own.raw()) }.unwrap();
    for (stream, lingers) in [(&own, true), (&adopted, false)] {
        let allocator = Arc::new(Direct::new(Pinned::new(device.clone())));
        let pinned = stream.pinned(allocator.clone()).unwrap();
        device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
        drop(pinned);
        assert_eq!(Arc::strong_count(&allocator) > 1, lingers);
        drop(device.end_capture(stream.raw()).unwrap());
        while Arc::strong_count(&allocator) > 1 {
            std::thread::yield_now();
        }
    }
    drop(adopted);
}
