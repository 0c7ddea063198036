//! Returning memory to the driver.

use vramkit_core::{DeviceErrorKind, DeviceResult, Result};

use super::Central;
use crate::lane::Class;
use crate::memory::{FreeMap, cut};
use crate::order::Reach;

/// Whether the host waits for work that is queued on idle memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Skip,
    Wait,
}

impl Central {
    /// Gives idle pages back until the pool holds no more than `target`, or has none.
    pub fn trim(&mut self, target: u64, patience: Patience) -> Result<()> {
        self.pages.retry_leftovers();
        self.collect(usize::MAX, Reach::Forceful);
        if patience == Patience::Wait {
            self.views.take_idle(true).into_iter().for_each(|view| self.dismiss(view));
            self.await_backlog()?;
        }
        if self.pages.held > target {
            let idle = self.reachable(None).whole_pages(&self.pages);
            for (lane, ranges) in self.cut_from_lanes(&idle, None) {
                self.lend(&lane, ranges, Reach::Forceful);
            }
        }
        if patience == Patience::Wait {
            self.await_backlog()?;
        }
        let released = self.release_finished(target);
        self.views.take_idle(false).into_iter().for_each(|view| self.dismiss(view));
        self.count_live();
        self.recent_peak = self.recent_peak.min(self.pages.held).max(self.live);
        Ok(released?)
    }

    fn await_backlog(&mut self) -> DeviceResult<()> {
        for fence in self.backlog.fences_mut() {
            fence.synchronize()?;
        }
        self.collect(usize::MAX, Reach::Forceful);
        Ok(())
    }

    /// Releases whole pages of the commons, from the highest down so that the rest stay together.
    fn release_finished(&mut self, target: u64) -> DeviceResult<()> {
        let idle = self.finished().whole_pages(&self.pages);
        let mut excess = self.pages.held.saturating_sub(target);
        let mut doomed = Vec::from_iter(
            idle.ranges().iter().flat_map(|&run| self.pages.pages_in(run)).rev().take_while(
                |page| {
                    let wanted = excess > 0;
                    excess = excess.saturating_sub(page.len());
                    wanted
                },
            ),
        );
        doomed.reverse();
        self.views.forget(&doomed);
        let all = FreeMap::from_iter(doomed.iter().copied());
        self.commons.iter_mut().for_each(|commons| drop(cut(commons, &all)));
        let mut outcome = Ok(());
        for page in doomed {
            // SAFETY: the commons had all of the page, so it has no block and its work has ended.
            if let Err(error) = unsafe { self.pages.release(page) } {
                self.commons[Class::Large as usize].insert(page);
                outcome = Err(error);
            }
        }
        outcome
    }

    /// Waits for the whole device if that frees what a lost stream pins, and says whether it did.
    pub(super) fn recover_lost(&mut self) -> DeviceResult<bool> {
        let lost = Vec::from_iter(
            self.backlog
                .fences_mut()
                .map(|fence| fence.timeline.clone())
                .filter(|timeline| timeline.is_lost()),
        );
        // This wait would ruin a capture.
        if lost.is_empty() || self.lanes.values().any(|member| member.lane.timeline.is_capturing())
        {
            return Ok(false);
        }
        self.driver.device.synchronize()?;
        lost.iter().for_each(|timeline| timeline.end());
        self.collect(usize::MAX, Reach::Gentle);
        Ok(true)
    }

    /// Waits for the work of every stream that the pool has served.
    fn await_everything(&mut self) -> DeviceResult<bool> {
        self.collect(usize::MAX, Reach::Forceful);
        let mut fences = Vec::from_iter(
            self.lanes.values().map(|member| member.lane.timeline.fence(Reach::Forceful)),
        );
        fences
            .iter_mut()
            .chain(self.backlog.fences_mut())
            .try_fold(true, |all, fence| Ok(fence.synchronize()? && all))
    }
}

impl Drop for Central {
    fn drop(&mut self) {
        let ended = match self.await_everything() {
            Ok(true) => true,
            Err(error) if error.kind() == DeviceErrorKind::ShutDown => false,
            _ => self.driver.device.synchronize().is_ok(),
        };
        if ended {
            // SAFETY: every stream is closed, every graph is dead, and their work has ended.
            unsafe { self.pages.release_all() };
        }
    }
}
