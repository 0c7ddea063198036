//! Simulated time. Each stream has its own, which only work of a stated duration moves on.

use std::time::Duration;

use vramkit_core::{DevicePtr, DeviceResult, RawEvent, RawStream, TimedEvents};

use crate::addresses::Span;
use crate::fault::refusal;
use crate::machine::State;
use crate::work::{Action, Work};
use crate::{Call, SimDevice};

impl TimedEvents for SimDevice {
    fn create_timed_event(&self) -> DeviceResult<RawEvent> {
        self.call(Call::CreateTimedEvent, |state, device| {
            let event = state.create_event(device);
            state.own_event(device, event)?.is_timed = true;
            Ok(event)
        })
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> DeviceResult<Duration> {
        self.call(Call::Elapsed, |state, device| {
            Ok(state.time_of(device, end)?.saturating_sub(state.time_of(device, start)?))
        })
    }
}

impl SimDevice {
    /// Like [`launch`](Self::launch), for a kernel that [`TimedEvents`] find to take `duration`.
    ///
    /// The host does not wait any longer for it. All other work, and any graph, takes no time.
    pub fn launch_for(&self, stream: RawStream, duration: Duration) {
        let span = Span { at: DevicePtr::NULL, bytes: 0 };
        let work = Work { device: self.index, span, action: Action::Touch };
        let _reported: DeviceResult<()> = self.machine.control(|state| {
            state.submit(stream, work)?;
            let index = state.find_stream(self.index, stream)?;
            if state.capture_of(index).is_none() {
                state.streams[index].time = state.streams[index].time.saturating_add(duration);
            }
            Ok(())
        });
    }
}

impl State {
    fn time_of(&mut self, device: usize, event: RawEvent) -> DeviceResult<Duration> {
        let has_ended = self.has_ended(device, event)?;
        let event = self.own_event(device, event)?;
        let time = event.time.filter(|_| event.is_timed && has_ended);
        time.ok_or_else(|| refusal("an event has a time only if it is timed, recorded and ended"))
    }
}
