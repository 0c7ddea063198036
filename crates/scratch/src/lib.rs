//! Temporary device memory for operations, within a budget, from any allocator.
//!
//! The fastest algorithm for a convolution may want gigabytes of workspace, and leave none for its
//! own output. A [`Budget`] refuses it at once, with an error that is not out-of-memory, so the
//! caller can try the next.
//!
//! - A [`Scratch`] serves one operation, and frees its buffers together.
//! - A [`Workspace`] is one buffer that successive operations reuse, and that grows.
//! - [`limit_from_env`] lets the user set the limit.
//!
//! ```
//! use vramkit_core::{Direct, Error, Stream};
//! use vramkit_scratch::Budget;
//!
//! let stream = Stream::new(Direct::new(vramkit_sim::SimDevice::default()))?;
//! let budget = Budget::per_operation(1000);
//!
//! let mut scratch = budget.scratch(&stream);
//! let columns = scratch.allocate(600)?;
//! assert!(matches!(scratch.allocate(600), Err(Error::OverBudget(_))));
//! assert_eq!(scratch.remaining(), 400);
//! // Launch work that uses `columns`. The drop frees it after that work, and does not wait.
//! drop(scratch);
//! # Ok::<(), Error>(())
//! ```
//!
//! # The cost
//!
//! A budget for each operation adds a comparison to a request. A shared one adds an atomic update
//! for each request, and one for the operation's end. Guard bands add two fills to a request, and
//! a check makes the host wait.
//!
//! # The catch
//!
//! A budget counts the bytes that were asked for, from the request to the drop. It leaves out the
//! allocator's rounding, and dropped buffers that queued work or a graph still keeps.

mod budget;
mod environment;
mod scratch;
mod tally;
mod workspace;

pub use budget::Budget;
pub use environment::limit_from_env;
pub use scratch::{Damage, Scratch};
pub use vramkit_core::OverBudget;
pub use vramkit_core::guard::{Band, GUARD_BYTE};
pub use workspace::Workspace;
