use vramkit_core::{DevicePtr, Error};
use vramkit_scratch::{Band, Budget};
use vramkit_sim::{Call, CaptureMode};

use crate::{MIB, fill, rig};

#[test]
fn the_byte_after_a_buffer_is_reported_once() {
    let (gpu, _, stream) = rig(256 * MIB);
    let bytes = (1 << 25) + 1;
    let budget = Budget::per_operation(bytes).with_guard_bands(4096);
    let mut scratch = budget.scratch(&stream);
    let at = scratch.allocate(bytes).unwrap();
    assert_eq!(scratch.total(), bytes);
    fill(&gpu, &stream, at, bytes, 0);
    assert_eq!(scratch.check().unwrap(), []);

    fill(&gpu, &stream, at, bytes + 1, 0);
    let [damage] = scratch.check().unwrap()[..] else { panic!("one band is damaged") };
    assert_eq!((damage.ptr, damage.bytes, damage.band, damage.offset), (at, bytes, Band::Right, 0));
    assert!(damage.to_string().starts_with("the right guard band of 33554433 bytes"));
    assert_eq!(scratch.check().unwrap(), []);
}

#[test]
fn each_damaged_band_is_named_with_the_offset_from_its_start() {
    let (gpu, _, stream) = rig(64 * MIB);
    let budget = Budget::shared(3000).with_guard_bands(100);
    let mut scratch = budget.scratch(&stream);
    let [first, _, third] = [(); 3].map(|()| scratch.allocate(1000).unwrap());
    fill(&gpu, &stream, DevicePtr(first.0 - 1), 1, 0);
    fill(&gpu, &stream, DevicePtr(third.0 + 1099), 1, 0);
    let found = scratch.check().unwrap().into_iter().map(|at| (at.ptr, at.band, at.offset));
    assert_eq!(Vec::from_iter(found), [(first, Band::Left, 99), (third, Band::Right, 99)]);
}

#[test]
fn a_failure_to_fill_the_bands_changes_nothing() {
    let (gpu, pool, stream) = rig(64 * MIB);
    let budget = Budget::shared(1000).with_guard_bands(64);
    let mut scratch = budget.scratch(&stream);
    gpu.fail_nth(Call::Fill, 2);
    assert!(matches!(scratch.allocate(1000), Err(Error::Device(_))));
    assert_eq!((scratch.total(), budget.in_use(), pool.usage().live), (0, Some(0), 0));
}

#[test]
fn a_capture_gets_no_bands_and_survives_a_check() {
    let (gpu, _, stream) = rig(64 * MIB);
    let budget = Budget::per_operation(2000).with_guard_bands(64);
    let mut scratch = budget.scratch(&stream);
    scratch.allocate(1000).unwrap();
    gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    scratch.allocate(1000).unwrap();
    assert!(matches!(scratch.check(), Err(Error::Invalid(_))));
    let _graph = gpu.end_capture(stream.raw()).unwrap();
    assert_eq!(scratch.check().unwrap(), []);
}

#[test]
fn a_failed_check_loses_no_damage() {
    for (call, nth) in [(Call::Download, 2), (Call::Download, 4), (Call::Fill, 1), (Call::Fill, 2)]
    {
        let (gpu, _, stream) = rig(64 * MIB);
        let budget = Budget::per_operation(2000).with_guard_bands(64);
        let mut scratch = budget.scratch(&stream);
        let buffers = [(); 2].map(|()| scratch.allocate(1000).unwrap());
        buffers.iter().for_each(|at| fill(&gpu, &stream, DevicePtr(at.0 - 1), 1, 0));
        gpu.fail_nth(call, nth);
        assert!(matches!(scratch.check(), Err(Error::Device(_))));
        assert_eq!(Vec::from_iter(scratch.check().unwrap().iter().map(|at| at.ptr)), buffers);
        assert_eq!(scratch.check().unwrap(), []);
    }
}
