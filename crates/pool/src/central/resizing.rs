//! Growable buffers. Their pages are the pool's, at addresses that no heap has.

use std::sync::Arc;

use smallvec::SmallVec;
use vramkit_core::{DeviceResult, Error, Result};
use vramkit_heap::Span;

use super::{Central, Patience};
use crate::lane::Lane;
use crate::memory::Mode;
use crate::order::{Cargo, Pending, Reach, Timeline, add_user};
use crate::policy::POLLS;

const OPEN: &str = "a growable buffer is known until it is dropped and its tails have ended";

/// One growable buffer, which goes by its first address. The other fields are addresses too.
pub struct Stretch {
    pub reserved: Span,
    /// Where its bytes end, and where its pages do.
    end: u64,
    mapped_end: u64,
    /// What shrinking has cut off, and queued work may still use, from the highest down. Each
    /// waits in the backlog.
    tails: Vec<Span>,
    users: SmallVec<[Arc<Timeline>; 2]>,
    dropped: bool,
}

impl Stretch {
    fn busy_end(&self) -> u64 {
        self.tails.first().map_or(self.end, |tail| tail.end)
    }

    /// The bytes of its last page that nothing uses.
    pub fn slack(&self) -> u64 {
        self.mapped_end - self.busy_end()
    }

    pub fn tail(&self, end: u64) -> Span {
        let index = self.tails.binary_search_by(|tail| end.cmp(&tail.end));
        self.tails[index.expect("the backlog has only its tails")]
    }
}

impl Central {
    /// Reserves addresses for a buffer, and gives the first.
    pub fn add_growable(&mut self, max_bytes: u64) -> Result<u64> {
        if self.pages.mode == Mode::Plain {
            return Err(Error::invalid(
                "a pool of plain allocations has no growable buffers: they need mapped pages",
            ));
        }
        let reserved = self.pages.reserve_apart(max_bytes)?;
        let (end, mapped_end) = (reserved.start, reserved.start);
        let (tails, users) = Default::default();
        let stretch = Stretch { reserved, end, mapped_end, tails, users, dropped: false };
        self.growables.insert(reserved.start, stretch);
        Ok(reserved.start)
    }

    fn stretch(&mut self, start: u64) -> &mut Stretch {
        self.growables.get_mut(&start).expect(OPEN)
    }

    pub fn use_growable(&mut self, start: u64, lane: &Lane) {
        let users = &mut self.stretch(start).users;
        lane.timelines().for_each(|timeline| add_user(users, timeline));
    }

    pub fn resize(&mut self, start: u64, lane: &Lane, bytes: u64) -> Result<()> {
        let end = start + bytes;
        if end > self.stretch(start).end {
            self.lengthen(start, lane, end)?;
        }
        self.use_growable(start, lane);
        self.shorten(start, end);
        self.collect(POLLS, Reach::Gentle);
        Ok(())
    }

    fn lengthen(&mut self, start: u64, lane: &Lane, end: u64) -> Result<()> {
        self.check_awake()?;
        while !self.follow_tails(start, lane, end)? {
            if !self.recover_lost()? {
                return Err(Error::invalid(
                    "cannot grow over bytes that another stream may still use while it captures",
                ));
            }
        }
        let Stretch { end: old_end, mapped_end, .. } = *self.stretch(start);
        let new = Span::new(mapped_end, self.pages.growth.round_up(end.saturating_sub(mapped_end)));
        if !new.is_empty()
            && let Err(error) = self.pages.grow_at(new)
        {
            return Err(self.explain(error, end - old_end, mapped_end - old_end));
        }
        let stretch = self.stretch(start);
        (stretch.end, stretch.mapped_end) = (end, new.end);
        self.forget_tails(start, end);
        self.live += end - old_end;
        self.verify_peak(0);
        self.note_peak();
        Ok(())
    }

