//! Whether, and how far, a miss takes new memory.

use vramkit_core::{DeviceErrorKind, Error, Result, Shortage};
use vramkit_heap::Span;

use super::{Central, Miss};
use crate::lane::Class;
use crate::policy;

impl Miss<'_> {
    /// The peak of live bytes, if this request is served.
    pub(super) fn peak(&self) -> u64 {
        self.central.recent_peak.max(self.central.live + self.len)
    }

    pub(super) fn should_mix(&self, growth: u64) -> bool {
        self.thorough
            || growth > self.room
            || self.central.pages.held + growth > policy::mix_above(self.peak())
    }

    /// Takes at least `least` more bytes, and `step` if there is room for that.
    pub(super) fn grow(&mut self, class: Class, least: u64, step: u64) -> Result<Option<Span>> {
        loop {
            let step = step.min(self.room);
            if step < least || self.should_wait_instead(step)? {
                return Ok(None);
            }
            let pages = &mut self.central.pages;
            let whole = class == Class::Small || self.one_piece;
            let page = if whole { step } else { pages.growth.page(pages.held + step, self.len) };
            match pages.grow(class, step, page, self.len) {
                Err(Error::Device(error)) if error.kind() == DeviceErrorKind::OutOfMemory => {
                    self.measure_room()?;
                    if self.room >= step {
                        self.refused = true;
                        self.measure_room()?;
                    }
                }
                grown => {
                    let span = grown?;
                    self.room -= step;
                    return Ok(Some(span));
                }
            }
        }
    }

    /// Whether `growth` would only let the host run further ahead than the user or the device allows.
    fn should_wait_instead(&self, growth: u64) -> Result<bool> {
        let Central { driver, pages, backlog, settings, .. } = &*self.central;
        if !self.prefers_waiting || !backlog.is_busy() {
            return Ok(false);
        }
        let too_far = settings
            .run_ahead
            .is_some_and(|bytes| pages.held + growth > self.peak().saturating_add(bytes));
        Ok(too_far
            || driver.device.available_bytes()?
                < growth + policy::headroom(driver.device.info().total_bytes))
    }

    /// Learns how much of the pool's room other programs have left.
    pub(super) fn measure_room(&mut self) -> Result<()> {
        (self.room, self.shortage) = self.central.room();
        if self.room > 0 && self.refused {
            (self.room, self.shortage) = (0, Shortage::Driver);
        } else if self.room > 0 {
            let available = self.central.driver.device.available_bytes()?;
            let available = self.central.pages.growth.granule.round_down(available);
            if available < self.room {
                (self.room, self.shortage) = (available, Shortage::Device);
            }
        }
        Ok(())
    }
}
