//! Queues work, and moves its bytes when it ends.

use vramkit_core::{DeviceResult, RawStream};

use crate::addresses::Span;
use crate::contents::Contents;
use crate::machine::State;
use crate::memory::Piece;
use crate::timeline::Effects;
use crate::{FRESH_BYTE, Fault, Lag};

/// Host memory that a queued copy borrows.
#[derive(Clone, Copy)]
pub(crate) struct HostPtr(pub *mut u8);

// SAFETY: the caller of `upload` or `download` lends the memory to the device, on any thread.
unsafe impl Send for HostPtr {}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// Stands for a kernel. It counts as a write, but leaves the bytes as they are.
    Touch,
    Fill(u8),
    Upload(HostPtr),
    Download(HostPtr),
    CopyFrom(Span),
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub device: usize,
    pub span: Span,
    pub action: Action,
}

/// One range that work reads or writes, and the physical bytes behind it when it was queued.
pub(crate) struct Access {
    pub span: Span,
    pub pieces: Vec<Piece>,
    pub writes: bool,
}

impl Work {
    pub fn moves_bytes(&self) -> bool {
        !matches!(self.action, Action::Touch)
    }
}

impl State {
    pub fn submit(&mut self, stream: RawStream, work: Work) -> DeviceResult<()> {
        let index = self.usable_stream(work.device, stream)?;
        let work = self.as_pinned_copy(work).unwrap_or(work);
        let accesses = self.accesses_of(work)?;
        self.queue(index, work, accesses);
        Ok(())
    }

    /// Work on pinned memory goes by its mapping, so that it is checked like any other.
    fn as_pinned_copy(&self, work: Work) -> Option<Work> {
        let pinned = |host: HostPtr| self.pinned_span(work.device, host.0, work.span.bytes);
        let (from, to) = match work.action {
            Action::Upload(from) => (pinned(from)?, work.span),
            Action::Download(to) => (work.span, pinned(to)?),
            _ => return None,
        };
        Some(Work { span: to, action: Action::CopyFrom(from), ..work })
    }

    pub fn accesses_of(&mut self, work: Work) -> DeviceResult<Vec<Access>> {
        let source = match work.action {
            Action::CopyFrom(from) if from.at.0.abs_diff(work.span.at.0) < from.bytes => {
                return Err(self.faults.invalid("the two ranges of a copy overlap"));
            }
            Action::CopyFrom(from) => Some((from, false)),
            _ => None,
        };
        let target = (work.span, !matches!(work.action, Action::Download(_)));
        let resolve = |(span, writes): (Span, bool)| match self.memory.resolve(span, work.device) {
            Some(pieces) => Ok(Access { span, pieces, writes }),
            None => Err(self.faults.refuse(Fault::NotMapped { at: span.at, bytes: span.bytes })),
        };
        source.into_iter().chain([target]).map(resolve).collect()
    }

    pub fn queue(&mut self, index: usize, work: Work, accesses: Vec<Access>) {
        if self.capture_of(index).is_some() {
            return self.capture_work(index, work, accesses);
        }
        let launch = self.begin_launch(index);
        for access in &accesses {
            self.note_access(index, &launch, access, None);
        }
        if work.moves_bytes() {
            self.timeline.defer(&launch, Effects { transfers: vec![work], ..Effects::default() });
        }
        self.advance(self.timeline.lag);
    }

    /// Ends the work that `lag` does not hold back. The host is not told.
    pub fn advance(&mut self, lag: Lag) {
        let ended = self.timeline.advance(lag);
        self.apply(ended);
    }

    pub fn apply(&mut self, ended: Vec<Effects>) {
        for effects in ended {
            for work in effects.transfers {
                self.transfer(work);
            }
            if !effects.notices.is_empty() {
                let ended = self.timeline.learn(&effects.noticed);
                self.apply(ended);
                self.due_notices.extend(effects.notices);
            }
        }
    }

    fn transfer(&mut self, work: Work) {
        // Addresses that are gone by now were reported when they were unmapped.
        let pieces = |span| self.memory.resolve(span, work.device).unwrap_or_default();
        let targets = pieces(work.span);
        let mut source = Contents::default();
        if let Action::CopyFrom(from) = work.action {
            for piece in pieces(from) {
                let contents = &self.memory.page(&piece).contents;
                contents.copy_into(&mut source, piece.skipped, piece.in_page);
            }
        }
        for piece in targets {
            let contents = &mut self.memory.page(&piece).contents;
            let offset = piece.in_page.start;
            let (skipped, len) = (piece.skipped as usize, (piece.in_page.end - offset) as usize);
            match work.action {
                Action::Touch => {}
                Action::Fill(value) => contents.fill(piece.in_page, value),
                Action::CopyFrom(_) => contents.copy_from(offset, &source, piece.in_span()),
                Action::Upload(HostPtr(from)) => {
                    // SAFETY: the piece lies within the range that is lent until the copy ends.
                    let bytes = unsafe { std::slice::from_raw_parts(from.add(skipped), len) };
                    contents.write(offset, bytes);
                }
                Action::Download(HostPtr(to)) => {
                    // SAFETY: as above, and nothing else touches that range. It may be
                    // uninitialised, so it is written before a slice is made of it.
                    let out = unsafe {
                        to.add(skipped).write_bytes(FRESH_BYTE, len);
                        std::slice::from_raw_parts_mut(to.add(skipped), len)
                    };
                    contents.read_written(offset, out);
                }
            }
        }
    }
}