    /// Stops waiting for the work on what was cut off below `end`.
    fn forget_tails(&mut self, start: u64, end: u64) {
        let tails = &mut self.stretch(start).tails;
        let count = tails.len();
        tails.retain(|tail| tail.end > end);
        tails.iter_mut().for_each(|tail| tail.start = tail.start.max(end));
        if tails.len() < count {
            self.backlog.extract(|pending| {
                matches!(pending.cargo, Cargo::Tail { of, end: its } if of == start && its <= end)
            });
        }
    }

    /// Orders `lane` after the earlier work on the bytes up to `end`, and says whether it could.
    fn follow_tails(&mut self, start: u64, lane: &Lane, end: u64) -> DeviceResult<bool> {
        let stretch = self.growables.get(&start).expect(OPEN);
        if stretch.tails.is_empty() {
            return Ok(true);
        }
        let regrown = self.backlog.iter_mut().filter(|pending| {
            matches!(pending.cargo, Cargo::Tail { of, end: its } if of == start && stretch.tail(its).start < end)
        });
        for fence in regrown.flat_map(|pending| &mut pending.fences) {
            // The program orders the launches of graphs, as it does for the rest of the buffer.
            let in_order = fence.timeline.is_graph()
                || lane.timelines().any(|own| own.id == fence.timeline.id);
            if !(in_order || fence.precede(&lane.timeline)? || fence.synchronize()?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn shorten(&mut self, start: u64, end: u64) {
        let stretch = self.stretch(start);
        let mut tail = Span { start: end, end: std::mem::replace(&mut stretch.end, end) };
        if tail.is_empty() {
            return;
        }
        let last = stretch.tails.last().copied();
        self.live -= tail.len();
        // Tails that end in one page become one, so that small cuts do not pile up. No page waits
        // longer for that, and the new fences cover the old.
        if let Some(last) = last.filter(|last| last.end <= self.pages.around(tail).end) {
            self.forget_tails(start, last.end);
            tail.end = last.end;
        }
        let stretch = self.stretch(start);
        stretch.tails.push(tail);
        let fences = stretch.users.iter().map(|user| user.fence(Reach::Gentle)).collect();
        let cargo = Cargo::Tail { of: start, end: tail.end };
        self.submit(Pending { fences, cargo }, Reach::Gentle);
    }

    pub(super) fn drop_growable(&mut self, start: u64) {
        self.shorten(start, start);
        self.stretch(start).dropped = true;
        self.release_unused(start);
    }

    /// Takes note that all work on a tail has ended.
    pub(super) fn end_tail(&mut self, start: u64, end: u64) {
        self.stretch(start).tails.retain(|tail| tail.end != end);
        self.release_unused(start);
    }

    fn release_unused(&mut self, start: u64) {
        let stretch = self.growables.get_mut(&start).expect(OPEN);
        let unused = Span { start: stretch.busy_end(), end: stretch.mapped_end };
        for page in Vec::from_iter(self.pages.pages_in(unused).rev()) {
            // SAFETY: the page lies past the buffer's end and past every tail with work on it.
            // It is in no view, so it is left over if the driver fails.
            let _ = unsafe { self.pages.release(page) };
            stretch.mapped_end = page.start;
            // Or the heaps would grow into what the buffer gave back, rather than stitch.
            self.recent_peak = self.recent_peak.saturating_sub(page.len()).max(self.live);
        }
        if stretch.dropped && stretch.tails.is_empty() {
            self.pages.unreserve_apart(stretch.reserved);
            self.growables.remove(&start);
        }
    }

    /// Waits for the work on tails, and says whether that gave any page back.
    pub(super) fn await_tails(&mut self) -> Result<bool> {
        let held = self.pages.held;
        if self.growables.values().any(|stretch| !stretch.tails.is_empty()) {
            self.trim(u64::MAX, Patience::Wait)?;
        }
        Ok(self.pages.held < held)
    }
}
