//! The C ABI of vramkit: the pool on a CUDA device, and the timing cache.
//!
//! `cargo build --release -p vramkit-capi` gives `libvramkit_capi.so` and `libvramkit_capi.a`. The
//! header is `include/vramkit.h`, and `docs/c.md` is the manual. There is no allocator logic here,
//! and no panic leaves a call.
//!
//! Each call gives a status. Here Rust plays the C caller, on the timing cache, which needs no GPU:
//!
//! ```
//! use std::ffi::{CStr, c_void};
//! use std::ptr::{null, null_mut};
//!
//! use vramkit_capi::*;
//!
//! // A real program would launch the candidate between two events.
//! unsafe extern "C" fn run(_user_data: *mut c_void, index: u64, nanoseconds: *mut u64) -> i32 {
//!     // SAFETY: the library gives a writable pointer.
//!     unsafe { nanoseconds.write([900_000, 200_000][index as usize]) };
//!     VRAMKIT_RUN_TIMED
//! }
//!
//! let candidates = [(c"direct", 0), (c"fft", 64 << 20)]
//!     .map(|(name, workspace)| TimingCandidate { name: name.as_ptr(), workspace });
//! let (mut cache, mut best) = (null_mut(), 0);
//! // SAFETY: the texts are C strings, the outputs are writable, and the cache is closed last.
//! unsafe {
//!     let (device, library) = (c"NVIDIA H100".as_ptr(), c"my kernels 1.2".as_ptr());
//!     assert_eq!(vramkit_timing_cache_open(device, library, null(), &mut cache), VRAMKIT_OK);
//!
//!     let (key, all) = (c"3x3, f16".as_ptr(), candidates.as_ptr());
//!     let status =
//!         vramkit_timing_cache_tune(cache, key, 1 << 30, all, 2, Some(run), null_mut(), &mut best);
//!     assert_eq!((status, best), (VRAMKIT_OK, 1));
//!
//!     assert_eq!(vramkit_timing_cache_save(null_mut()), VRAMKIT_INVALID_ARGUMENT);
//!     assert_eq!(CStr::from_ptr(vramkit_last_error()), c"`cache` is null");
//!     assert_eq!(vramkit_timing_cache_close(cache), VRAMKIT_OK);
//! }
//! ```

mod allocator;
mod arguments;
mod bytes;
mod candidates;
mod graph_group;
mod growable;
mod opaque;
mod options;
mod pool;
mod pressure;
mod recording;
#[cfg(target_os = "linux")]
mod sharing;
mod status;
mod stream;
mod tag;
mod timing;
mod tracking;
mod usage;
mod visitor;

pub use allocator::*;
pub use bytes::*;
pub use candidates::*;
pub use graph_group::*;
pub use growable::*;
pub use opaque::*;
pub use options::*;
pub use pool::*;
pub use pressure::*;
pub use recording::*;
#[cfg(target_os = "linux")]
pub use sharing::*;
pub use status::*;
pub use stream::*;
pub use tag::*;
pub use timing::*;
pub use tracking::*;
pub use usage::*;
pub use visitor::*;

/// The version of this ABI. It changes only when a program built for the last one would break.
pub const VRAMKIT_ABI_VERSION: u32 = 1;

/// The `VRAMKIT_ABI_VERSION` that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn vramkit_abi_version() -> u32 {
    VRAMKIT_ABI_VERSION
}
