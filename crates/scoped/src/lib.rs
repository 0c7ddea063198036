//! One buffer cut into fields, which producers fill apart and one operation then uses whole.
//!
//! An all-reduce over a hundred gradients is far quicker as one call, if they lie side by side. A
//! slab puts them there from the start, so nothing is copied.
//!
//! - A [`Layout`] places the fields, once for all steps.
//! - A [`Slab`] is a buffer with that layout. Any thread can claim a [`Field`] of it, once.
//! - A [`Span`] joins the fields into a view of the whole buffer, and splits into them again.
//! - [`Steps`] keeps a container for each step, where producers find their fields by id.
//! - A [`PlannedSlab`] is for lifetimes that are known: its fields take turns in the same bytes.
//!
//! ```
//! use vramkit_core::{Direct, Stream};
//! use vramkit_scoped::{Layout, Slab, Span};
//!
//! let stream = Stream::new(Direct::new(vramkit_sim::SimDevice::default()))?;
//! let slab = Slab::new(&stream, &Layout::<f32>::new([3, 16])?)?;
//!
//! let (mut bias, mut weights) = (slab.claim(0, 3)?, slab.claim(1, 16)?);
//! bias.copy_from_slice(&stream, &[1.0; 3])?;
//! weights.copy_from_slice(&stream, &[2.0; 16])?;
//!
//! let mut span = Span::concat([bias, weights])?;
//! span.zero_padding(&stream)?;
//! assert_eq!(span.to_vec(&stream)?.iter().sum::<f32>(), 35.0);
//! # Ok::<(), vramkit_scoped::SlabError>(())
//! ```
//!
//! The buffer goes back to its allocator once no claim is expected and every field and span is
//! dropped. It is not reused before the work of any stream that used one of them.
//!
//! # The cost
//!
//! A claim is one atomic operation and a release is another. Handing a field to another stream
//! takes an event or two.
//!
//! # The catch
//!
//! One field keeps the whole buffer, and so does a claim that never comes, until the slab is
//! dropped or its step ends. Padding holds whatever was there before, unless it is zeroed.
//!
//! In the child of a `fork`, the parent's slabs and steps refuse every claim.

mod claims;
mod elements;
mod error;
mod field;
mod layout;
mod lock;
mod planned;
mod shares;
mod slab;
mod span;
mod steps;
mod view;

pub use error::{Result, SlabError};
pub use field::Field;
pub use layout::Layout;
pub use planned::{PlannedField, PlannedSlab};
pub use slab::Slab;
pub use span::{ConcatError, Span};
pub use steps::{Step, Steps};
