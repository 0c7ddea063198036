//! Serving a request that a lane's own free ranges cannot.

use std::sync::Arc;

use vramkit_core::{Block, DeviceErrorKind, Error, Result, Shortage};
use vramkit_heap::Span;

use super::trading::Extent;
use super::{Central, Settings};
use crate::lane::{Class, Lane, Token};
use crate::memory::address;
use crate::order::Reach;
use crate::policy::{self, POLLS, RANGES_TAKEN};

/// One request, with the pool's lock held.
pub struct Miss<'a> {
    pub(super) central: &'a mut Central,
    pub(super) lane: &'a Arc<Lane>,
    pub(super) len: u64,
    pub(super) one_piece: bool,
    /// How much more the pool can take, and what sets that bound.
    pub(super) room: u64,
    pub(super) shortage: Shortage,
    /// Whether the driver has refused memory that it says it has.
    pub(super) refused: bool,
    /// Whether growth is put off where waiting for queued work may serve instead.
    pub(super) prefers_waiting: bool,
    /// Whether the quick ways have failed, so that every free range is considered.
    pub(super) thorough: bool,
    /// The most slack that the settings and the device allow.
    pub(super) most_slack: u64,
}

impl<'a> Miss<'a> {
    pub fn new(central: &'a mut Central, lane: &'a Arc<Lane>, len: u64, one_piece: bool) -> Self {
        let (room, shortage, growth) = central.pages.account.terms();
        central.pages.growth = growth;
        let Settings { keep_at_most, run_ahead, .. } = central.settings;
        Self {
            most_slack: if keep_at_most.is_some() { 0 } else { run_ahead.unwrap_or(u64::MAX) },
            central,
            lane,
            len,
            one_piece,
            room,
            shortage,
            refused: false,
            prefers_waiting: true,
            thorough: false,
        }
    }

    /// A block of the request's length. `requested` is the size that an error reports.
    pub fn serve(mut self, requested: u64) -> Result<Block> {
        self.central.check_awake()?;
        self.central.count(&mut self.lane.blocks.lock());
        self.central.verify_peak(self.len);
        let block = self.attempt(requested).or_else(|error| match error {
            // Giving back idle addresses may cure a lack of them.
            Error::Device(error) if error.kind() == DeviceErrorKind::OutOfAddresses => {
                self.start_afresh()?;
                self.attempt(requested)
            }
            error => Err(error),
        })?;
        self.lane.blocks.lock().count_into(&mut self.central.live);
        self.central.note_peak();
        if Class::of(self.len) == Class::Large {
            self.central.strain.last_len = self.len;
        }
        Ok(block)
    }

    fn attempt(&mut self, requested: u64) -> Result<Block> {
        if self.one_piece {
            return self.serve_in_one_piece(requested);
        }
        self.serve_quickly()?.map_or_else(|| self.serve_under_pressure(requested), Ok)
    }

    fn serve_quickly(&mut self) -> Result<Option<Block>> {
        self.central.collect(POLLS, Reach::Gentle);
        let class = Class::of(self.len);
        loop {
            if let Some(block) = self.lane.blocks.lock().allocate(class, self.len) {
                return Ok(Some(block));
            }
            let Some(lent) = self.central.backlog.reclaim(self.lane.id(), class, self.len) else {
                break;
            };
            self.adopt(lent);
        }
        if class == Class::Large && !self.spare_trade()? {
            let extent = if self.needs_overview() { Extent::Wide } else { Extent::UntilItFits };
            if self.central.harvest(self.lane.id(), self.len, extent) {
                self.central.strain.add_trade(self.len);
            }
            let commons = &mut self.central.commons[class as usize];
            if extent == Extent::UntilItFits
                && let Some(span) =
                    commons.allocate(self.len).and_then(|(block, _)| commons.remove(block))
            {
                return Ok(Some(self.allocate_in(class, span)));
            }
        }
        self.place()
    }

    /// Whether a large block is worth placing with several lanes' free ranges in sight. If the
    /// commons are in splinters, taking whichever fits would scatter the pool's blocks ever more.
    fn needs_overview(&self) -> bool {
        let splinters = || {
            self.central.commons[Class::Large as usize].free_ranges().nth(RANGES_TAKEN).is_some()
        };
        let held = self.central.pages.held;
        held >= policy::OVERVIEW_FROM && (policy::is_bulky(self.len, held) || splinters())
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

    /// Gives the lane free ranges whose earlier uses all come before its later work.
    pub(super) fn adopt(&mut self, ranges: impl IntoIterator<Item = (Class, Span)>) {
        let mut blocks = self.lane.blocks.lock();
        let mut offer = None;
        for (class, span) in ranges {
            self.central.mailbox.directory.assign(span, self.lane);
            blocks.heap(class).insert(span);
            offer = offer.max(blocks.offer(class, span.len()));
        }
        drop(blocks);
        self.central.note_offer(self.lane.id(), offer);
    }

    /// Gives the lane `span`, and makes the block of its first bytes.
    pub(super) fn allocate_in(&self, class: Class, span: Span) -> Block {
        self.central.mailbox.directory.assign(span, self.lane);
        let mut blocks = self.lane.blocks.lock();
        let heap = blocks.heap(class);
        let range =
            heap.insert(span).and_then(|range| Some((range, heap.free_range(range)?.start)));
        let (range, start) = range.expect("the span was in no heap");
        let id = heap.carve(range, Span::new(start, self.len)).expect("the span is long enough");
        blocks.grant(Token::new(class, id), address(start), self.len)
    }
}
