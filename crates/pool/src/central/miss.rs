//! Serving a request that a lane's own free ranges cannot.

use std::sync::Arc;

use smallvec::SmallVec;
use vramkit_core::{Block, DeviceErrorKind, DevicePtr, Result, Shortage};
use vramkit_heap::{Heap, Span};

use super::Central;
use super::picture::Picture;
use crate::lane::{Blocks, Class, Lane, Token};
use crate::memory::{View, ViewUsers, address};
use crate::order::{Cargo, Reach, add_user};
use crate::policy::{self, POLLS};

/// One request, with the pool's lock held.
pub struct Miss<'a> {
    pub(super) central: &'a mut Central,
    pub(super) lane: &'a Arc<Lane>,
    pub(super) len: u64,
    /// How much more the pool can take, and what sets that bound.
    pub(super) room: u64,
    pub(super) shortage: Shortage,
    /// Whether growth is put off where waiting for queued work may serve instead.
    pub(super) prefers_waiting: bool,
    /// Whether the quick ways have failed, so that every free range is considered.
    pub(super) thorough: bool,
}

impl<'a> Miss<'a> {
    pub fn new(central: &'a mut Central, lane: &'a Arc<Lane>, len: u64) -> Self {
        let room = central.room();
        let at_limit = central.settings.limit == Some(central.pages.growth.ceiling);
        let shortage = if at_limit { Shortage::Limit } else { Shortage::Device };
        Self { central, lane, len, room, shortage, prefers_waiting: true, thorough: false }
    }

    /// A block of the request's length. `requested` is the size that an error reports.
    pub fn serve(mut self, requested: u64) -> Result<Block> {
        let outcome = self
            .serve_quickly()
            .transpose()
            .unwrap_or_else(|| self.serve_under_pressure(requested));
        let block = outcome.or_else(|error| self.serve_after(error, requested))?;
        self.lane.blocks.lock().count_into(&mut self.central.live);
        self.central.note_peak();
        Ok(block)
    }

    fn serve_quickly(&mut self) -> Result<Option<Block>> {
        self.central.collect(POLLS, Reach::Gentle);
        let class = Class::of(self.len);
        loop {
            if let Some(block) = self.lane.blocks.lock().allocate(class, self.len) {
                return Ok(Some(block));
            }
            let Some(Cargo::Ranges(lent)) = self.central.backlog.reclaim(self.lane.id()) else {
                break;
            };
            self.adopt(lent);
        }
        if class == Class::Large && policy::is_bulky(self.len, self.central.pages.held) {
            self.central.harvest(self.lane, u64::MAX, POLLS);
        } else if class == Class::Large {
            self.central.harvest(self.lane, self.len, POLLS);
            if let Some(span) =
                take_up_to(&mut self.central.commons[class as usize], self.len, self.len)
            {
                return Ok(Some(self.allocate_in(class, span)));
            }
        }
        self.place()
    }

    /// Finds the block among the lane's bytes, the commons and new pages, or runs out of room.
    pub(super) fn place(&mut self) -> Result<Option<Block>> {
        if Class::of(self.len) == Class::Small {
            let block = self.place_small()?;
            if block.is_some() || !self.thorough {
                return Ok(block);
            }
        }
        let mut picture = std::mem::take(&mut self.central.picture);
        let placed = self.place_large(&mut picture);
        self.central.picture = picture;
        placed
    }

    fn place_small(&mut self) -> Result<Option<Block>> {
        let mut blocks = self.lane.blocks.lock();
        blocks.count_into(&mut self.central.live);
        let step =
            self.central.pages.growth.small_step(blocks.heap(Class::Small).total(), self.len);
        drop(blocks);
        let mut span = take_up_to(&mut self.central.commons[Class::Small as usize], self.len, step);
        if span.is_none() && self.should_mix(step) {
            self.central.harvest(self.lane, step, POLLS);
            span = self
                .central
                .commons
                .iter_mut()
                .find_map(|commons| take_up_to(commons, self.len, step));
            span = span
                .or_else(|| take_up_to(self.lane.blocks.lock().heap(Class::Large), self.len, step));
        }
        if span.is_none() {
            span = self.grow(Class::Small, self.len, step)?;
        }
        Ok(span.map(|span| self.allocate_in(Class::Small, span)))
    }

    fn place_large(&mut self, picture: &mut Picture) -> Result<Option<Block>> {
        let (lane, len) = (self.lane, self.len);
        loop {
            let mut blocks = lane.blocks.lock();
            blocks.count_into(&mut self.central.live);
            let commons = &self.central.commons[Class::Large as usize];
            picture.draw(
                blocks.heap(Class::Large),
                commons,
                if self.thorough { u64::MAX } else { len },
            );
            let free = &picture.free;
            if let Some(range) = free.first_fit(len) {
                let token = self.claim(&mut blocks, picture, &[range]);
                return Ok(Some(blocks.grant(token, address(range.start), len)));
            }
            let mut missing = len;
            if self.central.pages.can_stitch() {
                if let Some((at, pieces, users)) = self.central.views.find(free, len) {
                    let token = self.claim(&mut blocks, picture, &pieces);
                    return Ok(Some(self.grant_stitched(&mut blocks, token, at, users)));
                }
                let frontier = self.central.pages.frontier(len);
                missing -=
                    frontier.and_then(|frontier| free.range_at(frontier - 1)).map_or(0, Span::len);
                if self.thorough
                    || missing > self.room
                    || self.central.pages.held + missing > policy::stitch_above(self.peak())
                {
                    match free.stitch(&self.central.pages, len) {
                        Ok(pieces) => {
                            let token = self.claim(&mut blocks, picture, &pieces);
                            drop(blocks);
                            return self.stitch(token, &pieces).map(Some);
                        }
                        Err(most) => missing = missing.min(len - most),
                    }
                }
            }
            if self.should_mix(missing) && self.borrow_small_pages(&mut blocks) {
                continue;
            }
            drop(blocks);
            let step = self.central.pages.growth.large_step(self.central.pages.held, missing);
            let room = self.room;
            match self.grow(Class::Large, missing, step)? {
                Some(span) => drop(self.central.commons[Class::Large as usize].insert(span)),
                // The device had less than was thought, so stitching may be the way after all.
                None if self.room < room => {}
                None => return Ok(None),
            }
        }
    }

