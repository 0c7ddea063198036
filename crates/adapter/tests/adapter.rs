//! The adapter on simulated GPUs. The Python package's tests run PyTorch and CuPy on it.

use std::sync::{Arc, Barrier};
use std::thread;

use vramkit_adapter::{Adapter, AdapterStream, LiveBlock, TagId};
use vramkit_core::{Device, DevicePtr, Error, RawStream};
use vramkit_pool::Contents;
use vramkit_sim::{Call, Lag, SimDevice};

const MIB: u64 = 1 << 20;

struct Rig {
    adapter: Adapter<SimDevice>,
    devices: Vec<SimDevice>,
}

impl Rig {
    fn new() -> Self {
        let devices = SimDevice::builder().lag(Lag::UntilWaitedFor).build_several(2);
        let all = devices.clone();
        Self { adapter: Adapter::new(move |ordinal| Ok(all[ordinal as usize].clone())), devices }
    }

    fn stream(&self, device: u32) -> Arc<AdapterStream<SimDevice>> {
        let raw = self.devices[device as usize].create_stream().unwrap();
        // SAFETY: no test destroys this stream.
        unsafe { self.adapter.open_lasting(device, raw) }.unwrap()
    }

    fn allocate(&self, stream: &AdapterStream<SimDevice>, bytes: u64) -> DevicePtr {
        let ptr = self.adapter.allocate(stream, bytes).unwrap();
        self.devices[stream.device() as usize].claim(stream.raw(), ptr, bytes);
        ptr
    }

    fn free(&self, ptr: DevicePtr) {
        self.devices[self.adapter.block(ptr).unwrap().device as usize].release(ptr);
        // SAFETY: the tests declare every use.
        assert!(!unsafe { self.adapter.free(ptr) }.unwrap());
    }
}

#[test]
fn a_second_free_is_an_error_and_counts_nothing() {
    let rig = Rig::new();
    let ptr = rig.allocate(&rig.stream(0), 1000);
    rig.free(ptr);
    // SAFETY: the address names no block.
    assert!(matches!(unsafe { rig.adapter.free(ptr) }, Err(Error::UnknownBlock(_))));
    assert_eq!(rig.adapter.statistics(0).unwrap().all.blocks.removed, 1);
}

#[test]
fn a_parked_block_is_awaited_before_a_request_fails() {
    let rig = Rig::new();
    rig.adapter.gpu(0).unwrap().set_limit(Some(64 * MIB)).unwrap();
    let (stream, device) = (rig.stream(0), &rig.devices[0]);
    let ptr = rig.allocate(&stream, 64 * MIB);
    let user = device.create_stream().unwrap();
    // SAFETY: the stream is destroyed only after the free.
    unsafe {
        device.synchronize().unwrap();
        device.touch(user, ptr);
        rig.adapter.record_raw_use(ptr, 0, user).unwrap();
        rig.free(ptr);
        device.destroy_stream(user).unwrap();
    }
    rig.allocate(&stream, 64 * MIB);
    device.assert_no_faults();
}

#[test]
fn a_failure_at_the_free_leaves_nothing_to_do_on_a_destroyed_stream() {
    for failing in
        [&[Call::CreateEvent][..], &[Call::Record], &[Call::Record, Call::SynchronizeStream]]
    {
        let rig = Rig::new();
        let (stream, device) = (rig.stream(0), &rig.devices[0]);
        let ptr = rig.allocate(&stream, 64 * MIB);
        let user = device.create_stream().unwrap();
        device.fail_randomly(failing, 1, 1);
        // SAFETY: the stream is destroyed only after the free.
        unsafe {
            rig.adapter.record_raw_use(ptr, 0, user).unwrap();
            rig.free(ptr);
            device.destroy_stream(user).unwrap();
        }
        device.stop_failing();
        rig.adapter.trim(0).unwrap();
        // With no way to know that its work has ended, the block must stay.
        assert_eq!(device.counters().held_bytes > 0, failing.contains(&Call::SynchronizeStream));
        device.assert_no_faults();
    }
}

#[test]
fn a_tag_refuses_the_stream_of_another_adapter() {
    let (rig, other) = (Rig::new(), Rig::new());
    let tag = rig.adapter.tag("weights").unwrap();
    let error = rig.adapter.allocate_in(Some(tag), &other.stream(0), MIB).unwrap_err();
    assert!(error.to_string().contains("another adapter"), "{error}");
}

