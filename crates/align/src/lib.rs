//! Checked alignment arithmetic. Nothing here wraps or panics.
//!
//! ```
//! use vramkit_align::{Alignment, Fit, align};
//!
//! assert_eq!(Alignment::new(256)?.round_up(1000), Some(1024));
//! assert_eq!(align(512, 189, 1, 700)?, Some(Fit { address: 512, space: 189 }));
//! assert_eq!(align(512, 190, 1, 700)?, None);
//! # Ok::<(), vramkit_align::AlignError>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]

use core::fmt;

/// A power of two, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Alignment(u64);

impl Alignment {
    /// One byte: any address will do.
    pub const ANY: Self = Self(1);

    /// Fails unless `bytes` is a power of two.
    pub const fn new(bytes: u64) -> Result<Self, AlignError> {
        if bytes.is_power_of_two() {
            Ok(Self(bytes))
        } else {
            Err(AlignError::NotPowerOfTwo(bytes))
        }
    }

    /// An alignment that is checked when the program is compiled.
    pub const fn of_bytes<const BYTES: u64>() -> Self {
        const { assert!(BYTES.is_power_of_two()) };
        Self(BYTES)
    }

    /// The alignment of `T`.
    pub const fn of<T>() -> Self {
        Self(align_of::<T>() as u64)
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The first multiple at or after `value`, or `None` where that passes `u64::MAX`.
    #[inline]
    pub const fn round_up(self, value: u64) -> Option<u64> {
        match value.checked_add(self.0 - 1) {
            Some(sum) => Some(self.round_down(sum)),
            None => None,
        }
    }

    /// The last multiple at or before `value`.
    #[inline]
    pub const fn round_down(self, value: u64) -> u64 {
        value & !(self.0 - 1)
    }

    /// Whether `value` is a multiple.
    #[inline]
    pub const fn divides(self, value: u64) -> bool {
        self.round_down(value) == value
    }
}

/// Where [`align`] placed a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    /// The aligned address.
    pub address: u64,
    /// The bytes from `address` to the end of the space, the block's own included.
    pub space: u64,
}

/// Places `size` bytes at the first multiple of `alignment` within the `space` bytes at `address`.
///
/// Gives `None` where they do not fit. Fails on a zero argument, an alignment that is not a power
/// of two, or a space that runs past `u64::MAX`.
pub fn align(
    alignment: u64,
    size: u64,
    address: u64,
    space: u64,
) -> Result<Option<Fit>, AlignError> {
    for (name, value) in
        [("alignment", alignment), ("size", size), ("address", address), ("space", space)]
    {
        if value == 0 {
            return Err(AlignError::Zero(name));
        }
    }
    let alignment = Alignment::new(alignment)?;
    let end = address.checked_add(space).ok_or(AlignError::Overflow { address, space })?;
    let Some(address) = alignment.round_up(address) else { return Ok(None) };
    Ok(end.checked_sub(address).filter(|&space| space >= size).map(|space| Fit { address, space }))
}

/// An argument that no alignment can be computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlignError {
    /// The named argument was zero.
    Zero(&'static str),
    /// The alignment was not a power of two.
    NotPowerOfTwo(u64),
    /// The space runs past `u64::MAX`.
    Overflow {
        /// Where the space begins.
        address: u64,
        /// Its length.
        space: u64,
    },
}

impl fmt::Display for AlignError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zero(name) => write!(f, "the {name} must not be zero"),
            Self::NotPowerOfTwo(bytes) => {
                write!(f, "an alignment must be a power of two, not {bytes}")
            }
            Self::Overflow { address, space } => {
                write!(f, "{space} bytes at {address:#x} run past the last address")
            }
        }
    }
}

impl core::error::Error for AlignError {}
