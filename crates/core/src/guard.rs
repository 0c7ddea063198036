//! Known bytes in and around a block, and finding out whether they are still there.
//!
//! These are parts for wrappers that look for stray writes, as the checking mode and scratch do.

use crate::{Allocator, Block, Device, DevicePtr, Error, RawStream, Request, Result, Stream};

/// What guard bands hold.
pub const GUARD_BYTE: u8 = 0xFD;

/// The most that one copy brings to the host.
const CHUNK_BYTES: u64 = 1 << 20;

/// One of a block's two guard bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Band {
    /// The band before the block.
    Left,
    /// The band after the block, which begins at the first byte that was not asked for.
    Right,
}

/// A block between two guard bands. It does not free itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guarded {
    outer: Block,
    ptr: DevicePtr,
    bytes: u64,
    band: u64,
}

impl Guarded {
    /// Takes room for `request` and two bands of `band` bytes, which are not yet filled.
    ///
    /// The block is aligned as `allocator` would have aligned it. An out-of-memory report gives the
    /// sizes without the bands.
    pub fn allocate<A: Allocator>(
        allocator: &A,
        lane: &A::Lane,
        request: Request,
        band: u64,
    ) -> Result<Self> {
        let lead = request.alignment.max(allocator.alignment()).round_up(band).unwrap_or(u64::MAX);
        let (extra, mut widened) = (lead.saturating_add(band), request);
        widened.bytes = request.bytes.saturating_add(extra);
        let outer = allocator.allocate(lane, widened).map_err(|mut error| {
            if let Error::OutOfMemory(report) = &mut error {
                report.requested = request.bytes;
                report.largest_fit = report.largest_fit.saturating_sub(extra);
            }
            error
        })?;
        Ok(Self { outer, ptr: DevicePtr(outer.ptr.0 + lead), bytes: request.bytes, band })
    }

    /// The first byte between the bands.
    pub fn ptr(&self) -> DevicePtr {
        self.ptr
    }

    /// The bytes between the bands.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What the allocator granted, to declare and to free.
    pub fn outer(&self) -> Block {
        self.outer
    }

    /// Fills both bands, in stream order. In host memory, which the host may overrun at once, they
    /// are filled when this returns.
    ///
    /// # Safety
    ///
    /// The block was just allocated on `stream`, which belongs to `device` and is alive.
    pub unsafe fn fill_bands(&self, device: &impl Device, stream: RawStream) -> Result<()> {
        for (_, Pattern { at, bytes, value }) in self.bands() {
            // SAFETY: the band lies in the outer block. On the host no work uses a new block.
            unsafe {
                match device.info().host_memory {
                    true => at.on_host().write_bytes(value, bytes as usize),
                    false => device.fill(stream, at, bytes, value)?,
                }
            }
        }
        Ok(())
    }

    /// Gives `found` each damaged side, with the offset of the first changed byte from that band's
    /// start, and fills that band again. The host waits for `stream`.
    ///
    /// # Safety
    ///
    /// The block is live, and `stream` is of its device and follows the filling of the bands. It
    /// is the block's own stream, a declared user, or the stream that will free it.
    pub unsafe fn inspect_bands<A: Allocator>(
        &self,
        stream: &Stream<A>,
        mut found: impl FnMut(Band, u64),
    ) -> Result<()> {
        for (side, band) in self.bands() {
            // SAFETY: the band lies in the block, for which the caller vouches.
            unsafe { band.inspect(stream, band.bytes, |offset| found(side, offset)) }?;
        }
        Ok(())
    }

    fn bands(&self) -> impl Iterator<Item = (Band, Pattern)> {
        let band = |at| Pattern { at: DevicePtr(at), bytes: self.band, value: GUARD_BYTE };
        [(Band::Left, band(self.ptr.0 - self.band)), (Band::Right, band(self.ptr.0 + self.bytes))]
            .into_iter()
            .filter(|(_, band)| band.bytes > 0)
    }
}

/// A range that should hold one byte throughout.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// Its first byte.
    pub at: DevicePtr,
    /// Its size.
    pub bytes: u64,
    /// What each byte should be.
    pub value: u8,
}

impl Pattern {
    /// Queues a fill of the range.
    ///
    /// # Safety
    ///
    /// `stream` is alive and may write the range.
    pub unsafe fn fill(self, device: &impl Device, stream: RawStream) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        Ok(unsafe { device.fill(stream, self.at, self.bytes, self.value) }?)
    }

    /// Looks at up to `reach` bytes from each end. If one has changed, gives `found` its offset and
    /// restores the pattern, so that the same write is not found again.
    ///
    /// # Safety
    ///
    /// `stream` may read and write the range.
    pub unsafe fn inspect<A: Allocator>(
        self,
        stream: &Stream<A>,
        reach: u64,
        found: impl FnOnce(u64),
    ) -> Result<()> {
        let head = 0..reach.min(self.bytes);
        let tail = self.bytes.saturating_sub(reach).max(head.end)..self.bytes;
        let mut copy = Vec::new();
        for part in [head, tail] {
            for start in part.clone().step_by(CHUNK_BYTES as usize) {
                copy.resize(CHUNK_BYTES.min(part.end - start) as usize, 0u8);
                // SAFETY: the chunk lies in the range.
                unsafe { stream.read(DevicePtr(self.at.0 + start), &mut copy) }?;
                if let Some(index) = copy.iter().position(|&byte| byte != self.value) {
                    found(start + index as u64);
                    // SAFETY: the stream is open, and the caller lets it write.
                    unsafe { self.fill(stream.allocator().device(), stream.raw()) }?;
                    return stream.synchronize();
                }
            }
        }
        Ok(())
    }
}
