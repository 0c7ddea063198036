use std::ops::{Deref, DerefMut};

/// A lock whose readers write to different cache lines, so they do not slow each other down.
#[derive(Debug)]
pub(crate) struct ReadMostly<T>(Lock<T>);

#[cfg(not(loom))]
type Lock<T> = crossbeam_utils::sync::ShardedLock<T>;
// loom cannot see inside crossbeam, so it gets a lock with the same guarantees.
#[cfg(loom)]
type Lock<T> = vramkit_sync::Mutex<T>;

impl<T> ReadMostly<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Lock::new(value))
    }

    #[inline]
    pub(crate) fn read(&self) -> impl Deref<Target = T> {
        #[cfg(not(loom))]
        return self.0.read().unwrap_or_else(std::sync::PoisonError::into_inner);
        #[cfg(loom)]
        return self.0.lock();
    }

    pub(crate) fn write(&self) -> impl DerefMut<Target = T> {
        #[cfg(not(loom))]
        return self.0.write().unwrap_or_else(std::sync::PoisonError::into_inner);
        #[cfg(loom)]
        return self.0.lock();
    }
}
