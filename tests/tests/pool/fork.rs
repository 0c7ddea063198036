//! In the child of a fork the pool refuses every request, and reaches neither driver nor lock.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use vramkit_core::Result;
use vramkit_tests::holds_in_forked_child;

use crate::rig::{MIB, Pool, Rig, Stream, per_thread_stream, streams, with_rig};

/// Forks. The child tries each call, and drops one of everything that the pool gives out.
fn fork_and_use(rig: &Rig, pool: Pool, stream: Stream) -> bool {
    let (per_thread, group) = (per_thread_stream(&pool), pool.graph_group());
    let hook = pool.on_pressure(|_| false).unwrap();
    let blocks = [&stream, &per_thread].map(|stream| rig.filled(stream, 4096));
    // A freed block of this size would be a hit, which needs no driver call.
    drop(rig.filled(&stream, 4096));
    let mut owned = Some((blocks, per_thread, stream, group, hook, pool));
    let holds = holds_in_forked_child(|| {
        let (blocks, per_thread, stream, _, _, pool) = owned.as_ref().unwrap();
        let outcomes: [Result<()>; _] = [
            stream.unspecified::<u8>(4096).map(drop),
            stream.unspecified::<u8>(8 << 20).map(drop),
            per_thread.unspecified::<u8>(4096).map(drop),
            blocks[0].buffer.use_on(per_thread).map(drop),
            pool.stream().map(drop),
            pool.trim(),
            pool.set_limit(None),
            pool.grant_peer(0),
            pool.on_pressure(|_| false).map(drop),
            Pool::new(rig.device.clone()).map(drop),
        ];
        for outcome in outcomes {
            assert!(outcome.unwrap_err().to_string().contains("fork"));
        }
        assert_eq!(pool.usage().held, 0);
        drop(pool.graph_group());
        drop(owned.take());
        rig.driver.is_none_or(|driver| driver.calls_after_fork() == 0)
    });
    rig.check(&owned.unwrap().0);
    holds
}

#[test]
fn a_child_gets_errors_that_name_fork_and_may_drop_the_whole_pool() {
    with_rig(|rig| {
        let pool = rig.pool(64 * MIB);
        let [stream] = streams(&pool);
        assert!(fork_and_use(rig, pool, stream));
    });
}

#[test]
fn a_child_does_not_wait_for_the_locks_that_other_threads_held() {
    with_rig(|rig| {
        let pool = rig.pool(64 * MIB);
        let [shared] = streams(&pool);
        let (started, done) = (Barrier::new(3), AtomicBool::new(false));
        let churn = |stream: Stream| {
            started.wait();
            while !done.load(Relaxed) {
                drop([4096, 8 << 20].map(|bytes| stream.unspecified::<u8>(bytes).unwrap()));
                pool.trim().unwrap();
            }
        };
        thread::scope(|scope| {
            let threads = [shared.clone(), per_thread_stream(&pool)]
                .map(|stream| scope.spawn(|| churn(stream)));
            started.wait();
            let forks =
                scope.spawn(|| (0..20).all(|_| fork_and_use(rig, pool.clone(), shared.clone())));
            let outcome = forks.join();
            done.store(true, Relaxed);
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert!(outcome.unwrap());
        });
    });
}
