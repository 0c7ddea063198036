//! Descriptors that the child of a `fork` does not inherit.
//!
//! A child's copy of a connection would keep the leases of a dead parent, its copy of a listener
//! would take calls that nobody answers, and its copy of a page would keep the memory.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult};

type Open = MutexGuard<'static, BTreeSet<RawFd>>;

static OPEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local!(static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Open>>> = const { Cell::new(None) });

/// No code panics under a lock of this crate and leaves its contents half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether this is the child of a process that has shared. It may take no lock of this crate.
pub(crate) fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

/// Fails in the child of a fork, and sees to it that later children know what they are.
pub(crate) fn check_process() -> DeviceResult<()> {
    static WATCH: OnceLock<i32> = OnceLock::new();
    if is_forked() {
        return Err(DeviceError::forked());
    }
    // SAFETY: the child's handler only closes descriptors, and opens a lock that its thread holds.
    let watch = || unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    match *WATCH.get_or_init(watch) {
        0 => Ok(()),
        code => Err(DeviceError::new(
            DeviceErrorKind::Other,
            format!("pthread_atfork failed: {}", io::Error::from_raw_os_error(code)),
        )),
    }
}

extern "C" fn before() {
    HELD_FOR_FORK.set(Some(ManuallyDrop::new(lock(&OPEN))));
}

extern "C" fn in_parent() {
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    FORKED.store(true, Relaxed);
    if let Some(mut open) = HELD_FOR_FORK.take().map(ManuallyDrop::into_inner) {
        // The set is not freed, as the heap may be locked.
        for &descriptor in ManuallyDrop::new(mem::take(&mut *open)).iter() {
            // SAFETY: it is open, and a child neither uses a `Descriptor` nor closes it again.
            unsafe { libc::close(descriptor) };
        }
    }
}

pub(crate) struct Descriptor(ManuallyDrop<OwnedFd>);

impl Descriptor {
    /// Takes what `open` gives. No fork happens meanwhile, so `open` must wait for no peer.
    pub fn open<E>(open: impl FnOnce() -> Result<OwnedFd, E>) -> Result<Self, E> {
        let mut all = lock(&OPEN);
        open().map(|descriptor| Self::enter(descriptor, &mut all))
    }

    /// Like [`open`](Self::open), for a call that gives a value and perhaps a descriptor.
    pub fn open_with<T, E>(
        open: impl FnOnce() -> Result<(T, Option<OwnedFd>), E>,
    ) -> Result<(T, Option<Self>), E> {
        let mut all = lock(&OPEN);
        let (value, descriptor) = open()?;
        Ok((value, descriptor.map(|descriptor| Self::enter(descriptor, &mut all))))
    }

    fn enter(descriptor: OwnedFd, all: &mut Open) -> Self {
        all.insert(descriptor.as_raw_fd());
        Self(ManuallyDrop::new(descriptor))
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !is_forked() {
            let mut all = lock(&OPEN);
            all.remove(&self.0.as_raw_fd());
            // SAFETY: it is dropped only here.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
