//! The pool's Rust interfaces, each over streams of one pool.

use std::iter;

use anyhow::Result;
use vramkit::{Allocator, Block, Buffer, Device, DevicePtr, Pool, Request, Stream};

use crate::Interface;

type Streams<D> = Vec<Stream<Pool<D>>>;

/// The streams of a new pool as a trace numbers them: the legacy stream, then new ones.
pub fn open_streams<D: Device + Clone>(device: &D, count: usize) -> Result<Streams<D>> {
    let pool = Pool::new(device.clone())?;
    let others = (1..count).map(|_| pool.stream());
    Ok(iter::once(Stream::legacy(pool.clone())).chain(others).collect::<Result<_, _>>()?)
}

fn peak_held<D: Device>(streams: &Streams<D>) -> Option<u64> {
    Some(streams.first()?.allocator().usage().peak_held)
}

/// Typed buffers. A declared use also orders the two streams, which no other interface does.
pub struct Buffers<D: Device>(pub Streams<D>);

impl<D: Device> Interface for Buffers<D> {
    type Block = Buffer<u8, Pool<D>>;

    #[inline]
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<Self::Block> {
        Ok(self.0[stream].unspecified(bytes.try_into()?)?)
    }

    unsafe fn record_use(&mut self, stream: usize, block: &Self::Block) -> Result<()> {
        Ok(block.use_on(&self.0[stream]).map(drop)?)
    }

    #[inline]
    unsafe fn free(&mut self, _stream: usize, block: Self::Block) -> Result<()> {
        drop(block);
        Ok(())
    }

    fn peak_held(&self) -> Option<u64> {
        peak_held(&self.0)
    }
}

/// The [`Allocator`] trait, whose blocks carry a token that spares the pool a search.
pub struct Tokens<D: Device>(pub Streams<D>);

impl<D: Device> Interface for Tokens<D> {
    type Block = Block;

    #[inline]
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<Block> {
        let stream = &self.0[stream];
        Ok(stream.allocator().allocate(stream.lane(), Request::new(bytes))?)
    }

    unsafe fn record_use(&mut self, stream: usize, block: &Block) -> Result<()> {
        let stream = &self.0[stream];
        // SAFETY: the caller's promise.
        Ok(unsafe { stream.allocator().record_use(stream.lane(), *block) }?)
    }

    #[inline]
    unsafe fn free(&mut self, stream: usize, block: Block) -> Result<()> {
        let stream = &self.0[stream];
        // SAFETY: the caller's promise.
        Ok(unsafe { stream.allocator().free(stream.lane(), block) }?)
    }

    fn peak_held(&self) -> Option<u64> {
        peak_held(&self.0)
    }
}

/// The bare pointers of [`PoolStream`](vramkit::PoolStream).
pub struct Pointers<D: Device>(pub Streams<D>);

impl<D: Device> Interface for Pointers<D> {
    type Block = DevicePtr;

    #[inline]
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<DevicePtr> {
        Ok(self.0[stream].lane().allocate(Request::new(bytes))?)
    }

    unsafe fn record_use(&mut self, stream: usize, block: &DevicePtr) -> Result<()> {
        Ok(self.0[stream].lane().record_use(*block)?)
    }

    #[inline]
    unsafe fn free(&mut self, stream: usize, block: DevicePtr) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0[stream].lane().free(block) }?)
    }

    fn peak_held(&self) -> Option<u64> {
        peak_held(&self.0)
    }
}
