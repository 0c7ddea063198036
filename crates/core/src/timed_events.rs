use std::time::Duration;

use crate::{Device, DeviceResult, RawEvent};

/// A device whose events can tell how long work took.
///
/// The rules of [`Device`] hold here too: any thread may call, a failed call changes nothing, and
/// no call ruins a capture unless it says so.
pub trait TimedEvents: Device {
    /// Makes an event that also notes when its work ended. It serves wherever one from
    /// [`create_event`](Device::create_event) does, and costs more to record.
    fn create_timed_event(&self) -> DeviceResult<RawEvent>;

    /// The device's time from one event to the other, or zero if `end` came first.
    ///
    /// Fails unless both are timed, were recorded and have ended. It ruins a capture that either
    /// was recorded in.
    ///
    /// # Safety
    ///
    /// Both events came from this device and have not been destroyed.
    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> DeviceResult<Duration>;
}
