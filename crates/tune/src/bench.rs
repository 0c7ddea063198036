//! Timing one run.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use vramkit_core::{Allocator, Device, DevicePtr, Error, RawEvent, Result, Stream, TimedEvents};
use vramkit_scratch::{Band, Budget};
use vramkit_sync::{Map, Mutex};
use vramkit_timing::Failure;

thread_local!(static IS_TIMING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread has a [`Bench`].
pub(crate) fn is_timing() -> bool {
    IS_TIMING.get()
}

pub(crate) struct Bench<'a, A: Allocator> {
    stream: &'a Stream<A>,
    budget: Budget,
    start: Event<'a, A::Device>,
    end: Event<'a, A::Device>,
    /// Held for each run on this device, as two at once would slow each other.
    turn: Arc<Mutex<()>>,
}

impl<'a, A: Allocator<Device: TimedEvents>> Bench<'a, A> {
    pub(crate) fn new(stream: &'a Stream<A>, budget: Budget) -> Result<Self> {
        static TURNS: LazyLock<Map<u32, Arc<Mutex<()>>>> = LazyLock::new(Map::default);
        let device = stream.allocator().device();
        let event = || device.create_timed_event().map(|raw| Event { device, raw });
        let (start, end) = (event()?, event()?);
        let turn = TURNS.get_or_insert_with(device.info().ordinal, Arc::default, |t| t.clone());
        IS_TIMING.set(true);
        Ok(Self { stream, budget, start, end, turn })
    }

    /// The outer error is the device's, and the inner one the candidate's.
    pub(crate) fn time(
        &self,
        workspace: u64,
        launch: impl FnOnce(DevicePtr) -> Result<(), Failure>,
    ) -> Result<Result<Duration, Failure>> {
        let _turn = self.turn.lock();
        let mut scratch = self.budget.scratch(self.stream);
        let at = match scratch.allocate(workspace) {
            Err(error @ (Error::OutOfMemory(_) | Error::OverBudget(_))) => {
                return Ok(Err(Failure::Passing(error.to_string())));
            }
            allocated => allocated?,
        };
        let (device, stream) = (self.start.device, self.stream.raw());
        // SAFETY: the stream is open, and the event is this device's and alive.
        unsafe { device.record(self.start.raw, stream) }?;
        let launched = launch(at);
        // SAFETY: as above.
        unsafe { device.record(self.end.raw, stream) }?;
        // Also after a failed launch: a lost device fails them all, which is not their fault.
        // SAFETY: the event is alive, and was recorded outside any capture.
        unsafe { device.synchronize_event(self.end.raw) }?;
        if let Err(failure) = launched {
            return Ok(Err(failure));
        }
        if let Some(damage) = scratch.check()?.first() {
            let side = if damage.band == Band::Left { "before" } else { "past" };
            return Ok(Err(Failure::Lasting(format!("it wrote {side} its workspace"))));
        }
        // SAFETY: both events are alive.
        Ok(Ok(unsafe { device.elapsed(self.start.raw, self.end.raw) }?))
    }
}

impl<A: Allocator> Drop for Bench<'_, A> {
    fn drop(&mut self) {
        IS_TIMING.set(false);
    }
}

struct Event<'a, D: Device> {
    device: &'a D,
    raw: RawEvent,
}

impl<D: Device> Drop for Event<'_, D> {
    fn drop(&mut self) {
        // SAFETY: the event was made for this value alone.
        let _ = unsafe { self.device.destroy_event(self.raw) };
    }
}
