//! In the child of a `fork` some driver calls seem to succeed and others hang, so none is made.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vramkit_core::{DeviceError, DeviceResult};

static FORKED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn check() -> DeviceResult<()> {
    if FORKED.load(Relaxed) { Err(DeviceError::forked()) } else { Ok(()) }
}

/// Makes `check` fail in the children of later forks.
#[cfg(unix)]
pub(crate) fn watch() -> DeviceResult<()> {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is allowed in a child.
    match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
        0 => Ok(()),
        code => Err(DeviceError::new(
            vramkit_core::DeviceErrorKind::Other,
            format!("pthread_atfork failed: {}", std::io::Error::from_raw_os_error(code)),
        )),
    }
}

#[cfg(not(unix))]
pub(crate) fn watch() -> DeviceResult<()> {
    Ok(())
}
