use anyhow::Result;

/// An allocator as one kind of caller sees it. Streams are numbered from 0.
pub trait Interface {
    /// What the caller keeps of a live block.
    type Block;

    /// A block for work on `stream`.
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<Self::Block>;

    /// Declares that `stream` uses the block too. An allocator that cannot be told does nothing.
    ///
    /// # Safety
    ///
    /// The block came from this value and is live.
    unsafe fn record_use(&mut self, _stream: usize, _block: &Self::Block) -> Result<()> {
        Ok(())
    }

    /// Frees a block on its own stream.
    ///
    /// # Safety
    ///
    /// The block came from this value and is live, and no work was ever queued on it.
    unsafe fn free(&mut self, stream: usize, block: Self::Block) -> Result<()>;

    /// The most that it has taken from the device, if it takes memory as it goes.
    fn peak_held(&self) -> Option<u64>;
}
