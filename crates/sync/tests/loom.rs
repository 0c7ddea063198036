//! Every interleaving of the spin lock's holders. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;
use vramkit_sync::SpinLock;

/// loom reports any two accesses to the cell that the lock has not ordered.
type Counter = SpinLock<UnsafeCell<u32>>;

/// Adds one, lets others run midway, and gives the count that it found.
fn count(counter: &Counter) -> u32 {
    let cell = counter.lock();
    // SAFETY: the guard keeps other threads away from the cell.
    let found = cell.with(|value| unsafe { *value });
    thread::yield_now();
    // SAFETY: as above.
    cell.with_mut(|value| unsafe { *value = found + 1 });
    found
}

#[test]
fn each_holder_of_the_spin_lock_sees_the_last_one_s_writes() {
    loom::model(|| {
        let counter = Arc::new(Counter::default());
        let other = thread::spawn({
            let counter = counter.clone();
            move || count(&counter)
        });
        let mut found = [count(&counter), count(&counter), other.join().unwrap()];
        found.sort_unstable();
        assert_eq!(found, [0, 1, 2]);
    });
}
