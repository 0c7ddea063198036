//! Placing a large block: in one range, in a view that exists, in new pages or in a new view.

use std::sync::Arc;

use smallvec::SmallVec;
use vramkit_core::{Block, DevicePtr, Result};
use vramkit_heap::Span;

use super::Miss;
use super::picture::Picture;
use crate::lane::{Blocks, Class, Token};
use crate::memory::{View, ViewUsers, address};

impl Miss<'_> {
    pub(super) fn place_large(&mut self, picture: &mut Picture) -> Result<Option<Block>> {
        let (lane, len) = (self.lane, self.len);
        loop {
            let mut blocks = lane.blocks.lock();
            blocks.count_into(&mut self.central.live);
            let commons = &self.central.commons[Class::Large as usize];
            let pages = &self.central.pages;
            let (wanted, least) = if self.thorough {
                (u64::MAX, 0)
            } else {
                (2 * len, pages.growth.page(pages.held, 0))
            };
            picture.draw(blocks.heap(Class::Large), commons, wanted, least);
            let free = &picture.free;
            if let Some(range) = free.first_fit(len) {
                let token = self.claim(&mut blocks, picture, &[range]);
                return Ok(Some(blocks.grant(token, address(range.start), len)));
            }
            let frontier = self.central.pages.frontier(len);
            let mut missing = len
                - frontier.and_then(|frontier| free.range_at(frontier - 1)).map_or(0, Span::len);
            let mut on_slack = false;
            if self.central.pages.can_stitch() {
                if let Some((at, pieces, users)) = self.central.views.find(free, len) {
                    let token = self.claim(&mut blocks, picture, &pieces);
                    return Ok(Some(self.grant_stitched(&mut blocks, token, at, users)));
                }
                if !self.thorough && self.stays_within(self.slack_for_view(free.longest()), missing)
                {
                    on_slack = !self.stays_within(0, missing);
                } else {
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
            if on_slack && !self.can_afford_slack() {
                continue;
            }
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

    /// Takes the pieces of one block out of the picture's free ranges.
    pub(super) fn claim(
        &mut self,
        blocks: &mut Blocks,
        picture: &Picture,
        pieces: &[Span],
    ) -> Token {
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
            let offer = self.lane.blocks.lock().release(token);
            central.note_offer(self.lane.id(), offer);
            central.dismiss(view);
            return Err(error);
        }
        central
            .strain
            .add_mappings(view.runs.iter().flat_map(|&run| central.pages.pages_in(run)).count());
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
        self.lane.use_view(&users);
        self.central.mailbox.directory.assign(Span::new(at, self.len), self.lane);
        let extra = blocks.extra(token);
        (extra.ptr, extra.view) = (DevicePtr(at), Some(users));
        blocks.grant(token, DevicePtr(at), self.len)
    }
}
