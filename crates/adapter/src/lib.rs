//! One set of GPU pools for frameworks that keep only addresses, such as PyTorch and CuPy.
//!
//! Such a framework frees with an address alone, reads exact statistics all the time, and may let
//! another allocator serve some of its blocks. An [`Adapter`] has a pool for each GPU, opened on
//! first use, and one ledger of all blocks.
//!
//! ```
//! use vramkit_adapter::Adapter;
//! use vramkit_core::RawStream;
//! use vramkit_sim::SimDevice;
//!
//! let adapter = Adapter::new(|_ordinal| Ok(SimDevice::default()));
//! // SAFETY: the legacy stream is never destroyed.
//! let stream = unsafe { adapter.open(0, RawStream::LEGACY, ()) }?;
//!
//! let ptr = adapter.allocate(&stream, 1000)?;
//! // SAFETY: no work uses the block.
//! unsafe { adapter.free(ptr) }?;
//! assert_eq!(adapter.statistics(0)?.all.requested.peak, 1000);
//! # Ok::<(), vramkit_core::Error>(())
//! ```
//!
//! Each allocation and each free takes one short lock, which all threads and GPUs share.

mod adapter;
pub mod boundary;
mod gpu;
mod growing;
mod ledger;
mod opener;
mod parking;
mod recording;
#[cfg(target_os = "linux")]
mod sharing;
mod statistics;
mod stream;
mod tags;

pub use adapter::Adapter;
pub use gpu::Gpu;
pub use growing::GrowableBlock;
pub use ledger::LiveBlock;
pub use recording::Recording;
pub use statistics::{Counter, Counters, Statistics};
pub use stream::AdapterStream;
pub use tags::TagId;
