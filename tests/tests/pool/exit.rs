//! The pool, its buffers and the driver may go in any order.

use std::sync::Mutex;

use vramkit_tests::{on_driver, repeat};

use crate::rig::{Filled, MIB, Pool, Rig, per_thread_stream, streams, with_rig};

static PROCESS_WIDE: Mutex<Option<(Filled, Pool)>> = Mutex::new(None);

/// A panic here aborts the process, which fails the test.
extern "C" fn drop_at_exit() {
    drop(PROCESS_WIDE.lock().unwrap().take().expect("the test has stored its pool"));
}

#[test]
fn a_process_wide_pool_is_dropped_after_the_driver_has_shut_down() {
    repeat(50, || {
        on_driver(|driver| {
            // Handlers run in reverse, so this one follows those of a real driver, which loads
            // next.
            // SAFETY: the handler is a function of this program.
            assert_eq!(unsafe { libc::atexit(drop_at_exit) }, 0);
            let rig = Rig::new(driver);
            let pool = rig.pool(256 * MIB);
            let live = rig.filled(&pool.stream().unwrap(), 16 * MIB);
            // The thread's exit must close this stream, with the test driver already shut down.
            rig.free_under_slow_check(rig.filled(&per_thread_stream(&pool), 32 * MIB));
            assert_eq!((pool.usage().live, pool.usage().held), (16 * MIB, 48 * MIB));
            *PROCESS_WIDE.lock().unwrap() = Some((live, pool));
            if let Some(driver) = driver {
                driver.shut_down();
            }
        });
    });
}

#[test]
fn a_buffer_outlives_every_other_handle_of_its_pool() {
    with_rig(|rig| {
        let pool = rig.pool(256 * MIB);
        let [stream] = streams(&pool);
        let live = rig.filled(&stream, 16 * MIB);
        drop((rig.filled(&stream, 32 * MIB), stream, pool));

        rig.check([&live]);
        rig.verify();
        // This ends the pool, which must not unmap anything under the check.
        rig.free_under_slow_check(live);
    });
}