    /// The peak of live bytes, if this request is served.
    fn peak(&self) -> u64 {
        self.central.recent_peak.max(self.central.live + self.len)
    }

    fn should_mix(&self, growth: u64) -> bool {
        self.thorough
            || growth > self.room
            || self.central.pages.held + growth > policy::mix_above(self.peak())
    }

    /// Hands long free ranges of the small class to the large one, and says whether there were any.
    fn borrow_small_pages(&mut self, blocks: &mut Blocks) -> bool {
        let mut any = false;
        let [small, large] = &mut self.central.commons;
        let [own_small, own_large] = blocks.heaps();
        for (from, to) in [(small, large), (own_small, own_large)] {
            while let Some(span) = take_up_to(from, policy::SMALL_SPARE_FROM, u64::MAX) {
                to.insert(span);
                any = true;
            }
        }
        any
    }

    /// Takes at least `least` more bytes, and `step` if there is room for that.
    fn grow(&mut self, class: Class, least: u64, step: u64) -> Result<Option<Span>> {
        loop {
            let step = step.min(self.room);
            if step < least || self.should_wait_instead(step)? {
                return Ok(None);
            }
            match self.central.pages.grow(class, step, self.len) {
                Err(error) if error.kind() == DeviceErrorKind::OutOfMemory => {
                    let available = self.central.driver.device.available_bytes()?;
                    let available = self.central.pages.growth.granule.round_down(available);
                    self.room = if available < step { available } else { 0 };
                    self.shortage = Shortage::Device;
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

    /// Gives the lane free ranges whose earlier uses all come before its later work.
    pub(super) fn adopt(&self, ranges: impl IntoIterator<Item = (Class, Span)>) {
        let mut blocks = self.lane.blocks.lock();
        for (class, span) in ranges {
            self.central.mailbox.directory.assign(span, self.lane);
            blocks.heap(class).insert(span);
        }
        if blocks.start_sparing() {
            self.central.mailbox.donors.push(self.lane.id());
        }
    }

    /// Gives the lane `span`, and makes the block of its first bytes.
    fn allocate_in(&self, class: Class, span: Span) -> Block {
        self.central.mailbox.directory.assign(span, self.lane);
        let mut blocks = self.lane.blocks.lock();
        let heap = blocks.heap(class);
        let range =
            heap.insert(span).and_then(|range| Some((range, heap.free_range(range)?.start)));
        let (range, start) = range.expect("the span was in no heap");
        let id = heap.carve(range, Span::new(start, self.len)).expect("the span is long enough");
        blocks.grant(Token::new(class, id), address(start), self.len)
    }

    /// Takes the pieces of one block out of the picture's free ranges.
    fn claim(&mut self, blocks: &mut Blocks, picture: &Picture, pieces: &[Span]) -> Token {
        let commons = &mut self.central.commons[Class::Large as usize];
        let assign = |part| self.central.mailbox.directory.assign(part, self.lane);
        let mut ids: SmallVec<_> = pieces
            .iter()
            .map(|&piece| picture.claim(blocks.heap(Class::Large), commons, piece, assign))
            .collect();
        let token = Token::new(Class::Large, ids.remove(0));
        if !ids.is_empty() {
            blocks.extra(token).pieces = ids;
        }
        token
    }

    /// Maps a new view for pieces that have been claimed.
    fn stitch(&mut self, token: Token, pieces: &[Span]) -> Result<Block> {
        let central = &mut *self.central;
        let mut view = View::new(pieces.iter().map(|&piece| central.pages.around(piece)).collect());
        if let Err(error) = central.pages.map_view(&mut view) {
            if self.lane.blocks.lock().release(token) {
                central.mailbox.donors.push(self.lane.id());
            }
            central.dismiss(view);
            return Err(error.into());
        }
        let (at, users) =
            (view.span.start + (pieces[0].start - view.runs[0].start), view.users.clone());
        if let Some(oldest) = central.views.add(view) {
            central.dismiss(oldest);
        }
        Ok(self.grant_stitched(&mut self.lane.blocks.lock(), token, at, users))
    }

    fn grant_stitched(
        &self,
        blocks: &mut Blocks,
        token: Token,
        at: u64,
        users: Arc<ViewUsers>,
    ) -> Block {
        add_user(&mut users.lock(), &self.lane.timeline);
        self.central.mailbox.directory.assign(Span::new(at, self.len), self.lane);
        let extra = blocks.extra(token);
        (extra.ptr, extra.view) = (DevicePtr(at), Some(users));
        blocks.grant(token, DevicePtr(at), self.len)
    }
}

/// Takes a free range out of `heap`: `most` bytes if it has them, else at least `least`.
fn take_up_to(heap: &mut Heap, least: u64, most: u64) -> Option<Span> {
    let id = heap
        .allocate(most)
        .map(|(block, _)| block)
        .or_else(|| heap.fit(least).filter(|_| least < most))?;
    heap.remove(id)
}
