use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::thread;
use std::time::Duration;

use vramkit_core::{Capture, DeviceResult, RawStream};
use vramkit_sim::CaptureMode;

use crate::rig::{Rig, Ruined};

/// A real driver gives notice on a thread of its own. This only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

/// # Safety
///
/// The stream is alive.
unsafe fn watch_graph(device: &impl Rig, stream: RawStream) -> DeviceResult<Receiver<()>> {
    let (sender, receiver) = channel();
    // SAFETY: the caller's promise is passed on, and the notice only sends.
    unsafe { device.on_graph_death(stream, Box::new(move || sender.send(()).unwrap_or(()))) }?;
    Ok(receiver)
}

pub fn forked_streams_share_an_id_that_is_never_reused(device: &impl Rig) {
    let forked = device.create_stream().unwrap();
    // SAFETY: the streams are alive until they are destroyed, and the range is the block.
    device.with_block(64, |stream, block| unsafe {
        let [first, second] = [(); 2].map(|()| {
            device.begin(stream, CaptureMode::Global);
            let state = device.capture(stream).unwrap();
            assert!(matches!(state, Capture::Active(_)));
            assert_eq!(device.capture(forked).unwrap(), Capture::None);
            device.order(stream, forked);
            assert_eq!(device.capture(forked).unwrap(), state);
            device.fill(forked, block, 64, 1).unwrap();
            device.order(forked, stream);
            assert!(device.end(stream).is_some());
            assert_eq!(device.capture(stream).unwrap(), Capture::None);
            assert_eq!(device.capture(forked).unwrap(), Capture::None);
            state
        });
        assert_ne!(first, second);
        device.destroy_stream(forked).unwrap();
    });
}

pub fn captured_work_runs_at_each_launch_and_not_before(device: &impl Rig) {
    // SAFETY: the stream is alive, and the range is the block.
    device.with_block(64, |stream, block| unsafe {
        device.fill(stream, block, 64, 1).unwrap();
        device.begin(stream, CaptureMode::Global);
        device.fill(stream, block, 64, 2).unwrap();
        let launch = device.end(stream).unwrap();
        for _ in 0..2 {
            assert_eq!(device.read(stream, block, 64), [1; 64]);
            launch(stream);
            assert_eq!(device.read(stream, block, 64), [2; 64]);
            device.fill(stream, block, 64, 1).unwrap();
        }
    });
}

fn make_every_harmless_call(device: &impl Rig) {
    let (granule, event) = (device.granule(), device.create_event().unwrap());
    let (at, page) = (device.reserve(granule).unwrap(), device.create_page(granule).unwrap());
    device.available_bytes().unwrap();
    device.pinnable_bytes().unwrap();
    let pinned = device.allocate_pinned(64).unwrap();
    // SAFETY: each handle is alive until it is given back, which follows a wait for its work.
    device.with_block(64, |stream, block| unsafe {
        device.map_granule(at, page);
        device.fill(stream, at, 64, 1).unwrap();
        device.copy(stream, at, block, 64).unwrap();
        device.download(stream, block, pinned.as_ptr(), 64).unwrap();
        device.record(event, stream).unwrap();
        device.wait(RawStream::LEGACY, event).unwrap();
        device.has_ended(event).unwrap();
        device.synchronize_event(event).unwrap();
        device.synchronize_stream(stream).unwrap();
        let pageable = [2; 64];
        device.upload(stream, pageable.as_ptr(), block, 64).unwrap();
        assert_eq!(device.read(stream, block, 64), pageable);
        device.outlast_work().unwrap();
        device.destroy_event(event).unwrap();
        device.free_pinned(pinned).unwrap();
        device.unmap(at, granule).unwrap();
        device.release_page(page).unwrap();
        device.unreserve(at, granule).unwrap();
    });
}

