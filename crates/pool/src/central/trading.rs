//! How free ranges get from one lane to another: by way of a fence and the commons.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Central;
use crate::lane::{Class, LaneId};
use crate::memory::View;
use crate::order::{Cargo, Pending, Ranges, Reach, Timeline};
use crate::policy::{POLLS, RANGES_TAKEN};

impl Central {
    /// Reads the mailbox, and delivers what has ended on up to `patience` busy timelines.
    pub fn collect(&mut self, patience: usize, reach: Reach) {
        while let Some((lane, len)) = self.mailbox.offers.pop() {
            self.note_offer(lane, Some(len));
        }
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
                let offer = blocks.release(token);
                drop(blocks);
                self.note_offer(owner.id(), offer);
                self.drain_if_closed(&owner);
            }
            Cargo::View(view) => {
                self.mailbox.directory.clear(view.span);
                // SAFETY: the view had no blocks when it was dismissed, and its users' work has ended.
                if unsafe { self.pages.unmap_view(&view) }.is_err() {
                    self.views.add_spoiled(view);
                }
            }
            Cargo::Tail { of, end } => self.end_tail(of, end),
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

    pub(super) fn note_offer(&mut self, lane: LaneId, offer: Option<u64>) {
        if let Some(len) =
            offer.filter(|_| self.lanes.get(&lane).is_some_and(|member| !member.closed))
        {
            self.donors.offer(lane, len);
        }
    }

    /// Takes what other lanes can spare for a block of `len`, from those with the longest ranges.
    /// Says whether it went to any.
    pub(super) fn harvest(&mut self, asker: LaneId, len: u64, extent: Extent) -> bool {
        let mut remainders = SmallVec::<[_; 8]>::new();
        let (mut visited, mut busy, mut gathered) = (0, 0, 0);
        while let Some((offer, id)) = self.donors.best(asker) {
            let worthwhile =
                busy < POLLS && (visited < POLLS || (gathered / 2 < len && offer >= len / 32));
            let done = match extent {
                Extent::UntilItFits => {
                    !worthwhile || self.commons[Class::Large as usize].fit(len).is_some()
                }
                Extent::Wide => !worthwhile,
                Extent::Everyone => false,
            };
            if done {
                break;
            }
            self.donors.withdraw(id);
            let lane = self.lanes[&id].lane.clone();
            let mut ranges = Ranges::new();
            let mut blocks = lane.blocks.lock();
            self.count(&mut blocks);
            for class in Class::BOTH {
                blocks.take_longest(class, class.spare_from(), RANGES_TAKEN, &mut ranges);
            }
            remainders.push((id, blocks.offer_anew()));
            drop(blocks);
            let bytes: u64 = ranges.iter().map(|(_, span)| span.len()).sum();
            visited += 1;
            if self.lend(&lane.timeline, ranges, Reach::Gentle) {
                gathered += bytes
            } else {
                busy += 1
            }
        }
        remainders.into_iter().for_each(|(id, offer)| self.note_offer(id, offer));
        visited > 0
    }
}

/// How far a harvest goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    UntilItFits,
    /// As far as one miss can afford, to see the free ranges of several lanes together.
    Wide,
    Everyone,
}
