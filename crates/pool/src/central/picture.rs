use vramkit_heap::{Heap, Id, Span};

use crate::memory::FreeMap;
use crate::policy::RANGES_SEEN;

const DRAWN: &str = "a picture's ranges are free, and no two pieces share one";

/// The long free ranges of a lane's heap and of the commons, seen as one.
///
/// Only what a block takes leaves the commons. The rest stays known to be finished.
#[derive(Default)]
pub struct Picture {
    pub free: FreeMap,
    own: Vec<(Id, Span)>,
    common: Vec<(Id, Span)>,
}

impl Picture {
    /// Takes in the few longest ranges of each heap, and further ones of at least `least` until
    /// they add up to `wanted`.
    pub fn draw(&mut self, own: &Heap, commons: &Heap, wanted: u64, least: u64) {
        for (ranges, heap) in [(&mut self.own, own), (&mut self.common, commons)] {
            ranges.clear();
            let mut bytes = 0;
            for (id, span) in heap.free_ranges() {
                if ranges.len() >= RANGES_SEEN && (bytes >= wanted || span.len() < least) {
                    break;
                }
                bytes += span.len();
                ranges.push((id, span));
            }
        }
        self.free.refill(self.own.iter().chain(&self.common).map(|&(_, span)| span));
    }

    /// Makes `piece` a block of `own`, and calls `moved` for each part that came from the commons.
    pub fn claim(
        &self,
        own: &mut Heap,
        commons: &mut Heap,
        piece: Span,
        mut moved: impl FnMut(Span),
    ) -> Id {
        let mut range = None;
        for &(id, span) in &self.common {
            let part = span.overlap(piece);
            if !part.is_empty() {
                commons.take(id, part).expect(DRAWN);
                range = own.insert(part);
                moved(part);
            }
        }
        let range = range
            .or_else(|| self.own.iter().find(|(_, span)| span.covers(piece)).map(|&(id, _)| id));
        range.and_then(|range| own.carve(range, piece)).expect(DRAWN)
    }
}
