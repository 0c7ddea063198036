//! In the child of a `fork` some driver calls seem to succeed and others hang, so none is made.

use std::sync::OnceLock;

use vramkit_core::{DeviceError, DeviceResult};
use vramkit_sync::ForkWatch;

static WATCH: OnceLock<ForkWatch> = OnceLock::new();

#[inline]
pub(crate) fn check() -> DeviceResult<()> {
    if WATCH.get().is_some_and(ForkWatch::has_forked) { Err(DeviceError::forked()) } else { Ok(()) }
}

/// Makes `check` fail in the children of later forks.
pub(crate) fn watch() {
    WATCH.get_or_init(ForkWatch::started);
}
