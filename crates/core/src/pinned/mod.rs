//! Pinned host memory: a device made of it, and buffers in it that the host may use.

mod buffer;
mod copies;
mod device;

pub use buffer::PinnedBuffer;
pub use device::{PinHost, Pinned};
