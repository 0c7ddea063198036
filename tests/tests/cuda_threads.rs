//! The `cuda` crate leaves a thread's context and capture mode as it found them.

use vramkit_core::{Capture, Device, DevicePtr, RawStream, Stream};
use vramkit_cuda::{CudaDevice, DriverAllocator};
use vramkit_sim::CaptureMode;
use vramkit_tests::cuda::{self, Context};
use vramkit_tests::{on_driver, on_test_driver};

#[test]
fn every_call_leaves_the_current_context_alone() {
    on_driver(|_| {
        for context in [Context::NONE, Context::other(), Context::primary()] {
            context.make_current();
            let device = CudaDevice::new(0).unwrap();
            let allocator = DriverAllocator::new(device.clone());
            let own = Stream::new(allocator.clone()).unwrap();
            for raw in [RawStream(0), RawStream::LEGACY, RawStream::PER_THREAD, own.raw()] {
                // SAFETY: each of these streams outlives the loop.
                let stream = unsafe { Stream::from_raw(allocator.clone(), raw) }.unwrap();
                let buffer = stream.upload(&[1u32, 2]).unwrap();
                buffer.use_on(&own).unwrap();
                stream.wait_for(&own).unwrap();
                assert_eq!(buffer.to_vec().unwrap(), [1, 2]);
                assert_eq!(Context::current(), context);
            }
            device.synchronize().unwrap();
            assert!(device.allocate_plain(2 * device.info().total_bytes).is_err());
            drop((own, allocator, device));
            assert_eq!(Context::current(), context);
        }
    });
}

#[test]
fn streams_and_events_get_a_context_on_a_thread_that_has_none() {
    on_test_driver(|driver| {
        driver.always_need_a_context();
        let allocator = DriverAllocator::new(CudaDevice::new(0).unwrap());
        let [one, other] = [(); 2].map(|()| Stream::new(allocator.clone()).unwrap());
        assert_eq!(one.capture().unwrap(), Capture::None);
        other.wait_for(&one).unwrap();
        drop((one, other));
        assert_eq!((driver.objects(), Context::current()), (0, Context::NONE));
    });
}

#[test]
fn the_legacy_stream_is_the_devices_own_in_any_context() {
    on_driver(|_| {
        let device = CudaDevice::new(0).unwrap();
        Context::primary().make_current();
        let stream = cuda::create_blocking_stream();
        let other = Context::other();
        cuda::begin_capture(stream, CaptureMode::Global);
        for context in [Context::NONE, other, Context::primary()] {
            context.make_current();
            // SAFETY: the legacy stream is never destroyed.
            assert_eq!(unsafe { device.capture(RawStream::LEGACY) }.unwrap(), Capture::Blocked);
        }
        assert!(cuda::end_capture(stream).is_some());
    });
}

#[test]
fn the_capture_mode_is_put_back_after_success_and_failure() {
    on_driver(|_| {
        let device = CudaDevice::new(0).unwrap();
        Context::primary().make_current();
        for mode in [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed] {
            cuda::exchange_capture_mode(mode);
            // SAFETY: the allocation is new.
            unsafe { device.free_plain(device.allocate_plain(256).unwrap()) }.unwrap();
            assert!(device.allocate_plain(0).is_err());
            assert_eq!(cuda::exchange_capture_mode(mode), mode);
        }
    });
}

/// Without this, the tests that captures stay valid would prove nothing on the test driver.
#[test]
fn the_same_wait_without_relaxing_ruins_a_capture() {
    on_driver(|driver| {
        let device = CudaDevice::new(0).unwrap();
        let (captured, other) = (device.create_stream().unwrap(), device.create_stream().unwrap());
        cuda::begin_capture(captured, CaptureMode::Global);
        // SAFETY: the stream is alive.
        unsafe { device.synchronize_stream(other) }.unwrap();
        assert!(!cuda::try_synchronize(other));
        assert!(cuda::end_capture(captured).is_none());
        assert!(driver.is_none_or(|driver| driver.take_faults() == 1));
    });
}

#[test]
fn the_default_streams_need_a_context_outside_the_crate() {
    on_driver(|_| {
        let _device = CudaDevice::new(0).unwrap();
        assert!(!cuda::try_synchronize(RawStream::LEGACY));
        assert!(!cuda::try_synchronize(RawStream::PER_THREAD));
    });
}

#[test]
fn a_peer_uses_pages_once_it_is_granted_access() {
    on_test_driver(|driver| {
        let [owner, peer] = [0, 1].map(|ordinal| CudaDevice::new(ordinal).unwrap());
        let (bytes, stream) = (2 << 20, peer.create_stream().unwrap());
        let (at, page) = (owner.reserve(bytes).unwrap(), owner.create_page(bytes).unwrap());
        // SAFETY: the handles are alive, and the test driver checks each range.
        unsafe {
            owner.map(at, bytes, page).unwrap();
            owner.grant_access(at, bytes, 0).unwrap();
            driver.claim(stream, at, 64);
            assert_eq!(driver.take_faults(), 1);
            owner.grant_access(at, bytes, 1).unwrap();
            driver.touch(stream, at);
            peer.fill(RawStream::LEGACY, DevicePtr(at.0 + 64), 64, 1).unwrap();
        }
        driver.release(at);
    });
}
