//! Allocation traces: what a job allocated and freed, in host order, to run again on any allocator.
//!
//! A [`Trace`] is checked as it is read or built, so a replay can fail only in the allocator.
//! It takes 20 bytes an event, whatever ids and stream numbers the job used.
//!
//! ```
//! use vramkit_core::Direct;
//! use vramkit_sim::SimDevice;
//! use vramkit_trace::{Limits, Replay, read_trace};
//!
//! let text = "op,id,bytes,stream\nalloc,0,4096,0\nalloc,1,1024,7\nfree,0,,\n";
//! let trace = read_trace(text.as_bytes(), Limits::default())?;
//! let summary = Replay::new(&trace, Direct::new(SimDevice::default()))?.run()?;
//! assert_eq!((summary.events, summary.peak_live_bytes), (3, 5120));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod error;
mod limits;
mod lines;
mod peers;
mod replay;
pub mod table;
mod trace;
mod trace_csv;

pub use builder::TraceBuilder;
pub use error::{Cause, ReadError};
pub use limits::Limits;
pub use peers::{PeerResult, read_peers};
pub use replay::{Observed, Replay, ReplayError};
pub use trace::{Event, Slot, StreamIndex, Summary, Trace};
pub use trace_csv::read_trace;
