use std::fmt;

use vramkit_core::guard::Band;
use vramkit_core::{DevicePtr, Label};

/// A block, as the program knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockInfo {
    /// Its place among the allocator's requests, from 1. A run that repeats gives it the same.
    pub id: u64,
    /// Its first byte.
    pub ptr: DevicePtr,
    /// The size that was asked for.
    pub bytes: u64,
    /// The label that it was allocated under.
    pub label: Label,
}

/// Where a stray write has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// In the band before the block.
    Left,
    /// In the band after the block, which begins at the first byte that was not asked for.
    Right,
    /// In the block itself, after its free.
    Inside,
}

impl From<Band> for Side {
    fn from(band: Band) -> Self {
        match band {
            Band::Left => Self::Left,
            Band::Right => Self::Right,
        }
    }
}

/// Bytes that nothing should have written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The block that they belong to. A neighbour's work may be to blame.
    pub block: BlockInfo,
    /// Where they are.
    pub side: Side,
    /// The first changed byte, from the start of the band or of the freed block.
    pub offset: u64,
}

/// A fault of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// A stray write.
    Damage(Damage),
    /// A block that was still live when the last handle of its allocator was dropped.
    Leak(BlockInfo),
}

impl fmt::Display for BlockInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, ptr, bytes, label } = self;
        write!(f, "block {id} ({label}, {bytes} bytes at {ptr:?})")
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (when, place) = match self.side {
            Side::Left => ("before its start", " of the left guard band"),
            Side::Right => ("past its end", " of the right guard band"),
            Side::Inside => ("after its free", ""),
        };
        write!(f, "{} was written {when}, at offset {}{place}", self.block, self.offset)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damage(damage) => damage.fmt(f),
            Self::Leak(block) => write!(f, "{block} was never freed"),
        }
    }
}
