use std::{fmt, iter};

use vramkit_core::{Allocator, Block, Error, Request, Stream};

use crate::error::write_at_line;
use crate::{Event, Slot, StreamIndex, Summary, Trace};

/// A trace with its streams open on an allocator, ready to run any number of times.
///
/// It makes the job's allocator calls and nothing else: it queues no work and never waits.
pub struct Replay<'t, A: Allocator> {
    trace: &'t Trace,
    streams: Vec<Stream<A>>,
    live: Vec<Option<LiveBlock>>,
}

#[derive(Clone, Copy)]
struct LiveBlock {
    block: Block,
    owner: StreamIndex,
}

/// An event, seen while its block is live: after an allocation or a use, and before a free.
pub struct Observed<'a, A: Allocator> {
    /// The event.
    pub event: Event,
    /// The stream that it happens on. A step has the default stream.
    pub stream: &'a Stream<A>,
    /// The block's own stream, which differs from `stream` only for a use.
    pub owner: &'a Stream<A>,
    /// The block as it was granted. A step has [`Block::EMPTY`].
    pub block: Block,
}

/// The allocator call that stopped a replay.
#[derive(Clone, Debug)]
pub struct ReplayError {
    /// The event's line. Opening the streams and freeing what was left have none.
    pub line: Option<u32>,
    /// The allocator's error.
    pub error: Error,
}

impl fmt::Display for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_at_line(f, self.line, &self.error)
    }
}

impl std::error::Error for ReplayError {}

impl From<Error> for ReplayError {
    fn from(error: Error) -> Self {
        Self { line: None, error }
    }
}

impl<'t, A: Allocator> Replay<'t, A> {
    /// Opens the legacy stream for the trace's default stream, and a new stream for each other.
    pub fn new(trace: &'t Trace, allocator: A) -> Result<Self, ReplayError>
    where
        A: Clone,
    {
        let others = (1..trace.streams()).map(|_| Stream::new(allocator.clone()));
        let streams = iter::once(Stream::legacy(allocator.clone())).chain(others);
        Ok(Self {
            trace,
            streams: streams.collect::<Result<_, _>>()?,
            live: vec![None; trace.slots()],
        })
    }

    /// The streams, in the order of [`StreamIndex`].
    pub fn streams(&self) -> &[Stream<A>] {
        &self.streams
    }

    /// Runs the events up to the first failure, then frees every block that is still live.
    pub fn run(&mut self) -> Result<Summary, ReplayError> {
        self.run_observed(|_| {})
    }

    /// Like [`run`](Self::run), and shows each event to `observe`, which may queue work on the
    /// block. The frees of what was left are shown too.
    pub fn run_observed(
        &mut self,
        mut observe: impl FnMut(Observed<'_, A>),
    ) -> Result<Summary, ReplayError> {
        let trace = self.trace;
        let mut outcome = trace.events().iter().enumerate().try_for_each(|(index, &event)| {
            self.apply(event, &mut observe)
                .map_err(|error| ReplayError { line: trace.line(index), error })
        });
        for slot in (0..trace.slots() as u32).map(Slot) {
            if let Some(LiveBlock { owner, .. }) = self.live[slot.index()] {
                let freed = self.apply(Event::Free { slot, stream: owner }, &mut observe);
                outcome = outcome.and(freed.map_err(ReplayError::from));
            }
        }
        outcome.map(|()| trace.summary())
    }

    #[inline]
    fn apply(
        &mut self,
        event: Event,
        observe: &mut impl FnMut(Observed<'_, A>),
    ) -> Result<(), Error> {
        const CHECKED: &str = "a trace uses and frees only live blocks";
        match event {
            Event::Alloc { slot, bytes, stream: owner } => {
                let stream = &self.streams[owner.index()];
                let block = stream.allocator().allocate(stream.lane(), Request::new(bytes))?;
                self.live[slot.index()] = Some(LiveBlock { block, owner });
                observe(Observed { event, stream, owner: stream, block });
            }
            Event::Use { slot, stream } => {
                let LiveBlock { block, owner } = self.live[slot.index()].expect(CHECKED);
                let stream = &self.streams[stream.index()];
                // SAFETY: the table holds only live blocks, as this allocator returned them.
                unsafe { stream.allocator().record_use(stream.lane(), block) }?;
                observe(Observed { event, stream, owner: &self.streams[owner.index()], block });
            }
            Event::Free { slot, stream } => {
                let block = self.live[slot.index()].take().expect(CHECKED).block;
                let stream = &self.streams[stream.index()];
                observe(Observed { event, stream, owner: stream, block });
                // SAFETY: the block just left the table, so it is live and is freed once. A replay
                // queues no work, and an observer cannot without `unsafe` of its own.
                unsafe { stream.allocator().free(stream.lane(), block) }?;
            }
            Event::Step => {
                let stream = &self.streams[StreamIndex::DEFAULT.index()];
                observe(Observed { event, stream, owner: stream, block: Block::EMPTY });
            }
        }
        Ok(())
    }
}
