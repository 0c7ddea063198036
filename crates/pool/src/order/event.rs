use std::sync::Arc;

use vramkit_core::{Capture, Device, RawEvent, RawStream};
use vramkit_sync::SpinLock;

use super::captures::Captures;

/// How many events are kept for reuse.
const SPARE_EVENTS: usize = 256;

/// The device, as the slow paths see it, with the events that are not in use.
pub struct Driver {
    pub device: Arc<dyn Device>,
    pub captures: Captures,
    spare: SpinLock<Vec<RawEvent>>,
}

/// A recorded event that is safe to ask about: it is part of no capture.
pub struct Event {
    pub raw: RawEvent,
    driver: Arc<Driver>,
}

impl Driver {
    pub fn new(device: Arc<dyn Device>) -> Self {
        Self { device, captures: Captures::default(), spare: SpinLock::new(Vec::new()) }
    }

    /// Whether work given to `stream` now is known to run, rather than be captured.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn runs(&self, stream: RawStream) -> bool {
        // SAFETY: the caller's promise.
        matches!(unsafe { self.device.capture(stream) }, Ok(Capture::None))
    }

    /// An event after the work queued so far, unless the stream is capturing or the driver fails.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn record(self: &Arc<Self>, stream: RawStream) -> Option<Event> {
        let spare = self.spare.lock().pop();
        let event =
            Event { raw: spare.or_else(|| self.device.create_event().ok())?, driver: self.clone() };
        // SAFETY: the event is this value's own, and the stream is alive.
        let recorded = unsafe { self.device.record_outside_capture(event.raw, stream) };
        recorded.ok()?.then_some(event)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        for &event in self.spare.lock().iter() {
            // SAFETY: a spare event has no other owner.
            let _ = unsafe { self.device.destroy_event(event) };
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let mut spare = self.driver.spare.lock();
        if spare.len() < SPARE_EVENTS {
            return spare.push(self.raw);
        }
        drop(spare);
        // SAFETY: the event has no other owner.
        let _ = unsafe { self.driver.device.destroy_event(self.raw) };
    }
}
