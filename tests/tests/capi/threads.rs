//! Threads, their contexts, and the streams 0, 1 and 2.

use std::ptr::null_mut;
use std::thread;

use vramkit_capi::*;
use vramkit_tests::cuda::Context;
use vramkit_tests::{Kernels, on_driver};

use crate::library::{MIB, Pool, Stream, address, assert_failed, c, last_error, ok};

#[test]
fn each_thread_keeps_the_text_of_its_own_last_failure() {
    on_driver(|_| {
        assert_failed(c!(vramkit_pool_trim(null_mut())), VRAMKIT_INVALID_ARGUMENT, "`pool`");
        let other = thread::spawn(|| {
            assert_eq!(last_error(), "");
            c!(vramkit_stream_close(null_mut()));
            last_error()
        });
        assert_eq!(other.join().unwrap(), "`stream` is null");
        drop(Pool::new(0));
        assert_eq!(last_error(), "`pool` is null");
    });
}

#[test]
fn no_call_needs_a_context_or_changes_the_callers() {
    on_driver(|_| {
        for context in [Context::NONE, Context::other(), Context::primary()] {
            context.make_current();
            let unchanged = || assert_eq!(Context::current(), context);
            for flags in [0, VRAMKIT_POOL_PLAIN] {
                let pool = Pool::with(PoolOptions { flags, limit: 16 * MIB, ..Default::default() });
                unchanged();
                let user = pool.new_stream();
                for number in 0..3 {
                    let stream = pool.default_stream(number);
                    let block = stream.alloc(16 * MIB);
                    unchanged();
                    assert_eq!(stream.failed_alloc(64, None), VRAMKIT_OUT_OF_MEMORY);
                    ok!(vramkit_record_use(user.handle, block));
                    stream.free([block]);
                    unchanged();
                    ok!(vramkit_pool_trim(pool.0));
                }
                unchanged();
            }
            unchanged();
        }
    });
}

/// Takes all of a pool of 8 MiB, and frees it with a check of its contents still queued.
fn use_whole_pool(kernels: &Kernels, stream: &Stream, value: u8) {
    let block = stream.alloc(8 * MIB);
    kernels.write(stream.raw, address(block), 8 * MIB, value);
    kernels.delay(stream.raw);
    kernels.check(stream.raw, address(block), 8 * MIB, value);
    stream.free([block]);
}

#[test]
fn streams_0_and_1_are_one_stream() {
    on_driver(|driver| {
        let (pool, kernels) = (Pool::new(8 * MIB), Kernels::load(0));
        let streams = [0, 1].map(|number| pool.default_stream(number));
        for value in 0..4 {
            use_whole_pool(&kernels, &streams[value % 2], value as u8);
        }
        assert!(driver.is_none_or(|driver| driver.host_waits() + driver.stream_waits() == 0));
        assert_eq!(kernels.wrong_words(), 0);
    });
}

#[test]
fn stream_2_is_that_of_the_calling_thread() {
    on_driver(|_| {
        let (pool, kernels) = (Pool::new(8 * MIB), Kernels::load(0));
        let stream = pool.default_stream(2);
        for value in 0..3 {
            use_whole_pool(&kernels, &stream, value);
            thread::scope(|scope| {
                scope.spawn(|| use_whole_pool(&kernels, &stream, !value)).join().unwrap();
            });
        }
        assert_eq!(kernels.wrong_words(), 0);
    });
}

#[test]
fn threads_may_share_one_stream_handle() {
    on_driver(|_| {
        let (pool, kernels) = (Pool::new(0), Kernels::load(0));
        let stream = pool.new_stream();
        let churn = |value| {
            for bytes in [512, 70_000, 3 * MIB].repeat(50) {
                let block = stream.alloc(bytes);
                kernels.write(stream.raw, address(block), bytes, value);
                kernels.check(stream.raw, address(block), bytes, value);
                stream.free([block]);
            }
        };
        thread::scope(|scope| (0..4).for_each(|value| drop(scope.spawn(move || churn(value)))));
        assert_eq!((kernels.wrong_words(), pool.usage().live), (0, 0));
    });
}
