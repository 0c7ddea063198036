//! The calls of one stream.

use std::fmt;
use std::sync::Arc;
use std::thread;

use vramkit_core::guard::Guarded;
use vramkit_core::{
    Allocator, Block, Capture, Device, Error, GraphWatch, Label, RawStream, Request, Result, Stream,
};

use crate::BlockInfo;
use crate::order::{Event, Timeline, User, Work};
use crate::quarantine::Freed;
use crate::record::{Memory, Record};
use crate::shared::Shared;

/// A stream that a [`Checked`](crate::Checked) allocator serves.
pub struct CheckedLane<A: Allocator> {
    inner: A::Lane,
    raw: RawStream,
    /// `None` for the per-thread stream, which is another one on each thread.
    timeline: Option<Arc<Timeline>>,
    pub(crate) shared: Arc<Shared<A>>,
}

impl<A: Allocator> CheckedLane<A> {
    /// # Safety
    ///
    /// `raw` belongs to the allocator's device and outlives this value.
    pub(crate) unsafe fn open(shared: Arc<Shared<A>>, raw: RawStream) -> Result<Self> {
        // SAFETY: the caller's promise, and the drop closes the timeline.
        unsafe {
            let inner = shared.inner.open(raw)?;
            let timeline = (raw != RawStream::PER_THREAD).then(|| Timeline::open(raw));
            Ok(Self { inner, raw, timeline, shared })
        }
    }

    /// The inner allocator's state for this stream. What is allocated through it is not checked.
    pub fn inner(&self) -> &A::Lane {
        &self.inner
    }

    pub(crate) fn allocate(&self, request: Request) -> Result<Block> {
        if request.bytes == 0 {
            return Ok(Block::EMPTY);
        }
        let memory = loop {
            if let Some(memory) = self.shared.giving_way(|| self.take_memory(request))? {
                break memory;
            }
        };
        let ptr = match memory {
            Memory::Guarded(guarded, _) => guarded.ptr(),
            Memory::Bare(block, _) => block.ptr,
        };
        let (id, label) = (self.shared.next_id(), Label::current());
        let info = BlockInfo { id, ptr, bytes: request.bytes, label };
        let record = Record { info, memory, users: vec![self.user()] };
        let block = record.block();
        self.shared.live().insert(ptr, record);
        Ok(block)
    }

    /// Gives `None` if another thread began a capture meanwhile, which may have taken the fills.
    fn take_memory(&self, request: Request) -> Result<Option<Memory>> {
        let (inner, driver) = (&*self.shared.inner, &self.shared.driver);
        let bare = |capture| Ok(Some(Memory::Bare(inner.allocate(&self.inner, request)?, capture)));
        match self.capture()? {
            Capture::Active(id) => return bare(Some(id)),
            Capture::Blocked => return bare(None),
            Capture::None => {}
        }
        let guarded = Guarded::allocate(inner, &self.inner, request, self.shared.settings.band)?;
        // SAFETY: the stream is open, and the block is new. It is freed only if it is not returned.
        unsafe {
            let filled = guarded.fill_bands(inner.device(), self.raw);
            let filled = filled.and_then(|()| Ok(driver.mark(self.raw)?));
            if !matches!(filled, Ok(Some(_))) {
                inner.discard(&self.inner, guarded.outer());
            }
            Ok(filled?.map(|event| Memory::Guarded(guarded, event)))
        }
    }

    pub(crate) fn record_use(&self, block: Block) -> Result<()> {
        // The table is not locked meanwhile, as the inner allocator may run a visitor that uses it.
        let mut copy = self.with_record(block, |record| record.clone())?;
        self.declare(&mut copy)?;
        self.with_record(block, |record| {
            copy.users.into_iter().for_each(|user| record.add_user(user))
        })
    }

    fn with_record<T>(&self, block: Block, action: impl FnOnce(&mut Record) -> T) -> Result<T> {
        let if_its_own = |record: &mut Record| (record.block() == block).then(|| action(record));
        self.shared
            .live()
            .with_mut(&block.ptr, if_its_own)
            .flatten()
            .ok_or(Error::UnknownBlock(block.ptr))
    }

    /// # Safety
    ///
    /// If `block` is live, no work uses it but that of its declared streams and of this one.
    pub(crate) unsafe fn free(&self, block: Block) -> Result<()> {
        let live = self.shared.live();
        let mut record = live
            .remove_if(&block.ptr, |record| record.block() == block)
            .ok_or(Error::UnknownBlock(block.ptr))?;
        let outcome = match record.memory {
            // SAFETY: the caller's promise, and the record has left the table.
            Memory::Bare(_, capture) => unsafe { self.free_bare(&record, capture) },
            Memory::Guarded(..) => self.declare(&mut record),
        };
        match (&outcome, &record.memory) {
            // SAFETY: as above, and this stream is declared too.
            (Ok(()), Memory::Guarded(..)) => unsafe { self.shared.hold_back(self.poison(record)) },
            (Ok(()), Memory::Bare(..)) => {}
            // The program has done its part, so this is no leak.
            (Err(error), _) if error.is_final() => {}
            (Err(_), _) => drop(live.insert(block.ptr, record)),
        }
        outcome
    }

