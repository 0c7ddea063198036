//! What the benchmarks share: the choice of device, the traces, timing and tables.
//!
//! `cargo xtask bench` builds and runs them all. Each time is the best of several rounds in which
//! the contestants take turns, so a busy machine costs them alike.

mod contest;
mod interface;
mod lookups;
mod options;
mod pass;
mod pooled;
mod rounds;
mod table;
mod traces;

pub use contest::{Contestant, compare};
pub use interface::Interface;
pub use lookups::{Lookup, compare_lookups, lookup_keys};
pub use options::{CommonOptions, DeviceOption};
pub use pooled::{Buffers, Pointers, Tokens, open_streams};
pub use rounds::best_of;
pub use table::print_table;
pub use traces::{NamedTrace, TraceOptions};
pub use vramkit_cli::DeviceChoice;
