//! The pool beside other users of its device, and beside other devices.

use vramkit_core::{Device, DevicePtr, Shortage};
use vramkit_cuda::CudaDevice;
use vramkit_tests::{Kernels, cuda};

use crate::rig::{MIB, Pattern, Pool, keep_every, out_of_memory, streams, with_rig};

/// Takes the device's memory, but for a little that the driver may need for itself.
fn fill(device: &CudaDevice) -> Vec<DevicePtr> {
    let next = || {
        let spare = device.available_bytes().unwrap().saturating_sub(64 * MIB);
        let bytes = device.info().granularity.round_down(spare).min(4096 * MIB);
        (bytes > 0).then(|| device.allocate_plain(bytes).unwrap())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn the_pool_lives_on_what_it_has_while_another_program_fills_the_device() {
    with_rig(|rig| {
        let pool = Pool::new(rig.device.clone()).unwrap();
        let [first, second] = streams(&pool);
        let kept = keep_every(2, rig.several_filled(&first, 8, 128 * MIB));
        rig.free_under_slow_check(rig.filled(&second, 128 * MIB));
        rig.verify();

        let foreign = fill(&rig.device);
        for stream in [&first, &second, &first] {
            rig.free_under_slow_check(rig.filled(stream, 384 * MIB));
        }
        let report = out_of_memory(&second, 2048 * MIB);
        assert_eq!((report.shortage, report.usage.live), (Shortage::Device, 512 * MIB));

        for at in foreign {
            // SAFETY: the allocation was never used.
            unsafe { rig.device.free_plain(at) }.unwrap();
        }
        let large = rig.filled(&second, 2048 * MIB);
        rig.check(kept.iter().chain([&large]));
    });
}

#[test]
fn a_peer_can_use_present_and_future_blocks() {
    with_rig(|rig| {
        if rig.driver.is_none() && !cuda::has_peer() {
            return eprintln!("skipped: it needs two GPUs with peer access");
        }
        let pool = rig.pool(64 * MIB);
        let [stream] = streams(&pool);
        let mut blocks = keep_every(2, rig.several_filled(&stream, 6, 8 * MIB));
        blocks.push(rig.filled(&stream, 16 * MIB));
        pool.grant_peer(1).unwrap();
        // The first of these needs new pages, and the second new addresses for old ones.
        blocks.push(rig.filled(&stream, 24 * MIB));
        blocks.drain(..2);
        blocks.push(rig.filled(&stream, 16 * MIB));
        rig.verify();

        let (peer, kernels) = (Pool::new(CudaDevice::new(1).unwrap()).unwrap(), Kernels::load(1));
        let [peer_stream] = streams(&peer);
        let own = peer_stream.upload(&[7u32]).unwrap();
        for block in &mut blocks {
            let Pattern { at, bytes, value } = block.pattern;
            kernels.check(peer_stream.raw(), at, bytes, value);
            kernels.write(peer_stream.raw(), at, bytes, !value);
            block.pattern.value = !value;
        }
        assert_eq!(kernels.wrong_words(), 0);
        assert_eq!(own.to_vec().unwrap(), [7]);
        rig.check(&blocks);
    });
}
