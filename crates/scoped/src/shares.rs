//! Shared ownership that can be counted in advance.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;

use vramkit_sync::atomic::AtomicUsize;
use vramkit_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Like an `Arc`, but one handle can hold many references, and hands them out with no atomic
/// operation. A slab starts with one for each claim that it expects.
pub struct Shares<T> {
    inner: NonNull<Inner<T>>,
    /// At least 1.
    held: usize,
    owns: PhantomData<Inner<T>>,
}

struct Inner<T> {
    /// The sum of `held` over all handles.
    issued: AtomicUsize,
    value: T,
    /// Read by each use and written by the drop, so that loom reports a drop that is not last.
    #[cfg(loom)]
    witness: loom::cell::UnsafeCell<()>,
}

// SAFETY: as for `Arc`: any thread with a handle can use the value, and may be the one to drop it.
unsafe impl<T: Send + Sync> Send for Shares<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shares<T> {}

impl<T> Shares<T> {
    /// `count` references to `value`, which is at least 1.
    #[inline]
    pub fn new(value: T, count: usize) -> Self {
        assert!(count > 0);
        let inner = Box::new(Inner {
            issued: AtomicUsize::new(count),
            value,
            #[cfg(loom)]
            witness: Default::default(),
        });
        Self { inner: NonNull::from(Box::leak(inner)), held: count, owns: PhantomData }
    }

    /// Moves one reference into a handle of its own, unless it is this handle's last.
    #[inline]
    pub fn split_off(&mut self) -> Option<Self> {
        (self.held > 1).then(|| {
            self.held -= 1;
            Self { held: 1, ..*self }
        })
    }

    /// Whether no other handle is left. All that the others did has then happened.
    #[inline]
    pub fn is_alone(&self) -> bool {
        self.inner().issued.load(Acquire) == self.held
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.inner == other.inner
    }

    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: this handle holds a reference, so the allocation is live.
        unsafe { self.inner.as_ref() }
    }

    #[inline(never)]
    fn free(&mut self) {
        #[cfg(loom)]
        self.inner().witness.with_mut(|_| ());
        // SAFETY: it came from a box. Only the drop of the last handle calls this, and it follows
        // every use through the others.
        drop(unsafe { Box::from_raw(self.inner.as_ptr()) });
    }
}

impl<T> Clone for Shares<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Only forgotten handles can come this far, and wrapping would free the value under them.
        if self.inner().issued.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self { held: 1, ..*self }
    }
}

impl<T> Deref for Shares<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        #[cfg(loom)]
        self.inner().witness.with(|_| ());
        &self.inner().value
    }
}

impl<T> Drop for Shares<T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_alone() || self.inner().issued.fetch_sub(self.held, AcqRel) == self.held {
            self.free();
        }
    }
}
