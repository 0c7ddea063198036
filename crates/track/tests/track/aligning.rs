//! TensorRT's contract.

use std::thread;

use vramkit_core::{Allocator, Device, DevicePtr, Direct, Error, Request, Stream};
use vramkit_sim::{Call, SimDevice};
use vramkit_track::{Aligning, Tracker};

use crate::rig::{MIB, Scripted, pooled};

const NULL: DevicePtr = DevicePtr::NULL;

fn over(alignment: u64) -> (Aligning<Scripted>, Scripted) {
    let inner = Scripted::new(alignment);
    (Aligning::new(inner.clone()).unwrap(), inner)
}

fn free<A: Allocator>(adapter: &Aligning<A>, ptr: DevicePtr) -> bool {
    // SAFETY: the tests call this only for blocks with no queued work.
    unsafe { adapter.free(ptr) }
}

fn resize<A: Allocator>(adapter: &Aligning<A>, ptr: DevicePtr, to: (u64, u64)) -> DevicePtr {
    // SAFETY: the tests call this only for blocks with no queued work.
    unsafe { adapter.resize(ptr, to.1, to.0) }
}

/// A new block that holds `values`.
fn holding<A: Allocator>(adapter: &Aligning<A>, values: &[u8]) -> DevicePtr {
    let (device, bytes) = (adapter.inner().device(), values.len() as u64);
    let (ptr, stream) = (adapter.allocate(bytes, 0, 0), vramkit_core::RawStream::LEGACY);
    // SAFETY: the block is as long as the values, which stay borrowed until the copy has ended.
    unsafe { device.upload(stream, values.as_ptr(), ptr, bytes) }.unwrap();
    device.synchronize().unwrap();
    ptr
}

fn contents<A: Allocator + Clone>(adapter: &Aligning<A>, ptr: DevicePtr, len: usize) -> Vec<u8> {
    let (stream, mut values) = (Stream::new(adapter.inner().clone()).unwrap(), vec![0; len]);
    // SAFETY: the tests read only within live blocks.
    unsafe { stream.read(ptr, &mut values) }.unwrap();
    values
}

#[test]
fn a_request_is_padded_only_by_what_the_inner_alignment_lacks() {
    for (inner_alignment, asked, padded) in
        [(512, 0, 1000), (4096, 1024, 1000), (256, 16, 1256), (1, 0, 1511), (512, 4096, 4584)]
    {
        let (adapter, inner) = over(inner_alignment);
        assert_eq!(adapter.allocate(1000, asked, u32::MAX).0 % asked.max(512), 0);
        assert_eq!(inner.script().requests, [Request::new(padded)]);
    }
}

#[test]
fn the_inner_allocator_gets_its_own_address_back() {
    let (adapter, inner) = over(256);
    inner.script().next = 0x1100;
    assert_eq!(adapter.allocate(1000, 16, 0), DevicePtr(0x1200));
    assert!(free(&adapter, DevicePtr(0x1200)));
    assert_eq!(inner.script().freed[0].ptr, DevicePtr(0x1100));
}

#[test]
fn zero_bytes_bad_alignments_and_overflow_give_null_with_no_inner_call() {
    let (adapter, inner) = over(256);
    for (bytes, alignment, is_error) in [
        (0, 0, false),
        (u64::MAX, 0, true),
        (1000, 384, true),
        (1000, 3, true),
        (1, u64::MAX, true),
    ] {
        assert_eq!(adapter.allocate(bytes, alignment, 0), NULL);
        assert_eq!(adapter.take_error().is_some(), is_error);
    }
    assert_eq!(inner.script().requests, []);
}

#[test]
fn lack_of_memory_gives_null_at_once() {
    let (adapter, inner) = over(256);
    inner.fail_next_call();
    assert_eq!(adapter.allocate(1000, 0, 0), NULL);
    assert_eq!(inner.script().requests, [], "a second try would have been served");

    let adapter = Aligning::new(pooled()).unwrap();
    assert_eq!(adapter.allocate(65 * MIB, 0, 0), NULL);
    assert!(matches!(adapter.take_error(), Some(Error::OutOfMemory(_))));
}

#[test]
fn unknown_and_repeated_frees_are_reported_and_not_passed_on() {
    let (adapter, inner) = over(256);
    let ptr = adapter.allocate(1000, 0, 0);
    assert!(free(&adapter, NULL) && free(&adapter, ptr));
    for unknown in [ptr, DevicePtr(8)] {
        assert!(!free(&adapter, unknown));
        assert!(matches!(adapter.take_error(), Some(Error::UnknownBlock(at)) if at == unknown));
        assert_eq!(resize(&adapter, unknown, (10, 0)), NULL);
    }
    assert_eq!(inner.script().freed.len(), 1);
}

#[test]
fn a_free_that_fails_can_be_made_again() {
    let (adapter, inner) = over(256);
    let ptr = adapter.allocate(1000, 0, 0);
    inner.fail_next_call();
    assert_eq!([free(&adapter, ptr), free(&adapter, ptr)], [false, true]);
}