pub fn no_call_on_other_streams_ruins_a_capture(device: &impl Rig) {
    // SAFETY: the stream is alive, and the range is the block.
    device.with_block(64, |stream, block| unsafe {
        for mode in [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed] {
            device.begin(stream, mode);
            device.fill(stream, block, 64, 1).unwrap();
            make_every_harmless_call(device);
            thread::scope(|scope| drop(scope.spawn(|| make_every_harmless_call(device))));
            assert!(device.end(stream).is_some(), "{mode:?}");
        }
    });
}

pub fn a_ruined_capture_is_blocked_and_then_dies(device: &impl Rig) -> Ruined {
    let (stream, event) = (device.create_stream().unwrap(), device.create_event().unwrap());
    // SAFETY: the handles are alive until they are destroyed.
    unsafe {
        let mistakes: [&dyn Fn() -> DeviceResult<()>; 3] =
            [&|| device.synchronize_stream(stream), &|| device.synchronize(), &|| {
                device.record(event, stream).and_then(|()| device.has_ended(event)).map(drop)
            }];
        for mistake in mistakes {
            device.begin(stream, CaptureMode::Relaxed);
            let death = watch_graph(device, stream).unwrap();
            assert!(mistake().is_err());
            assert_eq!(device.capture(stream).unwrap(), Capture::Blocked);
            assert!(device.end(stream).is_none());
            death.recv_timeout(PATIENCE).unwrap();
            assert_eq!(device.capture(stream).unwrap(), Capture::None);
        }
        device.destroy_event(event).unwrap();
        device.destroy_stream(stream).unwrap();
        Ruined(mistakes.len() as u64)
    }
}

pub fn a_blocking_capture_blocks_the_legacy_stream(device: &impl Rig) -> Ruined {
    let (stream, event) = (device.blocking_stream(), device.create_event().unwrap());
    // SAFETY: the handles are alive until they are destroyed.
    unsafe {
        device.begin(stream, CaptureMode::Global);
        assert_eq!(device.capture(RawStream::LEGACY).unwrap(), Capture::Blocked);
        assert!(matches!(device.capture(stream).unwrap(), Capture::Active(_)));
        assert!(device.record(event, RawStream::LEGACY).is_err());
        assert!(device.end(stream).is_none());
        assert_eq!(device.capture(RawStream::LEGACY).unwrap(), Capture::None);
        device.destroy_event(event).unwrap();
        device.destroy_stream(stream).unwrap();
    }
    Ruined(1)
}

pub fn no_work_runs_after_a_refused_device_wide_wait(device: &impl Rig) -> Ruined {
    let (captured, pinned) = (device.create_stream().unwrap(), device.allocate_pinned(1).unwrap());
    // SAFETY: the handles are alive until they are given back, and the byte is read after its copy.
    device.with_block(1, |stream, block| unsafe {
        device.fill(stream, block, 1, 7).unwrap();
        device.download(stream, block, pinned.as_ptr(), 1).unwrap();
        device.begin(captured, CaptureMode::Global);
        assert!(device.synchronize().is_err());
        assert_eq!(pinned.read(), 7);
        assert!(device.end(captured).is_none());
        device.free_pinned(pinned).unwrap();
        device.destroy_stream(captured).unwrap();
    });
    Ruined(1)
}

pub fn a_graph_dies_after_its_last_launch(device: &impl Rig) {
    // SAFETY: the stream is alive, and the range is the block.
    device.with_block(64, |stream, block| unsafe {
        device.begin(stream, CaptureMode::Global);
        device.fill(stream, block, 64, 1).unwrap();
        let death = watch_graph(device, stream).unwrap();
        let launch = device.end(stream).unwrap();
        launch(stream);
        device.synchronize_stream(stream).unwrap();
        assert_eq!(death.try_recv(), Err(TryRecvError::Empty));
        launch(stream);
        drop(launch);
        device.synchronize_stream(stream).unwrap();
        death.recv_timeout(PATIENCE).unwrap();
    });
}

pub fn there_is_no_graph_to_watch_outside_a_capture(device: &impl Rig) {
    // SAFETY: the stream is alive.
    device.with_block(64, |stream, _| assert!(unsafe { watch_graph(device, stream) }.is_err()));
}
