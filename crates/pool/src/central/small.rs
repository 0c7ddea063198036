//! Finding a small heap more memory, and trading pages between the two classes.
//!
//! The classes trade whole pages only: a crumb left in the other's page would pin it for good.

use vramkit_core::{Block, Result};
use vramkit_heap::{Heap, Span};

use super::Miss;
use super::trading::Extent;
use crate::lane::{Blocks, Class};
use crate::memory::Pages;
use crate::policy::SMALL_SPARE_FROM;

impl Miss<'_> {
    pub(super) fn place_small(&mut self) -> Result<Option<Block>> {
        let mut blocks = self.lane.blocks.lock();
        blocks.count_into(&mut self.central.live);
        let total = blocks.heap(Class::Small).total();
        drop(blocks);
        let (len, step) = (self.len, self.central.pages.growth.small_step(total, self.len));
        let mut span = take_up_to(&mut self.central.commons[Class::Small as usize], len, step);
        if span.is_none() && self.should_mix(step) {
            // Shorter ranges seldom have a whole page.
            if self
                .central
                .donors
                .best(self.lane.id())
                .is_some_and(|(offer, _)| offer >= SMALL_SPARE_FROM)
            {
                self.central.harvest(self.lane.id(), step, Extent::UntilItFits);
            }
            let [small, large] = &mut self.central.commons;
            // A page must not more than double the heap, or many small streams would hold much.
            let take_large =
                |heap: &mut Heap| take_page(heap, &self.central.pages, total.max(step));
            span = take_up_to(small, len, step)
                .or_else(|| take_large(large))
                .or_else(|| take_large(self.lane.blocks.lock().heap(Class::Large)));
        }
        if span.is_none() {
            span = self.grow(Class::Small, len, step)?;
        }
        if span.is_none() && self.thorough {
            // With no room left, a part of a page is better than a miss for each small block.
            span = take_up_to(&mut self.central.commons[Class::Large as usize], len, step)
                .or_else(|| take_up_to(self.lane.blocks.lock().heap(Class::Large), len, step));
        }
        Ok(span.map(|span| self.allocate_in(Class::Small, span)))
    }

    /// Hands idle pages of the small class to the large one, and says whether there were any.
    pub(super) fn borrow_small_pages(&mut self, blocks: &mut Blocks) -> bool {
        let mut any = false;
        let [small, large] = &mut self.central.commons;
        let [own_small, own_large] = blocks.heaps();
        for (from, to) in [(small, large), (own_small, own_large)] {
            let long = Vec::from_iter(
                from.free_ranges().take_while(|(_, range)| range.len() >= SMALL_SPARE_FROM),
            );
            for (id, range) in long {
                any |= self
                    .central
                    .pages
                    .within(range)
                    .and_then(|run| to.insert(from.take(id, run)?))
                    .is_some();
            }
        }
        any
    }
}

/// Takes a free range out of `heap`: `most` bytes if it has them, else at least `least`.
fn take_up_to(heap: &mut Heap, least: u64, most: u64) -> Option<Span> {
    let id = heap.allocate(most).map(|(block, _)| block).or_else(|| heap.fit(least))?;
    heap.remove(id)
}

/// Takes one idle page of at most `most` bytes out of `heap`, from as short a range as has one.
fn take_page(heap: &mut Heap, pages: &Pages, most: u64) -> Option<Span> {
    let lens = std::iter::successors(Some(pages.growth.granule.get()), |len| len.checked_mul(4));
    let (range, page) = lens.map_while(|len| heap.fit(len)).find_map(|range| {
        let last = pages.pages_in(pages.within(heap.free_range(range)?)?).next_back()?;
        (last.len() <= most).then_some((range, last))
    })?;
    heap.take(range, page)
}
