//! The live blocks, with holes between them, among which calls are timed.

use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use vramkit::{Device, Pool, Stream};
use vramkit_benches::Interface;

pub const MIB: u64 = 1 << 20;

/// The pool keeps small and large blocks apart.
pub const SMALL: Range<u64> = 512..8192;
pub const LARGE: Range<u64> = MIB..MIB * 3 / 2;

/// Live blocks, shared evenly among streams.
#[derive(Clone)]
pub struct Crowd {
    pub streams: usize,
    pub blocks: usize,
    pub sizes: Range<u64>,
}

pub struct Live<I: Interface> {
    pub stream: usize,
    pub bytes: u64,
    pub block: I::Block,
}

/// Blocks that were allocated in turn, so that freeing any of `between` leaves a hole of its own.
pub struct Interleaved<I: Interface> {
    pub kept: Vec<Live<I>>,
    pub between: Vec<Live<I>>,
}

impl Crowd {
    /// The streams of a new pool. None is the legacy stream, whose calls are cheaper.
    pub fn open_streams<D: Device>(&self, device: D) -> Result<Vec<Stream<Pool<D>>>> {
        let pool = Pool::new(device)?;
        Ok((0..self.streams).map(|_| pool.stream()).collect::<Result<_, _>>()?)
    }

    /// About the most that the blocks and their holes take.
    pub fn most_bytes(&self) -> u64 {
        2 * self.blocks as u64 * self.sizes.end
    }

    /// Allocates the blocks, stream after stream, and between them those that will be holes.
    pub fn allocate<I: Interface>(&self, interface: &mut I) -> Result<Interleaved<I>> {
        let mut random = Rng::with_seed(1);
        let streams = (0..self.blocks).map(|index| index * self.streams / self.blocks);
        Interleaved::new(interface, streams.map(|stream| (stream, random.u64(self.sizes.clone()))))
    }
}

impl<I: Interface> Interleaved<I> {
    /// Allocates two blocks for each stream and size.
    pub fn new(interface: &mut I, requests: impl Iterator<Item = (usize, u64)>) -> Result<Self> {
        let (mut kept, mut between) = (Vec::new(), Vec::new());
        for (stream, bytes) in requests {
            for list in [&mut between, &mut kept] {
                list.push(Live { stream, bytes, block: interface.allocate(stream, bytes)? });
            }
        }
        Ok(Self { kept, between })
    }

    /// Frees the blocks in between, and gives the others.
    ///
    /// # Safety
    ///
    /// `interface` is the one that allocated them.
    pub unsafe fn make_holes(self, interface: &mut I) -> Result<Vec<Live<I>>> {
        for Live { stream, block, .. } in self.between {
            // SAFETY: the caller's promise, and the benchmark queues no work.
            unsafe { interface.free(stream, block) }?;
        }
        Ok(self.kept)
    }
}
