//! Each option and call reaches the pool.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use vramkit_capi::*;
use vramkit_core::Device;
use vramkit_cuda::CudaDevice;
use vramkit_sim::{CaptureMode, Lag};
use vramkit_tests::{Kernels, cuda, on_driver, on_test_driver};

use crate::library::{Block, MIB, Pool, Stream, address, assert_failed, c, ok};

fn flagged(flags: u64) -> PoolOptions {
    PoolOptions { flags, ..Default::default() }
}

#[test]
fn keep_at_most_applies_only_with_its_flag() {
    on_test_driver(|_| {
        for (flags, held) in [(0, 16 * MIB), (VRAMKIT_POOL_KEEP_AT_MOST, 4 * MIB)] {
            let pool = Pool::with(PoolOptions { keep_at_most: 4 * MIB, ..flagged(flags) });
            let stream = pool.new_stream();
            stream.free([stream.alloc(16 * MIB)]);
            assert_eq!(pool.usage().held, held);
        }
    });
}

#[test]
fn run_ahead_applies_only_with_its_flag() {
    on_test_driver(|driver| {
        driver.set_lag(Lag::UntilWaitedFor);
        let kernels = Kernels::load(0);
        for (flags, held) in [(0, 64 * MIB), (VRAMKIT_POOL_RUN_AHEAD, 32 * MIB)] {
            let pool = Pool::with(PoolOptions { run_ahead: 16 * MIB, ..flagged(flags) });
            for stream in &[(); 4].map(|()| pool.new_stream()) {
                let block = stream.alloc(16 * MIB);
                kernels.delay(stream.raw);
                stream.free([block]);
            }
            assert_eq!(pool.usage().peak_held, held);
        }
    });
}

#[test]
fn a_plain_pool_reserves_no_addresses() {
    on_test_driver(|driver| {
        let pool = Pool::with(flagged(VRAMKIT_POOL_PLAIN));
        let stream = pool.default_stream(0);
        stream.free([stream.alloc(16 * MIB)]);
        assert_eq!((driver.objects(), driver.held_bytes()), (1, 16 * MIB));
    });
}

#[test]
fn a_small_reservation_is_repeated_as_the_pool_grows() {
    on_test_driver(|driver| {
        let [usual, small] = [0, 16 * MIB].map(|reservation| {
            let pool = Pool::with(PoolOptions { reservation, ..flagged(0) });
            let stream = pool.default_stream(0);
            stream.free([(); 4].map(|()| stream.alloc(16 * MIB)));
            driver.objects()
        });
        assert!(small >= usual + 3, "{small} objects against {usual}");
    });
}

#[test]
fn the_structs_of_a_later_version_are_accepted() {
    #[repr(C)]
    struct Later<T>(T, u64);
    on_driver(|_| {
        let struct_size = size_of::<Later<PoolOptions>>() as u64;
        let options = Later(PoolOptions { struct_size, limit: 8 * MIB, ..flagged(0) }, 0);
        let mut handle = null_mut();
        ok!(vramkit_pool_create_with(0, &options.0, &mut handle));
        let pool = Pool(handle);

        let struct_size = size_of::<Later<PoolUsage>>() as u64;
        let mut usage = Later(PoolUsage { struct_size, ..Default::default() }, 77);
        ok!(vramkit_pool_usage(pool.0, &mut usage.0));
        assert_eq!((usage.0.struct_size, usage.0.limit, usage.1), (struct_size, 8 * MIB, 77));
    });
}

#[test]
fn trims_and_limits_give_back_what_they_say() {
    on_test_driver(|driver| {
        let pool = Pool::new(64 * MIB);
        let stream = pool.new_stream();
        let held_and_limit = || (driver.held_bytes(), pool.usage().limit);
        stream.free([stream.alloc(64 * MIB)]);
        ok!(vramkit_pool_trim_to(pool.0, 48 * MIB));
        assert_eq!(held_and_limit(), (48 * MIB, 64 * MIB));
        ok!(vramkit_pool_set_limit(pool.0, 16 * MIB));
        assert_eq!(held_and_limit(), (16 * MIB, 16 * MIB));
        assert_failed(stream.failed_alloc(32 * MIB, None), VRAMKIT_OUT_OF_MEMORY, "16.0 MiB");
        ok!(vramkit_pool_set_limit(pool.0, 0));
        stream.free([stream.alloc(128 * MIB)]);
        ok!(vramkit_pool_trim(pool.0));
        assert_eq!(held_and_limit(), (0, 0));
    });
}

