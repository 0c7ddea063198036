//! The C ABI of vramkit: the pool on a CUDA device.
//!
//! `cargo build --release -p vramkit-capi` gives `libvramkit_capi.so` and `libvramkit_capi.a`. The
//! header is `include/vramkit.h`. There is no allocator logic here, and no panic leaves a call.

mod graph_group;
mod options;
mod pool;
mod pressure;
mod status;
mod stream;
mod usage;

pub use graph_group::*;
pub use options::*;
pub use pool::*;
pub use pressure::*;
pub use status::*;
pub use stream::*;
pub use usage::*;

/// The version of this ABI. It changes only when a program built for the last one would break.
pub const VRAMKIT_ABI_VERSION: u32 = 1;

/// The `VRAMKIT_ABI_VERSION` that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn vramkit_abi_version() -> u32 {
    VRAMKIT_ABI_VERSION
}
