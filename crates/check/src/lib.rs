//! A checking mode for any allocator. It finds writes out of bounds and after a free, double frees
//! and leaks, and names the block and its [`Label`](vramkit_core::Label).
//!
//! ```
//! use vramkit_check::{Checked, Side};
//! use vramkit_core::{Device, Direct, Label};
//!
//! let gpu = vramkit_sim::SimDevice::default();
//! let checked = Checked::new(Direct::new(gpu.clone()))?;
//! let stream = checked.stream()?;
//! let logits = Label::scope("head", || stream.zeroed::<u8>(1000))?;
//!
//! // SAFETY: this is one byte too many, which lands in the guard band.
//! unsafe { gpu.fill(stream.raw(), logits.ptr(), 1001, 0) }?;
//!
//! let damage = &checked.check()?[0];
//! assert_eq!((damage.block.label.as_str(), damage.side, damage.offset), ("head", Side::Right, 0));
//! # Ok::<(), vramkit_core::Error>(())
//! ```
//!
//! # How it works
//!
//! - Each block lies between two guard bands of [`GUARD_BYTE`].
//! - A freed block is filled with [`POISON_BYTE`] after the work of all its streams, and goes into
//!   a quarantine. No stream of the program is made to wait for another.
//! - Bands and poison are inspected when the block leaves the quarantine, at
//!   [`check`](Checked::check), and when the last handle is dropped.
//! - Each [`Finding`] is reported once: to a [callback](CheckedBuilder::on_finding), or else
//!   through the `log` crate, or else on standard error.
//!
//! # The cost
//!
//! A block takes 1 KiB more, three fills and at least three copies to the host. A free that
//! overfills the quarantine makes the host wait for the work of its oldest blocks, and so does a
//! request that would otherwise fail. Work that itself waits for the host can deadlock there.
//!
//! # The catch
//!
//! - It sees writes, not reads. A write that jumps over a band, or that stores the pattern's own
//!   byte, is missed. So is a write after free that lands before the poison or after the
//!   quarantine.
//! - A block that is allocated during a graph capture has no bands, as nothing tells when the graph
//!   has run. If the same stream frees it in that capture, each launch poisons it.
//! - Any other block that a live graph uses is not poisoned. Nor is one that is freed while one of
//!   its streams captures, or that another thread's per-thread stream uses. Their bands are still
//!   inspected.
//! - A forgotten buffer keeps its stream, and so the allocator, alive for good. Only
//!   [`leaks`](Checked::leaks) shows it.

mod builder;
mod checked;
mod finding;
mod lane;
mod order;
mod quarantine;
mod record;
mod shared;

pub use builder::CheckedBuilder;
pub use checked::Checked;
pub use finding::{BlockInfo, Damage, Finding, Side};
pub use lane::CheckedLane;
pub use record::POISON_BYTE;
pub use vramkit_core::guard::GUARD_BYTE;
