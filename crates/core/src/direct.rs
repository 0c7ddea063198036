use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{
    Alignment, Allocator, Block, Capture, Device, DeviceErrorKind, DevicePtr, Error, OutOfMemory,
    RawStream, Request, Result, Shortage, Usage,
};

const PLAIN_ALIGNMENT: Alignment = Alignment::of_bytes::<256>();

/// The plainest allocator: each block is one allocation of the driver's, and nothing is cached.
///
/// Each call takes tens of microseconds, and a free waits for all running work. It cannot keep a
/// block for a graph, so it refuses every call on a stream that is capturing.
#[derive(Debug)]
pub struct Direct<D>(Arc<Shared<D>>);

#[derive(Debug)]
struct Shared<D> {
    device: D,
    live: AtomicU64,
    peak: AtomicU64,
}

impl<D> Clone for Direct<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A stream that a [`Direct`] allocator serves.
#[derive(Debug)]
pub struct DirectLane<D> {
    allocator: Direct<D>,
    stream: RawStream,
}

impl<D: Device> Direct<D> {
    /// An allocator straight on `device`.
    pub fn new(device: D) -> Self {
        Self(Arc::new(Shared { device, live: AtomicU64::new(0), peak: AtomicU64::new(0) }))
    }

    /// Where the memory is. All that is held is live.
    pub fn usage(&self) -> Usage {
        let (live, peak) = (self.0.live.load(Relaxed), self.0.peak.load(Relaxed));
        Usage { held: live, peak_held: peak, live, peak_live: peak, ..Usage::default() }
    }

    fn check(&self, lane: &DirectLane<D>) -> Result<()> {
        self.0.device.check_process()?;
        if !Arc::ptr_eq(&self.0, &lane.allocator.0) {
            return Err(Error::invalid("the stream belongs to another allocator"));
        }
        // SAFETY: the lane was opened on this device, and its stream outlives it.
        match unsafe { self.0.device.capture(lane.stream) }? {
            Capture::Active(_) => Err(Error::invalid(
                "the direct allocator cannot serve a graph capture; use the pool",
            )),
            Capture::None | Capture::Blocked => Ok(()),
        }
    }

    fn out_of_memory(&self, requested: u64) -> Error {
        let room = self.0.device.available_bytes().unwrap_or(0);
        let largest_fit = self.0.device.info().granularity.round_down(room);
        Box::new(OutOfMemory {
            requested,
            shortage: Shortage::Device,
            room,
            largest_fit,
            usage: self.usage(),
        })
        .into()
    }
}

// SAFETY: the driver keeps its allocations apart, and frees one only after all running work.
unsafe impl<D: Device> Allocator for Direct<D> {
    type Device = D;
    type Lane = DirectLane<D>;

    fn device(&self) -> &D {
        &self.0.device
    }

    fn alignment(&self) -> Alignment {
        PLAIN_ALIGNMENT
    }

    unsafe fn open(&self, stream: RawStream) -> Result<DirectLane<D>> {
        Ok(DirectLane { allocator: self.clone(), stream })
    }

    fn allocate(&self, lane: &DirectLane<D>, request: Request) -> Result<Block> {
        self.check(lane)?;
        if request.bytes == 0 {
            return Ok(Block::EMPTY);
        }
        let padding = request.alignment.get().saturating_sub(PLAIN_ALIGNMENT.get());
        let padded = request.bytes.saturating_add(padding);
        if padded > self.0.device.info().total_bytes {
            return Err(self.out_of_memory(request.bytes));
        }
        let base = self.0.device.allocate_plain(padded).map_err(|error| match error.kind() {
            DeviceErrorKind::OutOfMemory => self.out_of_memory(request.bytes),
            _ => error.into(),
        })?;
        let live = self.0.live.fetch_add(request.bytes, Relaxed) + request.bytes;
        self.0.peak.fetch_max(live, Relaxed);
        let ptr = DevicePtr(request.alignment.round_down(base.0 + padding));
        Ok(Block { ptr, bytes: request.bytes, token: base.0 })
    }

    unsafe fn record_use(&self, lane: &DirectLane<D>, _: Block) -> Result<()> {
        self.check(lane)
    }

    unsafe fn free(&self, lane: &DirectLane<D>, block: Block) -> Result<()> {
        self.check(lane)?;
        if block != Block::EMPTY {
            // SAFETY: the block is live, and its token is the address that the driver gave.
            unsafe { self.0.device.free_plain(DevicePtr(block.token)) }?;
            self.0.live.fetch_sub(block.bytes, Relaxed);
        }
        Ok(())
    }
}
