use vramkit_core::{DeviceErrorKind, DevicePtr, RawPage, RawStream};

use crate::rig::Rig;

const STREAM: RawStream = RawStream::LEGACY;

/// Runs `action` with two granules of addresses and two pages. It must leave both granules mapped.
fn with_pages(device: &impl Rig, action: impl FnOnce([DevicePtr; 2], [RawPage; 2])) {
    let granule = device.granule();
    let base = device.reserve(2 * granule).unwrap();
    assert!(device.info().granularity.divides(base.0));
    let pages = [(); 2].map(|()| device.create_page(granule).unwrap());
    action([base, DevicePtr(base.0 + granule)], pages);
    device.synchronize().unwrap();
    // SAFETY: all were made above, and their work has ended.
    unsafe {
        device.unmap(base, 2 * granule).unwrap();
        device.unreserve(base, 2 * granule).unwrap();
        pages.into_iter().for_each(|page| device.release_page(page).unwrap());
    }
}

pub fn clones_share_their_info(device: &impl Rig) {
    let (clone, info) = (device.clone(), device.info());
    assert!(std::ptr::eq(info, clone.info()));
    assert!(!info.name.is_empty() && info.virtual_memory);
    assert!((1..=info.total_bytes).contains(&device.available_bytes().unwrap()));
    device.check_process().unwrap();
}

pub fn plain_allocations_are_aligned_and_apart(device: &impl Rig) {
    assert!(device.allocate_plain(0).is_err());
    let blocks = [1, 1000, 3 << 20].map(|bytes| (device.allocate_plain(bytes).unwrap(), bytes));
    // SAFETY: each range is one allocation, which is freed once.
    unsafe {
        for (value, (at, bytes)) in (1..).zip(blocks) {
            assert_eq!(at.0 % 256, 0);
            device.fill(STREAM, at, bytes, value).unwrap();
        }
        for (value, (at, bytes)) in (1..).zip(blocks) {
            assert!(device.read(STREAM, at, bytes as usize).iter().all(|&byte| byte == value));
            device.free_plain(at).unwrap();
        }
    }
}

pub fn too_much_is_out_of_memory_and_leaves_no_mark(device: &impl Rig) {
    let too_much = device.info().granularity.round_down(2 * device.info().total_bytes);
    assert_eq!(device.allocate_plain(too_much).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);
    assert_eq!(device.create_page(too_much).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);
    device.with_block(256, |_, at| assert_ne!(at, DevicePtr::NULL));
}

pub fn too_many_addresses_is_not_out_of_memory(device: &impl Rig) {
    assert_eq!(device.reserve(1 << 62).unwrap_err().kind(), DeviceErrorKind::OutOfAddresses);
    let beyond_memory = device.info().granularity.round_down(4 * device.info().total_bytes);
    let at = device.reserve(beyond_memory).unwrap();
    // SAFETY: it was reserved just now.
    unsafe { device.unreserve(at, beyond_memory) }.unwrap();
}

pub fn fills_and_copies_cross_pages(device: &impl Rig) {
    let mut expected: Vec<u8> = (0..50_000).map(|index| (index % 251) as u8).collect();
    // SAFETY: all ranges lie in the two mappings, and the upload ends before its source changes.
    with_pages(device, |[first, second], pages| unsafe {
        device.map_granule(first, pages[0]);
        device.map_granule(second, pages[1]);
        let start = DevicePtr(second.0 - 20_000);
        device.upload(STREAM, expected.as_ptr(), start, 50_000).unwrap();
        device.fill(STREAM, DevicePtr(second.0 - 10), 30, 255).unwrap();
        device.copy(STREAM, DevicePtr(start.0 + 7), first, 49_000).unwrap();
        let copied = device.read(STREAM, first, 49_000);
        expected[19_990..20_020].fill(255);
        assert_eq!(copied, expected[7..49_007]);
        assert_eq!(device.read(STREAM, start, 50_000), expected);
    });
}

pub fn mappings_of_one_page_share_its_bytes(device: &impl Rig) {
    // SAFETY: all ranges lie in the two mappings.
    with_pages(device, |[first, second], [page, _]| unsafe {
        device.map_granule(first, page);
        device.map_granule(second, page);
        device.fill(STREAM, first, 64, 7).unwrap();
        assert_eq!(device.read(STREAM, second, 64), [7; 64]);
    });
}

pub fn a_page_keeps_its_bytes_when_it_moves(device: &impl Rig) {
    // SAFETY: all ranges are mapped when used, and unmapped after their work has ended.
    with_pages(device, |[old, new], [page, other]| unsafe {
        device.map_granule(old, page);
        device.fill(STREAM, old, 64, 7).unwrap();
        device.synchronize_stream(STREAM).unwrap();
        device.unmap(old, device.granule()).unwrap();
        device.map_granule(old, other);
        device.map_granule(new, page);
        device.fill(STREAM, old, 64, 8).unwrap();
        assert_eq!(device.read(STREAM, new, 64), [7; 64]);
    });
}

pub fn a_released_page_lives_while_it_is_mapped(device: &impl Rig) {
    // SAFETY: the page is released once, and all ranges are mapped.
    with_pages(device, |[first, second], [other, _]| unsafe {
        let page = device.create_page(device.granule()).unwrap();
        device.map_granule(first, page);
        device.map_granule(second, other);
        device.release_page(page).unwrap();
        device.fill(STREAM, first, 64, 7).unwrap();
        assert_eq!(device.read(STREAM, first, 64), [7; 64]);
    });
}

pub fn a_reservation_cannot_go_while_it_is_mapped(device: &impl Rig) {
    // SAFETY: the addresses are reserved and the pages are alive.
    with_pages(device, |[first, second], pages| unsafe {
        device.map_granule(second, pages[1]);
        assert!(device.unreserve(first, 2 * device.granule()).is_err());
        device.map_granule(first, pages[0]);
    });
}
