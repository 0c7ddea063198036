//! Free ranges of an address space: fit, split and join, each in constant time.
//!
//! A [`Heap`] is only arithmetic. It has no lock, never touches the addresses that it manages and
//! does not round: give it multiples of an alignment, and every block has that alignment. It costs
//! 32 bytes for each block and each free range, and 8 KiB besides.
//!
//! ```
//! use vramkit_heap::{Heap, Span};
//!
//! let mut heap = Heap::new();
//! heap.insert(Span::new(4096, 1024)).unwrap();
//! let (block, start) = heap.allocate(256).unwrap();
//! assert_eq!(start, 4096);
//! assert!(heap.allocate(1024).is_none());
//! assert_eq!(heap.free(block), Some(1024)); // joined with the rest
//! ```
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod classes;
mod heap;
mod marks;
mod span;

pub use heap::{Heap, Id};
pub use marks::Marks;
pub use span::Span;
