//! Freed blocks that wait for streams which their pool cannot follow: those of another GPU, and
//! those that may be destroyed soon after the free.

use std::sync::Arc;

use vramkit_core::{Allocator, Block, Capture, Device, DeviceResult, RawEvent, RawStream};
use vramkit_sync::Mutex;
use vramkit_sync::atomic::AtomicBool;
use vramkit_sync::atomic::Ordering::Relaxed;

use crate::stream::Lane;

/// A stream whose work on a block must end.
pub struct Watch {
    device: Arc<dyn Device>,
    stream: RawStream,
    /// `None` until it could be recorded, which a capture puts off.
    event: Option<RawEvent>,
    /// Whether the driver refused both an event and a wait. The stream may be gone by now.
    is_lost: bool,
}

impl Watch {
    /// # Safety
    ///
    /// `stream` belongs to `device`. It is not destroyed before the block's free, nor before the
    /// first allocation after a capture that it is in at that time.
    pub unsafe fn new(device: Arc<dyn Device>, stream: RawStream) -> Self {
        Self { device, stream, event: None, is_lost: false }
    }

    /// Its GPU's ordinal and its stream.
    pub fn subject(&self) -> (u32, RawStream) {
        (self.device.info().ordinal, self.stream)
    }

    fn has_ended(&mut self, wait: bool) -> DeviceResult<bool> {
        if self.event.is_none() && !self.is_lost {
            match self.record() {
                Ok(event) => self.event = event,
                // This may be the last chance to learn of the work.
                Err(_) => return self.wait_for_stream().inspect_err(|_| self.is_lost = true),
            }
        }
        let Some(event) = self.event else { return Ok(false) };
        // SAFETY: the event is this value's own.
        unsafe {
            if wait {
                self.device.synchronize_event(event).map(|()| true)
            } else {
                self.device.has_ended(event)
            }
        }
    }

    /// Waits for the work queued so far, unless a capture puts that off.
    fn wait_for_stream(&self) -> DeviceResult<bool> {
        // SAFETY: as in `record`, which has just failed.
        unsafe {
            if self.device.capture(self.stream)? != Capture::None {
                return Ok(false);
            }
            self.device.synchronize_stream(self.stream).map(|()| true)
        }
    }

    /// An event after the work queued so far, or `None` during a capture.
    fn record(&self) -> DeviceResult<Option<RawEvent>> {
        let device = &*self.device;
        let event = device.create_event()?;
        // SAFETY: the event is new, and only a capture puts this call off, so the stream is alive
        // as `new` was promised.
        unsafe {
            let outcome = match device.record_outside_capture(event, self.stream) {
                // Asking fails if a whole capture came and went around the recording.
                Ok(true) => device.has_ended(event).map(|_| Some(event)),
                other => other.map(|_| None),
            };
            if !matches!(outcome, Ok(Some(_))) {
                let _ = device.destroy_event(event);
            }
            outcome
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(event) = self.event
            && self.device.check_process().is_ok()
        {
            // SAFETY: the event is this value's own.
            let _ = unsafe { self.device.destroy_event(event) };
        }
    }
}

struct Parked<D: Device> {
    lane: Arc<Lane<D>>,
    block: Block,
    watches: Vec<Watch>,
}

impl<D: Device> Parked<D> {
    /// A failure of the driver counts as not yet. `busy` has the streams with an earlier event
    /// that has not ended, which need not be asked again.
    fn is_ready(&mut self, wait: bool, busy: &mut Vec<(u32, RawStream)>) -> bool {
        self.watches.retain_mut(|watch| {
            if watch.event.is_some() && busy.contains(&watch.subject()) {
                return true;
            }
            let has_ended = watch.has_ended(wait).unwrap_or(false);
            if !has_ended && !wait && watch.event.is_some() {
                busy.push(watch.subject());
            }
            !has_ended
        });
        self.watches.is_empty()
    }
}

pub struct Parking<D: Device> {
    blocks: Mutex<Vec<Parked<D>>>,
    is_used: AtomicBool,
}

impl<D: Device> Parking<D> {
    pub fn new() -> Self {
        Self { blocks: Mutex::default(), is_used: AtomicBool::new(false) }
    }

    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// # Safety
    ///
    /// The block is the lane's, is given up by its owner, and has no user that is not declared.
    pub unsafe fn park(&self, lane: Arc<Lane<D>>, block: Block, watches: Vec<Watch>) {
        let mut parked = Parked { lane, block, watches };
        // This records the events, while the streams are known to be alive.
        parked.is_ready(false, &mut Vec::new());
        let mut blocks = self.blocks.lock();
        blocks.push(parked);
        self.is_used.store(true, Relaxed);
    }

    /// Frees the blocks whose work has ended, and says whether there were any.
    #[cold]
    pub fn release(&self, wait: bool) -> bool {
        let mut blocks = self.blocks.lock();
        let busy = &mut Vec::new();
        let ready = Vec::from_iter(blocks.extract_if(.., |parked| parked.is_ready(wait, busy)));
        self.is_used.store(!blocks.is_empty(), Relaxed);
        drop(blocks);
        for Parked { lane, block, .. } in &ready {
            // SAFETY: `park` was promised the block, and the watched work has ended.
            unsafe { lane.pool().discard(&lane.inner, *block) };
        }
        !ready.is_empty()
    }
}
