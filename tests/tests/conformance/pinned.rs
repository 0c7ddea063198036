use vramkit_core::{Device, DeviceErrorKind, DevicePtr, Pinned};

use crate::rig::Rig;

pub fn pinned_memory_is_described_and_counted(device: &impl Rig) {
    let host = Pinned::new(device.clone());
    let (info, total) = (host.info(), host.info().total_bytes);
    assert!(std::ptr::eq(info, Pinned::new(device.clone()).info()));
    assert!(info.host_memory && !info.virtual_memory && !device.info().host_memory);
    assert_eq!(host.reserve(device.granule()).unwrap_err().kind(), DeviceErrorKind::Unsupported);
    assert!(host.allocate_plain(0).is_err());
    for too_much in [total + 1, u64::MAX] {
        assert_eq!(host.allocate_plain(too_much).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);
    }
    for bytes in [1, 1000, device.granule()] {
        let at = host.allocate_plain(bytes).unwrap();
        assert_eq!((at.0 % 512, host.available_bytes().unwrap()), (0, total - bytes));
        // SAFETY: it was allocated just now.
        unsafe { host.free_plain(at) }.unwrap();
    }
    assert_eq!(host.available_bytes().unwrap(), total);
}

pub fn copies_reach_pinned_memory_at_the_hosts_address(device: &impl Rig) {
    let values: Vec<u8> = (0..50_000).map(|index| (index % 251) as u8).collect();
    let pinned = device.allocate_pinned(100_000).unwrap();
    // SAFETY: the halves lie in the allocation, and the host leaves them alone during the copies.
    device.with_block(50_000, |stream, block| unsafe {
        let (source, target) = (pinned.as_ptr(), pinned.as_ptr().add(50_000));
        source.copy_from(values.as_ptr(), 50_000);
        device.upload(stream, source, block, 50_000).unwrap();
        device.download(stream, block, target, 50_000).unwrap();
        device.synchronize_stream(stream).unwrap();
        assert_eq!(std::slice::from_raw_parts(target, 50_000), values);
        device.free_pinned(pinned).unwrap();
    });
}

pub fn work_fills_and_reads_pinned_memory_as_its_own(device: &impl Rig) {
    let host = Pinned::new(device.clone());
    let at = host.allocate_plain(6).unwrap();
    // SAFETY: all ranges lie in the allocations, and the host reads only after a wait.
    device.with_block(2, |stream, block| unsafe {
        let values = [2, 3];
        host.fill(stream, at, 2, 1).unwrap();
        host.upload(stream, values.as_ptr(), DevicePtr(at.0 + 2), 2).unwrap();
        host.copy(stream, DevicePtr(at.0 + 1), block, 2).unwrap();
        host.copy(stream, block, DevicePtr(at.0 + 4), 2).unwrap();
        assert_eq!(device.read(stream, at, 6), [1, 1, 2, 3, 1, 2]);
        assert_eq!(at.on_host().cast::<[u8; 6]>().read(), [1, 1, 2, 3, 1, 2]);
        host.free_plain(at).unwrap();
    });
}

pub fn freeing_pinned_memory_waits_for_running_work(device: &impl Rig) {
    let pinned = device.allocate_pinned(64).unwrap();
    // SAFETY: both ranges are 64 bytes long, and the free waits for the copy.
    device.with_block(64, |stream, block| unsafe {
        pinned.write_bytes(7, 64);
        device.upload(stream, pinned.as_ptr(), block, 64).unwrap();
        device.free_pinned(pinned).unwrap();
        assert_eq!(device.read(stream, block, 64), [7; 64]);
    });
}
