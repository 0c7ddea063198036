use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::{Allocator, Capture, Device, DeviceResult, RawEvent, Stream};

/// The queued copies of one pinned buffer. Each follows the last, so one event stands for all.
///
/// Every call must be given the same device, in the process that made it.
#[derive(Default)]
pub struct Copies {
    event: Option<RawEvent>,
    pending: AtomicBool,
}

impl Copies {
    /// Has `copy` queue one on `stream`. If its end cannot be marked, the host waits for it.
    ///
    /// # Safety
    ///
    /// The stream's device is that of every other call.
    pub unsafe fn queue<A: Allocator>(
        &mut self,
        stream: &Stream<A>,
        copy: impl FnOnce(&A::Device) -> DeviceResult<()>,
    ) -> DeviceResult<()> {
        let (device, raw) = (stream.allocator().device(), stream.raw());
        let event = match self.event {
            Some(event) => event,
            None => *self.event.insert(device.create_event()?),
        };
        let pending = self.pending.get_mut();
        if *pending {
            // SAFETY: the stream is open, and the event is this value's own.
            unsafe { device.wait(raw, event) }?;
        }
        copy(device)?;
        // SAFETY: as above.
        *pending = unsafe {
            device.record(event, raw).is_ok() && matches!(device.capture(raw), Ok(Capture::None))
        };
        // If another thread has just begun a capture, the wait ruins it: no graph has the copy.
        if *pending { Ok(()) } else { stream.outlast_work() }
    }

    /// Whether all have ended, as far as `ask` says of their event.
    pub fn have_ended(
        &self,
        ask: impl FnOnce(RawEvent) -> DeviceResult<bool>,
    ) -> DeviceResult<bool> {
        let Some(event) = self.event.filter(|_| self.pending.load(Acquire)) else {
            return Ok(true);
        };
        let ended = ask(event)?;
        if ended {
            self.pending.store(false, Release);
        }
        Ok(ended)
    }

    /// Gives up the event, for the caller to destroy.
    pub fn take_event(&mut self) -> Option<RawEvent> {
        self.event.take()
    }
}
