use std::thread;

use vramkit_core::{Capture, DevicePtr, DeviceResult, RawStream};

use crate::rig::Rig;

/// Enough for a real fill to be still running at the next call.
const BYTES: u64 = 256 << 20;

fn tail(block: DevicePtr) -> DevicePtr {
    DevicePtr(block.0 + BYTES - 4)
}

pub fn a_new_event_has_ended(device: &impl Rig) {
    let event = device.create_event().unwrap();
    // SAFETY: the event is new, and destroyed once.
    unsafe {
        assert!(device.has_ended(event).unwrap());
        device.synchronize_event(event).unwrap();
        device.destroy_event(event).unwrap();
    }
}

pub fn an_event_has_ended_after_a_wait_for_it(device: &impl Rig) {
    let event = device.create_event().unwrap();
    // SAFETY: the handles are alive until they are destroyed, and the ranges lie in the block.
    device.with_block(BYTES, |stream, block| unsafe {
        for value in [1, 2] {
            device.fill(stream, block, BYTES, value).unwrap();
            device.record(event, stream).unwrap();
            device.synchronize_event(event).unwrap();
            assert!(device.has_ended(event).unwrap());
            assert_eq!(device.read(RawStream::LEGACY, tail(block), 4), [value; 4]);
        }
        device.destroy_event(event).unwrap();
    });
}

pub fn a_wait_orders_two_streams(device: &impl Rig) {
    let (reader, event) = (device.create_stream().unwrap(), device.create_event().unwrap());
    // SAFETY: the handles are alive until they are destroyed, and the ranges lie in the block.
    device.with_block(BYTES, |writer, block| unsafe {
        device.fill(writer, block, BYTES, 3).unwrap();
        device.record(event, writer).unwrap();
        device.wait(reader, event).unwrap();
        assert_eq!(device.read(reader, tail(block), 4), [3; 4]);
        assert!(device.has_ended(event).unwrap());
        device.destroy_event(event).unwrap();
        device.destroy_stream(reader).unwrap();
    });
}

pub fn a_wait_outlives_its_event(device: &impl Rig) {
    // SAFETY: the streams are alive, and the ranges lie in the block.
    device.with_block(BYTES, |stream, block| unsafe {
        device.fill(stream, block, BYTES, 4).unwrap();
        device.order(stream, RawStream::LEGACY);
        assert_eq!(device.read(RawStream::LEGACY, tail(block), 4), [4; 4]);
    });
}

pub fn work_and_events_outlive_their_stream(device: &impl Rig) {
    let (gone, event) = (device.create_stream().unwrap(), device.create_event().unwrap());
    // SAFETY: the handles are alive until they are destroyed, and the ranges lie in the block.
    device.with_block(BYTES, |reader, block| unsafe {
        device.fill(gone, block, BYTES, 5).unwrap();
        device.record(event, gone).unwrap();
        device.destroy_stream(gone).unwrap();
        device.wait(reader, event).unwrap();
        assert_eq!(device.read(reader, tail(block), 4), [5; 4]);
        device.destroy_event(event).unwrap();
    });
}

pub fn the_legacy_stream_and_blocking_streams_follow_each_other(device: &impl Rig) {
    let blocking = device.blocking_stream();
    // SAFETY: the streams are alive until they are destroyed, and the ranges lie in the block.
    device.with_block(BYTES, |_, block| unsafe {
        for (value, other) in [(10, blocking), (20, RawStream::PER_THREAD)] {
            device.fill(other, block, BYTES, value).unwrap();
            assert_eq!(device.read(RawStream(0), tail(block), 4), [value; 4]);
            device.fill(RawStream::LEGACY, block, BYTES, value + 1).unwrap();
            assert_eq!(device.read(other, tail(block), 4), [value + 1; 4]);
        }
        device.destroy_stream(blocking).unwrap();
    });
}

pub fn per_thread_work_outlives_its_thread(device: &impl Rig) {
    // SAFETY: the streams are alive, and the ranges lie in the block.
    device.with_block(BYTES, |reader, block| unsafe {
        let clone = device.clone();
        let fill = move || clone.fill(RawStream::PER_THREAD, block, BYTES, 6).unwrap();
        thread::spawn(fill).join().unwrap();
        device.order(RawStream::LEGACY, reader);
        assert_eq!(device.read(reader, tail(block), 4), [6; 4]);
    });
}

pub fn a_device_wide_wait_covers_every_stream(device: &impl Rig) {
    let event = device.create_event().unwrap();
    // SAFETY: the handles are alive until they are destroyed, and the range is the block.
    device.with_block(BYTES, |stream, block| unsafe {
        device.fill(stream, block, BYTES, 7).unwrap();
        device.record(event, stream).unwrap();
        device.synchronize().unwrap();
        assert!(device.has_ended(event).unwrap());
        device.destroy_event(event).unwrap();
    });
}

/// NVIDIA's reference says only that a free may wait. `Direct` and `outlast_work` need it to.
pub fn any_free_waits_for_work_that_never_used_its_memory(device: &impl Rig) {
    let event = device.create_event().unwrap();
    // SAFETY: the handles are alive until they are given back, and the range is the block.
    device.with_block(BYTES, |stream, block| unsafe {
        let check = |what: &str, free: &dyn Fn() -> DeviceResult<()>| {
            (0..100).for_each(|_| device.fill(stream, block, BYTES, 1).unwrap());
            device.record(event, stream).unwrap();
            free().unwrap();
            assert!(device.has_ended(event).unwrap(), "{what} did not wait");
        };
        for bytes in [64, device.granule()] {
            let plain = device.allocate_plain(bytes).unwrap();
            let pinned = device.allocate_pinned(bytes).unwrap();
            check(&format!("a plain free of {bytes} bytes"), &|| device.free_plain(plain));
            check(&format!("a pinned free of {bytes} bytes"), &|| device.free_pinned(pinned));
        }
        check("`outlast_work`", &|| device.outlast_work());
        device.destroy_event(event).unwrap();
    });
}

pub fn any_thread_may_make_any_call(device: &impl Rig) {
    let work = |value| {
        assert!(device.available_bytes().unwrap() > 0);
        // SAFETY: the streams are alive, and the range is the block.
        device.with_block(64, |own, block| unsafe {
            for stream in [own, RawStream::LEGACY, RawStream::PER_THREAD] {
                assert_eq!(device.capture(stream).unwrap(), Capture::None);
                device.fill(stream, block, 64, value).unwrap();
                assert_eq!(device.read(stream, block, 64), [value; 64]);
            }
        });
    };
    thread::scope(|scope| (0..4).for_each(|value| drop(scope.spawn(move || work(value)))));
}
