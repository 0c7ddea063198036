use vramkit_core::{DeviceError, Error};
use vramkit_sync::{ForkWatch, SpinGuard, SpinLock};

/// A spin lock that refuses the child of a fork, where it may never open.
pub struct ProcessLock<T> {
    /// `None` if it is known to be the parent's.
    watch: Option<ForkWatch>,
    value: SpinLock<T>,
}

impl<T> ProcessLock<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self { watch: Some(ForkWatch::started()), value: SpinLock::new(value) }
    }

    /// A stand-in for a lock of the parent's that the child cannot reach.
    pub fn refusing(value: T) -> Self {
        Self { watch: None, value: SpinLock::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Result<SpinGuard<'_, T>, Error> {
        self.check_process().map(|()| self.value.lock())
    }

    #[inline]
    pub fn into_inner(self) -> Result<T, Error> {
        self.check_process().map(|()| self.value.into_inner())
    }

    #[inline]
    fn check_process(&self) -> Result<(), Error> {
        let has_forked = self.watch.as_ref().is_none_or(ForkWatch::has_forked);
        if has_forked { Err(DeviceError::forked().into()) } else { Ok(()) }
    }
}
