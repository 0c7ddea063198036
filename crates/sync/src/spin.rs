use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::atomic::AtomicBool;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};

/// A lock for sections of some nanoseconds that never block.
///
/// Taking and releasing it costs one atomic exchange, half of what a mutex costs. A waiter spins,
/// then yields, then sleeps, so a holder that lost its core gets it back.
#[derive(Default)]
pub struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
    /// Written under the lock, so that loom reports holders that are not ordered.
    #[cfg(loom)]
    witness: loom::cell::UnsafeCell<()>,
}

// SAFETY: the lock gives one thread at a time access to the value, which may be sent to it.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    /// An open lock around `value`.
    pub fn new(value: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            #[cfg(loom)]
            witness: Default::default(),
        }
    }

    /// The value, without the lock.
    #[inline]
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        if !self.try_take() {
            self.wait();
        }
        #[cfg(loom)]
        self.witness.with_mut(|_| ());
        SpinGuard { lock: self, borrows: PhantomData }
    }

    /// Unlike a swap, this writes nothing when it fails. loom would take that write to follow the
    /// holder's release, and spin for ever.
    #[inline]
    fn try_take(&self) -> bool {
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn wait(&self) {
        let mut tries = 0u32;
        while self.locked.load(Relaxed) || !self.try_take() {
            match tries {
                _ if cfg!(loom) => crate::thread::yield_now(),
                // Each look takes the cache line from the holder, so the looks get rarer.
                0..8 => (0..1 << tries).for_each(|_| std::hint::spin_loop()),
                8..200 => std::thread::yield_now(),
                // Yielding never reaches a holder of lower priority.
                _ => std::thread::sleep(std::time::Duration::from_micros(50)),
            }
            tries = tries.saturating_add(1);
        }
    }
}

/// Access to the value of a [`SpinLock`], which opens when this is dropped.
pub struct SpinGuard<'a, T> {
    lock: &'a SpinLock<T>,
    borrows: PhantomData<&'a mut T>,
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard is the only one, so nothing else refers to the value.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard is the only one, and it is borrowed mutably.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.locked.store(false, Release);
    }
}
