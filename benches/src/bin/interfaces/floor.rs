use anyhow::{Context, Result};
use offset_allocator::{Allocation, Allocator};
use vramkit::trace::Trace;
use vramkit_benches::Interface;

/// The pool's alignment. In these units, 32 bits reach 2 TiB.
const UNIT: u64 = 512;

/// The least that choosing an offset can cost: one range, with no lock and no streams.
pub struct Floor(Allocator);

impl Floor {
    pub fn new(trace: &Trace) -> Result<Self> {
        // A node for each live block, one for the gap after it, and a few that it keeps back.
        let nodes = u32::try_from(2 * trace.slots() + 8)?;
        Ok(Self(Allocator::with_max_allocs(u32::MAX, nodes)))
    }
}

impl Interface for Floor {
    type Block = Allocation;

    #[inline]
    fn allocate(&mut self, _stream: usize, bytes: u64) -> Result<Allocation> {
        let units = bytes.div_ceil(UNIT).max(1).try_into()?;
        self.0.allocate(units).context("no gap is long enough")
    }

    #[inline]
    unsafe fn free(&mut self, _stream: usize, block: Allocation) -> Result<()> {
        self.0.free(block);
        Ok(())
    }

    fn peak_held(&self) -> Option<u64> {
        None
    }
}