#[test]
fn a_panic_of_the_inner_allocator_does_not_reach_the_caller() {
    let (adapter, inner) = over(256);
    let ptr = adapter.allocate(1000, 0, 0);
    let calls: [&dyn Fn() -> bool; 3] = [
        &|| adapter.allocate(1, 0, 0) != NULL,
        &|| resize(&adapter, ptr, (9000, 0)) != NULL,
        &|| free(&adapter, ptr),
    ];
    for succeeds in calls {
        inner.in_next_call(|| panic!("a faulty allocator"));
        assert!(!succeeds());
        assert!(adapter.take_error().unwrap().to_string().contains("panicked"));
    }
}

#[test]
fn blocks_of_the_pool_are_aligned_as_asked_and_freed_by_their_pointer() {
    let adapter = Aligning::new(pooled()).unwrap();
    let pool = adapter.inner().inner();
    adapter.allocate(256, 0, 0);
    let before = pool.usage().live;
    let blocks =
        [0, 256, 512, 4096].map(|alignment| (adapter.allocate(1000, alignment, 0), alignment));
    for (ptr, alignment) in blocks {
        assert!(ptr != NULL && ptr.0 % alignment.max(512) == 0);
        assert!(free(&adapter, ptr));
    }
    assert_eq!(adapter.allocate(1000, 384, 0), NULL);
    assert_eq!(pool.usage().live, before);
}

#[test]
fn a_block_freed_on_a_stream_is_reused_only_after_that_stream_s_work() {
    let adapter = Aligning::new(pooled()).unwrap();
    let gpu = adapter.inner().device();
    let [first, second, third] = [(); 3].map(|()| gpu.create_stream().unwrap());
    // Each block takes most of the limit, so it must have the bytes of the one before.
    let bytes = 48 * MIB;
    for (stream, is_named) in [(first, true), (second, true), (third, false), (first, true)] {
        let ptr = match is_named {
            // SAFETY: the stream is destroyed only after it is closed.
            true => unsafe { adapter.allocate_on(stream, bytes, 0, 0) },
            false => adapter.allocate(bytes, 0, 0),
        };
        assert_ne!(ptr, NULL);
        gpu.claim(stream, ptr, bytes);
        gpu.release(ptr);
        // SAFETY: as above, and only this stream's work uses the block.
        assert!(unsafe { adapter.free_on(stream, ptr) });
    }
    // SAFETY: as above.
    let outliving = unsafe { adapter.allocate_on(first, 100, 0, 0) };
    adapter.close_stream(first);
    // SAFETY: the adapter has closed the stream.
    unsafe { gpu.destroy_stream(first) }.unwrap();
    assert!(free(&adapter, outliving));
    assert_ne!(adapter.allocate(bytes, 0, 0), NULL);
    gpu.assert_no_faults();
}

#[test]
fn a_resize_keeps_the_common_prefix() {
    let adapter = Aligning::new(pooled()).unwrap();
    let values = Vec::from_iter((0..1000).map(|n| n as u8));
    let first = holding(&adapter, &values);
    assert_eq!(resize(&adapter, first, (1024, 0)), first);
    let grown = resize(&adapter, first, (5 * MIB, 1 << 16));
    assert_eq!((grown.0 % (1 << 16), contents(&adapter, grown, 1000)), (0, values.clone()));
    let shrunk = resize(&adapter, grown, (10, 0));
    assert_eq!(contents(&adapter, shrunk, 10), values[..10]);
    assert_eq!(adapter.inner().totals().live, 512);
    assert_ne!(resize(&adapter, NULL, (10, 0)), NULL);
    adapter.inner().device().assert_no_faults();
}

#[test]
fn a_resize_that_fails_leaves_the_block_intact_and_no_other() {
    let gpu = SimDevice::default();
    let adapter = Aligning::new(Tracker::new(Direct::new(gpu.clone()))).unwrap();
    let ptr = holding(&adapter, &[7; 100]);
    let before = adapter.inner().live_blocks();
    for (to, failing) in [
        ((0, 0), None),
        ((1 << 50, 0), None),
        ((100, 384), None),
        ((9000, 0), Some(Call::Copy)),
        ((9000, 0), Some(Call::FreePlain)),
    ] {
        failing.inspect(|&call| gpu.fail_nth(call, 1));
        assert_eq!(resize(&adapter, ptr, to), NULL);
        assert_eq!(adapter.inner().live_blocks(), before);
        assert_eq!(contents(&adapter, ptr, 100), [7; 100]);
    }
}

#[test]
fn threads_that_reuse_each_other_s_addresses_lose_no_block() {
    let adapter = Aligning::new(pooled()).unwrap();
    let work = || (0..2000).for_each(|_| assert!(free(&adapter, adapter.allocate(100, 0, 0))));
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    let totals = adapter.inner().totals();
    assert_eq!((totals.allocations, totals.live), (6000, 0));
}

#[test]
fn after_a_fork_every_call_of_the_adapter_fails() {
    let (adapter, inner) = over(256);
    let ptr = adapter.allocate(1000, 0, 0);
    inner.device().pretend_fork();
    assert_eq!((adapter.allocate(1000, 0, 0), free(&adapter, ptr)), (NULL, false));
    assert!(adapter.take_error().unwrap().to_string().contains("fork"));
}
