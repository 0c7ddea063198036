use vramkit_core::{Device, DeviceErrorKind, DeviceResult, RawStream};
use vramkit_sim::{Call, Fault, SimDevice};

use crate::gpu::{Gpu, PAGE};

fn kind_of<T>(result: DeviceResult<T>) -> Option<DeviceErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn the_nth_call_of_a_kind_fails_once_and_changes_nothing() {
    let gpu = Gpu::lagging();
    gpu.fail_nth(Call::CreatePage, 2);
    let failures = [(); 3].map(|()| {
        gpu.create_event().unwrap();
        kind_of(gpu.create_page(PAGE))
    });
    assert_eq!(failures, [None, Some(DeviceErrorKind::OutOfMemory), None]);
    let counters = gpu.counters();
    assert_eq!((counters.objects.pages, counters.held_bytes), (2, 2 * PAGE));
    assert_eq!((counters.calls(Call::CreatePage), counters.total_calls()), (3, 6));
    assert_eq!(counters.injected_failures, 1);
    gpu.assert_no_faults();
}

#[test]
fn the_nth_call_of_any_kind_can_fail() {
    for nth in 1..=3 {
        let gpu = Gpu::lagging();
        gpu.fail_nth_of(Call::ALL, nth);
        let failed = [
            gpu.reserve(PAGE).is_err(),
            gpu.capture(RawStream::LEGACY).is_err(),
            gpu.create_stream().is_err(),
        ];
        assert_eq!(failed, [1, 2, 3].map(|call| call == nth));
    }
}

#[test]
fn random_failures_follow_their_seed() {
    let run = |seed| {
        let gpu = Gpu::lagging();
        gpu.fail_randomly(&[Call::CreateEvent], 4, seed);
        let failed: Vec<_> = (0..400).filter(|_| gpu.create_event().is_err()).collect();
        gpu.stop_failing();
        assert!((0..100).all(|_| gpu.create_event().is_ok()));
        failed
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
    assert!((60..140).contains(&run(1).len()));
}

#[test]
fn a_failed_device_wide_wait_leaves_no_copy_queued() {
    let gpu = Gpu::lagging();
    let (at, mut byte) = (gpu.mapped_page(), 0);
    gpu.fill(RawStream::LEGACY, at, 1, 5).unwrap();
    // SAFETY: the byte is left alone until the copy has ended.
    unsafe { gpu.download(RawStream::LEGACY, at, &raw mut byte, 1) }.unwrap();
    gpu.fail_nth(Call::Synchronize, 1);
    assert!(gpu.synchronize().is_err());
    assert_eq!(byte, 5);
}

#[test]
fn a_page_is_held_until_it_is_released_and_unmapped() {
    let gpu = Gpu::lagging();
    let page = gpu.page();
    let mappings = [gpu.mapped(&[page]), gpu.mapped(&[page])];
    gpu.release_page(page).unwrap();
    for at in mappings {
        assert_eq!(gpu.counters().held_bytes, PAGE);
        gpu.unmap(at, PAGE).unwrap();
    }
    assert_eq!((gpu.counters().held_bytes, gpu.counters().peak_held_bytes), (0, PAGE));
    gpu.reset_peak();
    assert_eq!(gpu.counters().peak_held_bytes, 0);
}

#[test]
fn another_program_takes_memory_and_gives_it_back() {
    let gpu = Gpu(SimDevice::builder().memory(4 * PAGE).build());
    gpu.page();
    gpu.set_foreign_bytes(2 * PAGE);
    assert_eq!(gpu.available_bytes().unwrap(), PAGE);
    assert_eq!(kind_of(gpu.allocate_plain(PAGE + 1)), Some(DeviceErrorKind::OutOfMemory));
    gpu.set_foreign_bytes(0);
    gpu.create_page(3 * PAGE).unwrap();
    assert_eq!(kind_of(gpu.allocate_plain(u64::MAX)), Some(DeviceErrorKind::OutOfMemory));
}

#[test]
fn address_space_is_limited_singly_and_in_all() {
    let gpu =
        Gpu(SimDevice::builder().largest_reservation(2 * PAGE).address_space(3 * PAGE).build());
    assert_eq!(kind_of(gpu.reserve(3 * PAGE)), Some(DeviceErrorKind::OutOfAddresses));
    let at = gpu.reserve(2 * PAGE).unwrap();
    assert_eq!(kind_of(gpu.reserve(2 * PAGE)), Some(DeviceErrorKind::OutOfAddresses));
    gpu.unreserve(at, 2 * PAGE).unwrap();
    gpu.reserve(2 * PAGE).unwrap();
}

#[test]
fn addresses_that_were_given_back_never_run_out() {
    let (gpu, bytes) = (Gpu::lagging(), 1 << 46);
    let kept = gpu.reserve(bytes).unwrap();
    for _ in 0..40_000 {
        let at = gpu.reserve(bytes).unwrap();
        assert!(at.0.abs_diff(kept.0) > bytes);
        gpu.unreserve(at, bytes).unwrap();
    }
}

#[test]
fn a_device_without_virtual_memory_has_only_plain_allocations() {
    let gpu = SimDevice::builder().without_virtual_memory().build();
    assert!(!gpu.info().virtual_memory);
    assert_eq!(kind_of(gpu.reserve(PAGE)), Some(DeviceErrorKind::Unsupported));
    assert_eq!(kind_of(gpu.create_page(PAGE)), Some(DeviceErrorKind::Unsupported));
    gpu.allocate_plain(1).unwrap();
    gpu.assert_no_faults();
}

#[test]
fn calls_after_the_shutdown_fail_but_are_no_fault() {
    let gpu = Gpu::lagging();
    let [stream] = gpu.streams();
    gpu.shut_down();
    assert_eq!(kind_of(gpu.capture(stream)), Some(DeviceErrorKind::ShutDown));
    assert_eq!(kind_of(gpu.destroy_stream(stream)), Some(DeviceErrorKind::ShutDown));
    gpu.check_process().unwrap();
    gpu.assert_no_faults();
}

#[test]
fn a_call_after_a_fork_is_a_fault_but_the_check_is_not() {
    let gpu = Gpu::lagging();
    gpu.pretend_fork();
    assert_eq!(kind_of(gpu.check_process()), Some(DeviceErrorKind::Forked));
    gpu.assert_no_faults();
    assert_eq!(kind_of(gpu.capture(RawStream::LEGACY)), Some(DeviceErrorKind::Forked));
    gpu.expect(Fault::CalledAfterFork(Call::Capture));
}
