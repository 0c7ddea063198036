use std::sync::Arc;

use smallvec::SmallVec;
use vramkit_heap::Span;
use vramkit_sync::SpinLock;

use super::FreeMap;
use super::free_map::Pieces;
use crate::order::Timeline;
use crate::policy::VIEWS;

/// The timelines that have used a view. Each block in the view holds a reference.
pub type ViewUsers = SpinLock<SmallVec<[Arc<Timeline>; 2]>>;

/// Runs of whole pages, mapped side by side at `span`.
pub struct View {
    pub span: Span,
    pub runs: Vec<Span>,
    pub users: Arc<ViewUsers>,
    /// When it last served, or `None` if it never can again because a page is missing.
    last_used: Option<u64>,
}

impl View {
    /// A view that is not mapped yet.
    pub fn new(runs: Vec<Span>) -> Self {
        Self { span: Span::default(), runs, users: Arc::default(), last_used: None }
    }

    fn is_idle(&mut self) -> bool {
        Arc::get_mut(&mut self.users).is_some()
    }

    /// `len` free bytes that lie side by side in this view, with their address there.
    fn window(&self, free: &FreeMap, len: u64) -> Option<(u64, Pieces)> {
        let mut seam = self.span.start;
        (1..self.runs.len()).find_map(|next| {
            let run = self.runs[next - 1];
            seam += run.len();
            let first = free.range_at(run.end - 1)?.overlap(run);
            let mut missing = len.checked_sub(first.len()).filter(|&missing| missing > 0)?;
            let mut pieces = Pieces::from_slice(&[first]);
            for &run in &self.runs[next..] {
                // A view may have one page twice, so each piece must come from another range.
                let range = free
                    .range_at(run.start)
                    .filter(|range| !pieces.iter().any(|&piece| range.covers(piece)))?;
                let piece = range.overlap(run).overlap(Span::new(run.start, missing));
                pieces.push(piece);
                missing -= piece.len();
                if missing == 0 {
                    return Some((seam - first.len(), pieces));
                } else if piece != run {
                    break;
                }
            }
            None
        })
    }
}

/// The views that are kept for reuse.
///
/// They are searched from old to new, so a step that recurs finds what it found the last time.
#[derive(Default)]
pub struct Views {
    views: Vec<View>,
    clock: u64,
}

impl Views {
    /// `len` free bytes that some view has side by side.
    pub fn find(&mut self, free: &FreeMap, len: u64) -> Option<(u64, Pieces, Arc<ViewUsers>)> {
        self.clock += 1;
        self.views
            .iter_mut()
            .filter(|view| view.span.len() >= len && view.last_used.is_some())
            .find_map(|view| {
                let (at, pieces) = view.window(free, len)?;
                view.last_used = Some(self.clock);
                Some((at, pieces, view.users.clone()))
            })
    }

    /// Keeps a mapped view. If that makes too many, gives up the idle one that served longest ago.
    pub fn add(&mut self, view: View) -> Option<View> {
        self.views.push(View { last_used: Some(self.clock), ..view });
        if self.views.len() <= VIEWS {
            return None;
        }
        let idle = self
            .views
            .iter_mut()
            .enumerate()
            .filter_map(|(index, view)| view.is_idle().then_some((view.last_used, index)));
        let (_, oldest) = idle.min()?;
        Some(self.views.remove(oldest))
    }

    /// Keeps a view that the driver failed to unmap, to be tried again.
    pub fn add_spoiled(&mut self, view: View) {
        self.views.push(View { last_used: None, ..view });
    }

    /// Stops using the views that have any of `pages`, which are sorted.
    pub fn forget(&mut self, pages: &[Span]) {
        let has_one = |run: &Span| {
            pages
                .get(pages.partition_point(|page| page.end <= run.start))
                .is_some_and(|page| page.start < run.end)
        };
        self.views
            .iter_mut()
            .filter(|view| view.runs.iter().any(has_one))
            .for_each(|view| view.last_used = None);
    }

    /// Gives up the views that no block is in: all of them, or only those that lack a page.
    pub fn take_idle(&mut self, all: bool) -> Vec<View> {
        self.views
            .extract_if(.., |view| (all || view.last_used.is_none()) && view.is_idle())
            .collect()
    }
}
