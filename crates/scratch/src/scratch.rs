use std::fmt;

use smallvec::SmallVec;
use vramkit_core::guard::{Band, Guarded};
use vramkit_core::{Allocator, Block, Capture, DevicePtr, Request, Result, Stream};

use crate::tally::{Fund, Tally};

/// The temporary buffers of one operation, from [`Budget::scratch`](crate::Budget::scratch).
///
/// Dropping it frees them all, after the work queued by then. The host does not wait, so drop it
/// as soon as the operation is launched.
pub struct Scratch<'a, A: Allocator> {
    stream: &'a Stream<A>,
    tally: Tally<&'a Fund>,
    blocks: SmallVec<[Block; 8]>,
    band: u64,
    /// Each with the damage that was repaired but not yet reported, as a check failed half way.
    guarded: Vec<(Guarded, [Option<Damage>; 2])>,
}

/// A write that missed a scratch buffer and landed in a guard band.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The buffer.
    pub ptr: DevicePtr,
    /// Its size.
    pub bytes: u64,
    /// The band that was written.
    pub band: Band,
    /// The first changed byte, from the start of that band.
    pub offset: u64,
}

impl<'a, A: Allocator> Scratch<'a, A> {
    #[inline]
    pub(crate) fn new(stream: &'a Stream<A>, tally: Tally<&'a Fund>, band: u64) -> Self {
        Self { stream, tally, blocks: SmallVec::new(), band, guarded: Vec::new() }
    }

    /// A buffer of `bytes` with unspecified contents, which lasts until this scratch is dropped.
    ///
    /// Zero bytes always succeeds, and gives null. A request beyond what
    /// [remains](Self::remaining) is [`OverBudget`](vramkit_core::Error::OverBudget) and never
    /// reaches the allocator. After any failure the scratch is as it was.
    #[inline]
    pub fn allocate(&mut self, bytes: u64) -> Result<DevicePtr> {
        self.request(Request::new(bytes))
    }

    /// Like [`allocate`](Self::allocate), for a request with more conditions, such as an alignment.
    #[inline(always)]
    pub fn request(&mut self, request: Request) -> Result<DevicePtr> {
        if request.bytes == 0 {
            return Ok(DevicePtr::NULL);
        }
        // Bands that a graph fills would look damaged until it has run.
        if self.band > 0 && self.stream.capture()? == Capture::None {
            return self.request_guarded(request);
        }
        self.tally.spend(request.bytes, 0, || {
            let block = self.stream.allocator().allocate(self.stream.lane(), request)?;
            self.blocks.push(block);
            Ok(block.ptr)
        })
    }

    #[cold]
    fn request_guarded(&mut self, request: Request) -> Result<DevicePtr> {
        let (allocator, lane) = (self.stream.allocator(), self.stream.lane());
        let guarded = self.tally.spend(request.bytes, 0, || {
            let guarded = Guarded::allocate(allocator, lane, request, self.band)?;
            // SAFETY: the block is new on this open stream, and is freed only if nobody gets it.
            unsafe {
                let filled = guarded.fill_bands(allocator.device(), self.stream.raw());
                filled.inspect_err(|_| allocator.discard(lane, guarded.outer()))?;
            }
            Ok(guarded)
        })?;
        self.blocks.push(guarded.outer());
        self.guarded.push((guarded, [None; 2]));
        Ok(guarded.ptr())
    }

    /// Lets another stream of the allocator use the buffers taken so far, as
    /// [`Buffer::use_on`](vramkit_core::Buffer::use_on) does for one.
    pub fn use_on(&self, stream: &Stream<A>) -> Result<()> {
        // SAFETY: the blocks came from this stream's allocator, and are live until the drop.
        unsafe { self.stream.lend(&self.blocks, stream) }
    }

    /// Lists the damaged [guard bands](crate::Budget::with_guard_bands) and fills them again, so
    /// that each write is reported once. Buffers that were taken in a graph capture have no bands.
    ///
    /// If there are bands, the host waits for the work on the scratch's own stream, which is an
    /// error during a capture. What a failed check has found comes with the next.
    pub fn check(&mut self) -> Result<Vec<Damage>> {
        for (guarded, found) in &mut self.guarded {
            let (ptr, bytes) = (guarded.ptr(), guarded.bytes());
            let note =
                |band, offset| found[band as usize] = Some(Damage { ptr, bytes, band, offset });
            // SAFETY: the block is live, and this is the stream that filled its bands.
            unsafe { guarded.inspect_bands(self.stream, note) }?;
        }
        Ok(self.guarded.iter_mut().flat_map(|(_, found)| std::mem::take(found)).flatten().collect())
    }

    /// The most that this operation can take in all.
    pub fn limit(&self) -> u64 {
        self.tally.limit()
    }

    /// The sum of the requests that were granted.
    pub fn total(&self) -> u64 {
        self.tally.total()
    }

    /// The largest request that the budget would grant now. Others may take shared bytes first.
    pub fn remaining(&self) -> u64 {
        self.tally.remaining()
    }

    /// The stream that the buffers are allocated on and are freed on.
    pub fn stream(&self) -> &'a Stream<A> {
        self.stream
    }
}

impl<A: Allocator> Drop for Scratch<'_, A> {
    #[inline]
    fn drop(&mut self) {
        for &block in &self.blocks {
            // SAFETY: the block came from this allocator and is freed only here. `use_on` declared
            // the other streams that use it.
            unsafe { self.stream.allocator().discard(self.stream.lane(), block) };
        }
    }
}

impl<A: Allocator> fmt::Debug for Scratch<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scratch({} of {} bytes)", self.total(), self.limit())
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ptr, bytes, band, offset } = self;
        let side = if *band == Band::Left { "left" } else { "right" };
        write!(
            f,
            "the {side} guard band of {bytes} bytes at {ptr:?} was written at offset {offset}"
        )
    }
}
