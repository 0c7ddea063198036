//! Choosing bytes from a picture of the free ranges. This is arithmetic alone.

use std::cmp::Reverse;

use smallvec::SmallVec;
use vramkit_heap::{Heap, Span};

use super::Pages;

/// The bytes of one block, in the order that the block has them.
pub type Pieces = SmallVec<[Span; 4]>;

/// Free ranges from any number of heaps, sorted and joined.
#[derive(Default)]
pub struct FreeMap(Vec<Span>);

/// A free range that reaches a page boundary, so that another's pages can be mapped next to it.
#[derive(Clone, Copy, PartialEq)]
struct Joinable {
    range: Span,
    pages: Span,
}

impl Joinable {
    /// What it gives as a block's first piece, which alone may begin within a page.
    fn as_first(self) -> Span {
        Span { start: self.range.start, end: self.pages.end }
    }

    /// What it gives as the last, which alone may end within one.
    fn as_last(self) -> Span {
        Span { start: self.pages.start, end: self.range.end }
    }
}

impl FromIterator<Span> for FreeMap {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut map = Self::default();
        map.refill(spans);
        map
    }
}

impl FreeMap {
    /// Replaces the ranges, and keeps their storage.
    pub fn refill(&mut self, spans: impl IntoIterator<Item = Span>) {
        let ranges = &mut self.0;
        ranges.clear();
        ranges.extend(spans);
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, range| {
            let touches = range.end >= next.start;
            if touches {
                range.end = range.end.max(next.end);
            }
            touches
        });
    }

    pub fn ranges(&self) -> &[Span] {
        &self.0
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|range| range.len()).sum()
    }

    pub fn longest(&self) -> u64 {
        self.0.iter().map(|range| range.len()).max().unwrap_or(0)
    }

    /// The range that has the byte at `position`.
    pub fn range_at(&self, position: u64) -> Option<Span> {
        let range = self.0.get(self.0.partition_point(|range| range.end <= position))?;
        (range.start <= position).then_some(*range)
    }

    /// The ranges that have any byte of `span`.
    pub fn overlaps(&self, span: Span) -> &[Span] {
        let rest = &self.0[self.0.partition_point(|range| range.end <= span.start)..];
        &rest[..rest.iter().take_while(|range| range.start < span.end).count()]
    }

    /// The lowest `len` bytes in one range. Unlike the best fit, this packs blocks the same way
    /// whatever came before, so a step that recurs comes to need the views that it has.
    pub fn first_fit(&self, len: u64) -> Option<Span> {
        self.0.iter().find(|range| range.len() >= len).map(|range| Span::new(range.start, len))
    }

    /// The runs of pages that are wholly free.
    pub fn whole_pages(&self, pages: &Pages) -> Self {
        Self(
            self.0
                .iter()
                .filter_map(|&range| pages.within(range))
                .filter(|run| !run.is_empty())
                .collect(),
        )
    }

    /// Pieces that make `len` bytes when their pages are mapped side by side, or else the most
    /// bytes that any pieces make. No single range may be long enough.
    pub fn stitch(&self, pages: &Pages, len: u64) -> Result<Pieces, u64> {
        let joinable = self
            .0
            .iter()
            .filter_map(|&range| Some(Joinable { range, pages: pages.within(range)? }));
        let mut joinable = Vec::from_iter(joinable);
        // Long ranges first: fewer pieces, and so a view that more later blocks can use.
        joinable.sort_by_key(|one| Reverse(one.range.len()));
        let longest = *joinable.first().ok_or(0u64)?;
        chain(&joinable, longest, None, len).or_else(|most| {
            let (first, last) = best_ends(&joinable).ok_or(most.max(longest.as_last().len()))?;
            chain(&joinable, first, Some(last), len)
        })
    }
}

/// Takes `first`, then whole pages from long ranges, until some range can end the block.
fn chain(
    joinable: &[Joinable],
    first: Joinable,
    last: Option<Joinable>,
    len: u64,
) -> Result<Pieces, u64> {
    let mut pieces = Pieces::from_slice(&[first.as_first()]);
    let mut found = first.as_first().len();
    let others = joinable.iter().copied().filter(|&one| one != first && Some(one) != last);
    let others = Vec::from_iter(others.chain(last));
    let mut most_in_one = Vec::from_iter(others.iter().map(|one| one.as_last().len()));
    (1..others.len())
        .rev()
        .for_each(|index| most_in_one[index - 1] = most_in_one[index - 1].max(most_in_one[index]));
    let mut most = found;
    for (index, next) in others.iter().enumerate() {
        let missing = len - found;
        most = most.max(found + most_in_one[index]);
        if most_in_one[index] >= missing {
            let ends =
                others[index..].iter().map(|one| one.as_last()).filter(|end| end.len() >= missing);
            pieces
                .extend(ends.min_by_key(|end| end.len()).map(|end| Span::new(end.start, missing)));
            pieces.retain(|piece| !piece.is_empty());
            return Ok(pieces);
        }
        pieces.push(next.pages);
        found += next.pages.len();
    }
    Err(most)
}

/// The two ranges that add most to their whole pages as a block's first and last pieces.
fn best_ends(joinable: &[Joinable]) -> Option<(Joinable, Joinable)> {
    let head = |one: &Joinable| one.pages.start - one.range.start;
    let tail = |one: &Joinable| one.range.end - one.pages.end;
    let best = |gain: fn(&Joinable) -> u64, except| {
        joinable.iter().copied().filter(|&one| Some(one) != except).max_by_key(gain)
    };
    let (first, last) = (best(head, None)?, best(tail, None)?);
    let pairs = [(first, best(tail, Some(first))?), (best(head, Some(last))?, last)];
    pairs.into_iter().max_by_key(|(first, last)| head(first) + tail(last))
}

/// Takes out of `heap` those of its free bytes that `wanted` has.
pub fn cut(heap: &mut Heap, wanted: &FreeMap) -> Vec<Span> {
    let touched =
        Vec::from_iter(heap.free_ranges().filter(|&(_, range)| !wanted.overlaps(range).is_empty()));
    let mut taken = Vec::new();
    for (id, range) in touched {
        heap.remove(id);
        let mut rest = range;
        for part in wanted.overlaps(range).iter().map(|part| part.overlap(range)) {
            heap.insert(Span { start: rest.start, end: part.start });
            rest.start = part.end;
            taken.push(part);
        }
        heap.insert(rest);
    }
    taken
}