#[test]
fn a_peer_can_write_a_block_once_it_is_granted_access() {
    on_test_driver(|driver| {
        let (pool, peer) = (Pool::new(0), CudaDevice::new(1).unwrap());
        let (stream, peer_stream) = (pool.new_stream(), peer.create_stream().unwrap());
        let block = stream.alloc(64);
        // SAFETY: the stream is alive, and the test driver checks the range.
        let write = || unsafe { peer.fill(peer_stream, address(block), 64, 1) }.is_ok();
        assert_eq!((write(), driver.take_faults()), (false, 1));
        ok!(vramkit_pool_grant_peer(pool.0, 1));
        assert!(write());
        peer.synchronize().unwrap();
        stream.free([block]);
    });
}

/// The user data of a pressure callback.
struct Cache<'a> {
    stream: &'a Stream,
    blocks: RefCell<Vec<Block>>,
    /// The requested and the live bytes of each call.
    calls: RefCell<Vec<(u64, u64)>>,
    /// A hook that the next call removes.
    doomed: Cell<*mut PressureHandle>,
    releases: Cell<u32>,
}

impl<'a> Cache<'a> {
    fn new(stream: &'a Stream, blocks: usize) -> Self {
        let blocks = RefCell::new((0..blocks).map(|_| stream.alloc(4 * MIB)).collect());
        Self {
            stream,
            blocks,
            calls: Default::default(),
            doomed: Cell::default(),
            releases: 0.into(),
        }
    }

    fn add_to(&self, pool: &Pool) -> *mut PressureHandle {
        let (data, mut hook) = (from_ref(self).cast_mut().cast(), null_mut());
        ok!(vramkit_pressure_hook_add(pool.0, Some(evict), Some(release), data, &mut hook));
        hook
    }
}

unsafe extern "C" fn evict(data: *mut c_void, requested: u64, usage: *const PoolUsage) -> i32 {
    // SAFETY: the cache outlives its hook, and the library lends the usage.
    let (cache, usage) = unsafe { (&*data.cast::<Cache>(), *usage) };
    cache.calls.borrow_mut().push((requested / MIB, usage.live / MIB));
    if !cache.doomed.get().is_null() {
        ok!(vramkit_pressure_hook_remove(cache.doomed.take()));
    }
    assert_eq!(cache.releases.get(), 0);
    let block = cache.blocks.borrow_mut().pop();
    cache.stream.free(block);
    block.is_some().into()
}

unsafe extern "C" fn release(data: *mut c_void) {
    // SAFETY: the cache outlives its hook.
    unsafe { &*data.cast::<Cache>() }.releases.update(|count| count + 1);
}

#[test]
fn a_cache_evicts_until_the_request_fits_and_not_after_its_removal() {
    on_driver(|_| {
        let pool = Pool::new(16 * MIB);
        let stream = pool.new_stream();
        let cache = Cache::new(&stream, 4);
        let hook = cache.add_to(&pool);
        let block = stream.alloc(8 * MIB);
        assert_eq!((cache.calls.take(), cache.releases.get()), (vec![(8, 16), (8, 12)], 0));

        ok!(vramkit_pressure_hook_remove(hook));
        assert_eq!(stream.failed_alloc(4 * MIB, None), VRAMKIT_OUT_OF_MEMORY);
        assert_eq!((cache.calls.take(), cache.releases.get()), (vec![], 1));
        stream.free(cache.blocks.take().into_iter().chain([block]));
    });
}

#[test]
fn the_data_of_a_removed_callback_is_released_only_after_its_running_call() {
    on_driver(|_| {
        let pool = Pool::new(4 * MIB);
        let stream = pool.new_stream();
        let cache = Cache::new(&stream, 1);
        cache.doomed.set(cache.add_to(&pool));
        stream.free([stream.alloc(4 * MIB)]);
        assert_eq!((cache.calls.take(), cache.releases.get()), (vec![(4, 4)], 1));
    });
}

#[test]
fn graphs_that_join_a_group_share_its_memory() {
    on_driver(|_| {
        cuda::Context::primary().make_current();
        let (pool, kernels, mut group) = (Pool::new(16 * MIB), Kernels::load(0), null_mut());
        let stream = pool.new_stream();
        ok!(vramkit_graph_group_create(pool.0, &mut group));
        let join = || c!(vramkit_graph_group_join(stream.handle, group));
        pool.assert_refuses(VRAMKIT_INVALID_ARGUMENT, "capturing", join);
        let graphs = [1, 2].map(|value| {
            cuda::begin_capture(stream.raw, CaptureMode::Global);
            assert_eq!(join(), VRAMKIT_OK);
            let block = stream.alloc(16 * MIB);
            kernels.write(stream.raw, address(block), 16 * MIB, value);
            kernels.check(stream.raw, address(block), 16 * MIB, value);
            stream.free([block]);
            cuda::end_capture(stream.raw).unwrap()
        });
        ok!(vramkit_graph_group_destroy(group));
        graphs.iter().for_each(|graph| graph.launch(stream.raw));
        assert_eq!((kernels.wrong_words(), pool.usage().kept_for_graphs), (0, 16 * MIB));
    });
}
