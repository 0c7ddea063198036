//! How free ranges get from one lane to another: by way of a fence and the commons.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Central;
use crate::lane::{Class, Lane};
use crate::memory::View;
use crate::order::{Cargo, Pending, Ranges, Reach, Timeline};
use crate::policy::RANGES;

impl Central {
    /// Reads the mailbox, and delivers what has ended on up to `patience` busy timelines.
    pub(super) fn collect(&mut self, patience: usize, reach: Reach) {
        self.read_endings();
        while let Some(pending) = self.mailbox.parked.pop() {
            self.submit(pending, reach);
        }
        for cargo in self.backlog.poll(patience, reach) {
            self.deliver(cargo);
        }
    }

    /// Delivers `pending` now if it can, and says whether it did.
    pub(super) fn submit(&mut self, pending: Pending, reach: Reach) -> bool {
        self.backlog.add(pending, reach).map(|cargo| self.deliver(cargo)).is_some()
    }

    fn deliver(&mut self, cargo: Cargo) {
        match cargo {
            Cargo::Ranges(ranges) => {
                for (class, span) in ranges {
                    self.commons[class as usize].insert(span);
                }
            }
            Cargo::Block(owner, token) => {
                let mut blocks = owner.blocks.lock();
                blocks.count_into(&mut self.live);
                if blocks.release(token) {
                    self.mailbox.donors.push(owner.id());
                }
                drop(blocks);
                self.drain_if_closed(&owner);
            }
            Cargo::View(view) => {
                self.mailbox.directory.clear(view.span);
                // SAFETY: the view had no blocks when it was dismissed, and its users' work has ended.
                if unsafe { self.pages.unmap_view(&view) }.is_err() {
                    self.views.add_spoiled(view);
                }
            }
            Cargo::End(timeline) => timeline.end(),
        }
    }

    /// Sends ranges that were taken from a lane to the commons, and says whether they are there.
    pub(super) fn lend(&mut self, user: &Arc<Timeline>, ranges: Ranges, reach: Reach) -> bool {
        // The fence is made after the ranges were taken, so it follows every free that made them.
        // Host memory needs none: it is not free until its work has ended.
        let needs_fence = !ranges.is_empty() && !self.driver.device.info().host_memory;
        let fences = needs_fence.then(|| user.fence(reach)).into_iter().collect();
        self.submit(Pending { fences, cargo: Cargo::Ranges(ranges) }, reach)
    }

    /// Unmaps a view that has no blocks, once the work that used it has ended.
    pub(super) fn dismiss(&mut self, view: View) {
        let users = std::mem::take(&mut *view.users.lock());
        let fences = users.iter().map(|user| user.fence(Reach::Gentle)).collect();
        self.submit(Pending { fences, cargo: Cargo::View(view) }, Reach::Gentle);
    }

    /// Takes what other lanes can spare, until the commons have `len` in one range or `patience`
    /// lanes have turned out to be busy.
    pub(super) fn harvest(&mut self, asker: &Arc<Lane>, len: u64, mut patience: usize) {
        let mut still_sparing = SmallVec::<[_; 8]>::new();
        while patience > 0
            && self.commons[Class::Large as usize].fit(len).is_none()
            && let Some(id) = self.mailbox.donors.pop()
        {
            let Some(lane) = self.lanes.get(&id).map(|member| member.lane.clone()) else {
                continue;
            };
            if id == asker.id() {
                still_sparing.push(id);
                continue;
            }
            let mut blocks = lane.blocks.lock();
            blocks.count_into(&mut self.live);
            let mut ranges = Ranges::new();
            for class in Class::BOTH {
                blocks.take_longest(class, class.spare_from(), RANGES, &mut ranges);
            }
            if blocks.keep_sparing() {
                still_sparing.push(id);
            }
            drop(blocks);
            if !self.lend(&lane.timeline, ranges, Reach::Gentle) {
                patience -= 1;
            }
        }
        still_sparing.into_iter().for_each(|id| self.mailbox.donors.push(id));
    }
}
