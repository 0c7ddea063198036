//! Random calls against a model that keeps the state of every single address.

use proptest::prelude::*;
use vramkit_heap::{Heap, Id, Span};

const CELLS: u64 = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Foreign,
    Free,
    Used,
}

#[derive(Clone, Debug)]
enum Call {
    Insert(u64, u64),
    Allocate(u64),
    Free(usize),
    Carve(usize, u64, u64),
    RemoveBlock(usize),
    RemoveRange(usize),
}

fn call() -> impl Strategy<Value = Call> {
    prop_oneof![
        2 => (0..CELLS, 0..150u64).prop_map(|(start, len)| Call::Insert(start, len.min(CELLS - start))),
        4 => (0..8u64).prop_map(Call::Allocate),
        2 => (0..150u64).prop_map(Call::Allocate),
        5 => any::<usize>().prop_map(Call::Free),
        2 => (any::<usize>(), 0..20u64, 0..20u64).prop_map(|(pick, skip, len)| Call::Carve(pick, skip, len)),
        1 => any::<usize>().prop_map(Call::RemoveBlock),
        1 => any::<usize>().prop_map(Call::RemoveRange),
    ]
}

/// Each cell stands for `unit` addresses, so that every size class gets its turn.
struct Model {
    cells: Vec<Cell>,
    unit: u64,
}

impl Model {
    fn cells(&mut self, span: Span) -> &mut [Cell] {
        &mut self.cells[(span.start / self.unit) as usize..(span.end / self.unit) as usize]
    }

    fn change(&mut self, span: Span, from: Cell, to: Cell) {
        assert!(
            !span.is_empty() && self.cells(span).iter().all(|&cell| cell == from),
            "{span:?} is not all {from:?}"
        );
        self.cells(span).fill(to);
    }

    fn free_ranges(&self) -> Vec<Span> {
        let mut at = 0;
        let runs = self.cells.chunk_by(|a, b| a == b).map(|run| {
            let span = Span::new(at, run.len() as u64 * self.unit);
            at = span.end;
            (run[0], span)
        });
        runs.filter(|&(cell, _)| cell == Cell::Free).map(|(_, span)| span).collect()
    }
}

fn check(unit: u64, calls: Vec<Call>) {
    let mut model = Model { cells: vec![Cell::Foreign; CELLS as usize], unit };
    let mut heap = Heap::new();
    let mut blocks: Vec<(Id, Span)> = Vec::new();
    for call in calls {
        let ranges: Vec<_> = heap.free_ranges().collect();
        match call {
            Call::Insert(start, len) => {
                let span = Span::new(start * unit, len * unit);
                let allowed =
                    len > 0 && model.cells(span).iter().all(|&cell| cell == Cell::Foreign);
                let range = heap.insert(span);
                assert_eq!(range.is_some(), allowed);
                if let Some(range) = range {
                    assert!(heap.free_range(range).unwrap().covers(span));
                    model.change(span, Cell::Foreign, Cell::Free);
                }
            }
            Call::Allocate(len) => {
                let len = len * unit;
                let sure = ranges
                    .iter()
                    .map(|(_, span)| span.len())
                    .filter(|&free| free > len + len / 25)
                    .min();
                match heap.allocate(len) {
                    Some((block, start)) => {
                        let (_, source) =
                            ranges.iter().find(|(_, span)| span.start == start).unwrap();
                        assert!(
                            sure.is_none_or(|best| source.len() <= best + best / 25),
                            "a far better fit existed"
                        );
                        model.change(Span::new(start, len), Cell::Free, Cell::Used);
                        blocks.push((block, Span::new(start, len)));
                    }
                    None => assert!(len == 0 || sure.is_none(), "a range had room"),
                }
            }
            Call::Free(pick) if !blocks.is_empty() => {
                let (block, span) = blocks.swap_remove(pick % blocks.len());
                model.change(span, Cell::Used, Cell::Free);
                let joined = model.free_ranges().into_iter().find(|range| range.covers(span));
                assert_eq!(heap.free(block), joined.map(Span::len));
                assert_eq!(heap.free(block), None);
            }
            Call::Carve(pick, skip, len) if !ranges.is_empty() => {
                let (range, whole) = ranges[pick % ranges.len()];
                let span = Span::new(whole.start + skip * unit, len * unit);
                let block = heap.carve(range, span);
                assert_eq!(block.is_some(), len > 0 && whole.covers(span));
                if let Some(block) = block {
                    model.change(span, Cell::Free, Cell::Used);
                    blocks.push((block, span));
                }
            }
            Call::RemoveBlock(pick) if !blocks.is_empty() => {
                let (block, span) = blocks.swap_remove(pick % blocks.len());
                assert_eq!(heap.remove(block), Some(span));
                assert_eq!(heap.remove(block), None);
                model.change(span, Cell::Used, Cell::Foreign);
            }
            Call::RemoveRange(pick) if !ranges.is_empty() => {
                let (range, span) = ranges[pick % ranges.len()];
                assert_eq!(heap.remove(range), Some(span));
                model.change(span, Cell::Free, Cell::Foreign);
            }
            _ => {}
        }
        let mut ranges: Vec<_> = heap.free_ranges().map(|(_, span)| span).collect();
        assert!(ranges.is_sorted_by(|a, b| b.len() <= a.len() + a.len() / 25));
        ranges.sort();
        assert_eq!(ranges, model.free_ranges());
        assert_eq!(
            heap.total(),
            model.cells.iter().filter(|&&cell| cell != Cell::Foreign).count() as u64 * unit
        );
        assert!(blocks.iter().all(|&(block, span)| heap.block(block) == Some((span, 0))));
    }
}

proptest! {
    #[test]
    fn heap_agrees_with_the_model(shift in 0..54u32, calls in prop::collection::vec(call(), 0..300)) {
        check(1 << shift, calls);
    }
}

#[test]
fn the_whole_address_space_is_one_block() {
    let mut heap = Heap::new();
    heap.insert(Span::new(0, u64::MAX)).unwrap();
    let (block, start) = heap.allocate(u64::MAX).unwrap();
    assert_eq!((start, heap.allocate(1)), (0, None));
    assert_eq!(heap.free(block), Some(u64::MAX));
}

#[test]
fn a_tag_lasts_as_long_as_its_block() {
    let mut heap = Heap::new();
    heap.insert(Span::new(0, 8)).unwrap();
    let (block, _) = heap.allocate(8).unwrap();
    heap.set_tag(block, 7).unwrap();
    assert_eq!(heap.block(block), Some((Span::new(0, 8), 7)));
    heap.free(block).unwrap();
    assert_eq!(heap.set_tag(block, 7), None);
    let (block, _) = heap.allocate(8).unwrap();
    assert_eq!(heap.block(block), Some((Span::new(0, 8), 0)));
}

#[test]
fn ids_that_name_nothing_are_refused() {
    let mut heap = Heap::new();
    let range = heap.insert(Span::new(64, 64)).unwrap();
    for id in (0..8).chain([u32::MAX]).map(Id).filter(|&id| id != range) {
        assert_eq!(
            (heap.free(id), heap.remove(id), heap.carve(id, Span::new(64, 1))),
            (None, None, None)
        );
    }
    assert_eq!(heap.free_ranges().collect::<Vec<_>>(), [(range, Span::new(64, 64))]);
}
