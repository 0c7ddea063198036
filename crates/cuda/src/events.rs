//! Making events, and reading the time between two.

use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys::{CUevent, CUevent_flags};
use vramkit_core::{DeviceResult, RawEvent, TimedEvents};

use crate::CudaDevice;
use crate::context::Context;
use crate::driver::call;

impl Context {
    pub fn create_event(&self, flags: CUevent_flags) -> DeviceResult<RawEvent> {
        let mut event = null_mut();
        // SAFETY: the pointer is valid.
        unsafe { self.enter(|| call!(self.driver, cuEventCreate(&mut event, flags as u32))) }?;
        Ok(RawEvent(event as usize))
    }
}

impl TimedEvents for CudaDevice {
    fn create_timed_event(&self) -> DeviceResult<RawEvent> {
        self.context().create_event(CUevent_flags::CU_EVENT_DEFAULT)
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> DeviceResult<Duration> {
        let (context, mut millis) = (self.context(), 0.0);
        let (start, end) = (start.0 as CUevent, end.0 as CUevent);
        // SAFETY: the pointer is valid, and the events are alive.
        let ask = || unsafe { call!(context.driver, cuEventElapsedTime(&mut millis, start, end)) };
        context.relaxed(ask)?;
        Ok(Duration::try_from_secs_f64(f64::from(millis) / 1e3).unwrap_or_default())
    }
}
