//! The `cuda` crate with a driver that is missing, old, odd or gone.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use vramkit_core::{Device, DeviceError, DeviceErrorKind, RawStream, Stream};
use vramkit_cuda::{CudaDevice, DriverAllocator};
use vramkit_sim::{Call, CaptureMode};
use vramkit_tests::{
    TestDriver, built_library, cuda, holds_in_forked_child, on_driver, on_test_driver, uses_gpu,
    with_libcuda, with_libraries,
};

#[track_caller]
fn assert_error(error: DeviceError, kind: DeviceErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn no_driver_is_an_error_that_says_so() {
    // The loader stops at a file that it cannot load, so this hides a real driver too.
    with_libcuda(Path::new("/dev/null"), || {
        for _ in 0..2 {
            let error = CudaDevice::new(0).unwrap_err();
            assert_error(error, DeviceErrorKind::NoDriver, "no CUDA driver was found");
        }
    });
}

fn the_c_library() -> PathBuf {
    // SAFETY: `Dl_info` is plain data, and a successful call gives a string that stays valid.
    unsafe {
        let mut info = std::mem::zeroed();
        assert_ne!(libc::dladdr(libc::gnu_get_libc_version as *const _, &mut info), 0);
        CStr::from_ptr(info.dli_fname).to_str().unwrap().into()
    }
}

#[test]
fn a_missing_symbol_is_named() {
    with_libcuda(&the_c_library(), || {
        assert_error(CudaDevice::new(0).unwrap_err(), DeviceErrorKind::NoDriver, "lacks cuInit");
    });
}

#[test]
fn a_stub_for_the_linker_does_not_hide_the_driver() {
    if uses_gpu() {
        return eprintln!("skipped: it needs the test driver");
    }
    let (stub, driver) = (the_c_library(), built_library("vramkit_test_libcuda"));
    with_libraries(&[("libcuda.so", &stub), ("libcuda.so.1", &driver)], || {
        CudaDevice::new(0).unwrap();
    });
}

#[test]
fn a_stub_in_the_drivers_place_is_named() {
    on_test_driver(|driver| {
        driver.fail_next_with(34);
        assert_error(CudaDevice::new(0).unwrap_err(), DeviceErrorKind::NoDriver, "toolkit's stub");
    });
}

#[test]
fn an_old_driver_is_refused_with_both_versions() {
    on_test_driver(|driver| {
        driver.set_version(11_080);
        let words = "it supports CUDA 11.8; install one for CUDA 12.0";
        assert_error(CudaDevice::new(0).unwrap_err(), DeviceErrorKind::NoDriver, words);
    });
}

#[test]
fn a_missing_device_is_named() {
    on_driver(|_| {
        for ordinal in [999, u32::MAX] {
            let error = CudaDevice::new(ordinal).unwrap_err();
            assert_error(error, DeviceErrorKind::NoDevice, &format!("device {ordinal}"));
        }
    });
}

#[test]
fn a_code_from_a_newer_driver_is_an_ordinary_error() {
    on_test_driver(|driver| {
        let device = CudaDevice::new(0).unwrap();
        driver.fail_next_with(54_321);
        let words = "cuMemCreate failed: unknown error (CUDA error 54321)";
        assert_error(device.create_page(2 << 20).unwrap_err(), DeviceErrorKind::Other, words);
    });
}

#[test]
fn pages_get_every_feature_that_the_trial_allows() {
    on_test_driver(|driver| {
        let all = TestDriver::EXPORTABLE | TestDriver::RDMA_CAPABLE;
        for refused in 0..=all {
            driver.refuse_page_features(refused);
            let device = CudaDevice::new(0).unwrap();
            assert_eq!((driver.held_bytes(), driver.peak_held_bytes()), (0, 2 << 20));

            let features = device.page_features();
            assert_eq!(features.exportable, refused & TestDriver::EXPORTABLE == 0);
            assert_eq!(features.rdma_capable, refused & TestDriver::RDMA_CAPABLE == 0);
            // SAFETY: the page is new.
            unsafe { device.release_page(device.create_page(2 << 20).unwrap()) }.unwrap();
            assert_eq!(driver.last_page_features(), all & !refused);
        }
    });
}

#[test]
fn a_device_that_is_opened_while_full_gets_its_page_features_later() {
    on_test_driver(|driver| {
        driver.refuse_page_features(TestDriver::RDMA_CAPABLE);
        driver.set_foreign_bytes(u64::MAX);
        let device = CudaDevice::new(0).unwrap();
        assert_eq!(device.available_bytes().unwrap(), 0);
        assert_eq!(device.create_page(2 << 20).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);

        driver.set_foreign_bytes(0);
        // SAFETY: the page is new.
        unsafe { device.release_page(device.create_page(2 << 20).unwrap()) }.unwrap();
        assert_eq!(driver.last_page_features(), TestDriver::EXPORTABLE);
        assert!(device.page_features().exportable);
    });
}

#[test]
fn a_device_without_virtual_memory_serves_plain_allocations() {
    on_test_driver(|driver| {
        driver.configure(1 << 30, 0, false);
        let device = CudaDevice::new(0).unwrap();
        assert!(!device.info().virtual_memory);
        assert_eq!(device.reserve(2 << 20).unwrap_err().kind(), DeviceErrorKind::Unsupported);
        let stream = Stream::new(DriverAllocator::new(device)).unwrap();
        assert_eq!(stream.upload(&[1u8, 2]).unwrap().to_vec().unwrap(), [1, 2]);
    });
}

#[test]
fn the_last_clone_gives_the_context_back() {
    on_test_driver(|driver| {
        let device = CudaDevice::new(1).unwrap();
        let clone = device.clone();
        drop(device);
        assert_eq!((clone.info().ordinal, driver.context_references()), (1, 1));
        drop(clone);
        assert_eq!(driver.context_references(), 0);
    });
}

#[test]
fn a_notice_that_cannot_be_attached_is_let_go() {
    on_test_driver(|driver| {
        let device = CudaDevice::new(0).unwrap();
        let stream = device.create_stream().unwrap();
        cuda::begin_capture(stream, CaptureMode::Global);
        driver.fail_nth(Call::OnGraphDeath, 1);
        let owner = std::sync::Arc::new(());
        let held = owner.clone();
        // SAFETY: the stream is alive.
        assert!(unsafe { device.on_graph_death(stream, Box::new(move || drop(held))) }.is_err());
        assert_eq!(std::sync::Arc::strong_count(&owner), 1);
        assert!(cuda::end_capture(stream).is_some());
    });
}

#[test]
fn drops_after_the_shutdown_are_harmless() {
    on_test_driver(|driver| {
        let device = CudaDevice::new(0).unwrap();
        let stream = Stream::new(DriverAllocator::new(device.clone())).unwrap();
        let buffer = stream.zeroed::<u8>(64).unwrap();
        driver.shut_down();
        assert_eq!(device.create_event().unwrap_err().kind(), DeviceErrorKind::ShutDown);
        // SAFETY: the legacy stream is never destroyed.
        let capture = unsafe { device.capture(RawStream::LEGACY) };
        assert_eq!(capture.unwrap_err().kind(), DeviceErrorKind::ShutDown);
        drop((device, stream, buffer));
    });
}

#[test]
fn a_forked_child_gets_errors_and_makes_no_driver_call() {
    on_driver(|driver| {
        let device = CudaDevice::new(0).unwrap();
        let stream = Stream::new(DriverAllocator::new(device.clone())).unwrap();
        let buffer = stream.upload(&[7u8]).unwrap();
        let mut owned = Some((device, stream, buffer));
        assert!(holds_in_forked_child(|| {
            let (device, stream, buffer) = owned.take().unwrap();
            assert!(stream.zeroed::<u8>(1).unwrap_err().to_string().contains("fork"));
            for error in [
                device.check_process().unwrap_err(),
                device.reserve(2 << 20).unwrap_err(),
                device.create_event().unwrap_err(),
                CudaDevice::new(0).unwrap_err(),
            ] {
                assert_error(error, DeviceErrorKind::Forked, "fork");
            }
            drop((device, stream, buffer));
            driver.is_none_or(|driver| driver.calls_after_fork() == 0)
        }));
        assert_eq!(owned.unwrap().2.to_vec().unwrap(), [7]);
    });
}