#[test]
fn a_request_polls_one_parked_block_of_a_busy_stream() {
    let rig = Rig::new();
    let (stream, device) = (rig.stream(0), &rig.devices[0]);
    let user = device.create_stream().unwrap();
    let blocks = Vec::from_iter((0..100).map(|_| rig.allocate(&stream, 512)));
    device.synchronize().unwrap();
    for ptr in blocks {
        // SAFETY: the stream is never destroyed.
        unsafe {
            device.touch(user, ptr);
            rig.adapter.record_raw_use(ptr, 0, user).unwrap();
        }
        rig.free(ptr);
    }
    let polls = || device.counters().calls(Call::HasEnded);
    let before = polls();
    rig.allocate(&stream, 512);
    assert_eq!(polls() - before, 1);
}

#[test]
fn memory_outside_counts_against_the_limit_and_in_the_peak() {
    let rig = Rig::new();
    let (stream, gpu) = (rig.stream(0), rig.adapter.gpu(0).unwrap());
    gpu.set_limit(Some(64 * MIB)).unwrap();
    rig.free(rig.allocate(&stream, 48 * MIB));
    rig.adapter.trim(0).unwrap();
    gpu.set_outside(32 * MIB).unwrap();
    assert_eq!(gpu.largest_request().unwrap(), 32 * MIB);
    assert!(matches!(rig.adapter.allocate(&stream, 34 * MIB), Err(Error::OutOfMemory(_))));
    rig.allocate(&stream, 8 * MIB);
    assert_eq!((gpu.held().current, gpu.held().peak), (40 * MIB, 48 * MIB));
    assert_eq!(gpu.room_outside(), Some(56 * MIB));

    let (ptr, stream) = (DevicePtr(512), RawStream(77));
    let block = LiveBlock { ptr, granted: 512, requested: 1, stream, device: 0, outside: true };
    rig.adapter.enter_outside(block).unwrap();
    assert_eq!(rig.adapter.block(ptr).unwrap(), block);
    assert_eq!(rig.adapter.resident_blocks(0).unwrap().len(), 1);
    // SAFETY: the block is made up.
    assert!(unsafe { rig.adapter.free(ptr) }.unwrap());
}

#[test]
fn a_tag_is_one_threads_and_spans_gpus() {
    let rig = Rig::new();
    let (streams, tag) = ([rig.stream(0), rig.stream(1)], rig.adapter.tag("weights").unwrap());
    TagId::replace_current(Some(tag));
    let tagged = streams.each_ref().map(|stream| rig.allocate(stream, 8 * MIB));
    let untagged = thread::scope(|scope| scope.spawn(|| rig.allocate(&streams[0], 2 * MIB)).join());
    TagId::replace_current(None);
    rig.adapter.record_use(tagged[0], &rig.stream(0)).unwrap();
    assert!(rig.adapter.record_use(tagged[0], &streams[1]).is_err());

    // SAFETY: nothing is queued until the wake.
    unsafe { rig.adapter.sleep(tag, Contents::Discard) }.unwrap();
    let held = || [0, 1].map(|device| rig.adapter.statistics(device).unwrap().held.current);
    assert_eq!(held(), [2 * MIB, 0]);
    let resident = rig.adapter.resident_blocks(0).unwrap();
    assert_eq!(Vec::from_iter(resident.iter().map(|block| block.ptr)), [untagged.unwrap()]);
    rig.adapter.wake(tag).unwrap();
    assert_eq!(held(), [10 * MIB, 8 * MIB]);
}

#[test]
fn threads_that_free_each_others_blocks_leave_exact_counts() {
    const THREADS: usize = 4;
    const BLOCKS: u64 = 2000;
    let (rig, start, shelf) =
        (Rig::new(), Barrier::new(THREADS), std::sync::Mutex::new(Vec::new()));
    let recording = rig.adapter.record(0, || Ok(std::io::sink())).unwrap().unwrap();
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let stream = rig.stream(0);
                start.wait();
                for index in 0..BLOCKS {
                    let ptr = rig.allocate(&stream, 1 + index * 4099 % (3 * MIB));
                    shelf.lock().unwrap().insert(0, ptr);
                    let oldest = shelf.lock().unwrap().pop().unwrap();
                    rig.free(oldest);
                }
            });
        }
    });
    recording.finish().unwrap();
    rig.adapter.trim(0).unwrap();
    let now = rig.adapter.statistics(0).unwrap();
    assert_eq!((now.all.blocks.added, now.all.granted.current), (THREADS as u64 * BLOCKS, 0));
    assert_eq!((now.held.current, now.held.added), (0, now.held.removed));
    rig.devices[0].assert_no_faults();
}