    /// # Safety
    ///
    /// The block is the caller's to free.
    unsafe fn free_bare(&self, record: &Record, allocated_in: Option<u64>) -> Result<()> {
        let inner = &*self.shared.inner;
        let capture = self.capture()?;
        // The host may have written what each launch reads, and the poison would outlast the first.
        let is_scratch = allocated_in.is_some_and(|id| capture == Capture::Active(id))
            && record
                .users
                .iter()
                .all(|user| matches!(user, User::Graph(..)) || *user == self.user())
            && !inner.device().info().host_memory;
        // SAFETY: the fill follows all uses of the block, and its free follows the fill.
        unsafe {
            if is_scratch {
                record.poison().fill(inner.device(), self.raw)?;
            }
            inner.free(&self.inner, record.outer())
        }
    }

    /// Poisons the block if its users' work can be followed. A failure only makes it go unpoisoned.
    ///
    /// # Safety
    ///
    /// The block is the caller's to free, and no work uses it but that of the record's users.
    unsafe fn poison(&self, mut record: Record) -> Freed {
        let is_alone = record.users == [self.user()];
        let mut work = Work::of(std::mem::take(&mut record.users), &self.shared.driver);
        // SAFETY: the caller's promise, and the stream that fills follows all the users.
        let filled = unsafe {
            match (work.is_covered(), is_alone) {
                (false, _) => Ok(None),
                (true, true) => self.poison_on(&self.inner, self.raw, &record),
                (true, false) => self.poison_after(&work, &record),
            }
        };
        let poisoned = filled.ok().flatten().map(|event| work.events = vec![event]).is_some();
        Freed { record, work, poisoned }
    }

    /// Poisons on a stream of the block's own, so that none of the program's waits for another.
    ///
    /// # Safety
    ///
    /// The block is the caller's, and the events of `work` cover all its uses.
    unsafe fn poison_after(&self, work: &Work, record: &Record) -> Result<Option<Arc<Event>>> {
        let side = Stream::new(self.shared.inner.clone())?;
        // SAFETY: the new stream is open, is declared, and follows all uses before it fills.
        unsafe {
            side.allocator().record_use(side.lane(), record.outer())?;
            work.events.iter().try_for_each(|event| event.precede(side.raw()))?;
            self.poison_on(side.lane(), side.raw(), record)
        }
    }

    /// Gives the event after the poison.
    ///
    /// # Safety
    ///
    /// The block is the caller's. `raw` is the stream of `lane`, is declared and follows all uses.
    unsafe fn poison_on(
        &self,
        lane: &A::Lane,
        raw: RawStream,
        record: &Record,
    ) -> Result<Option<Arc<Event>>> {
        // SAFETY: the caller's promise.
        unsafe {
            record.poison().fill(self.shared.inner.device(), raw)?;
            let event = self.shared.driver.mark(raw).ok().flatten();
            if event.is_none() {
                // A capture that another thread has just begun may have taken the fill.
                self.shared.inner.record_use(lane, record.outer())?;
            }
            Ok(event)
        }
    }

    /// Adds this stream, and the graph that it captures, to the users of a live block. The inner
    /// allocator is told too, so that reuse stays safe even where the work cannot be followed here.
    fn declare(&self, record: &mut Record) -> Result<()> {
        if let Capture::Active(id) = self.capture()?
            && !record
                .users
                .iter()
                .any(|user| matches!(user, User::Graph(known, _) if *known == id))
        {
            // SAFETY: the stream is open.
            let graph = unsafe { GraphWatch::new(self.shared.inner.device(), self.raw) }?;
            record.add_user(User::Graph(id, graph));
        }
        // SAFETY: a block with a record has not gone back to the inner allocator.
        unsafe { self.shared.inner.record_use(&self.inner, record.outer()) }?;
        record.add_user(self.user());
        Ok(())
    }

    fn user(&self) -> User {
        self.timeline.clone().map_or_else(|| User::Thread(thread::current().id()), User::Stream)
    }

    fn capture(&self) -> Result<Capture> {
        // SAFETY: the stream is open.
        Ok(unsafe { self.shared.inner.device().capture(self.raw) }?)
    }
}

impl<A: Allocator> Drop for CheckedLane<A> {
    fn drop(&mut self) {
        if let Some(timeline) = &self.timeline
            && self.shared.driver.check_process().is_ok()
        {
            timeline.close(&self.shared.driver);
        }
    }
}

impl<A: Allocator> fmt::Debug for CheckedLane<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CheckedLane").field(&self.raw.0).finish()
    }
}
