//! Freed blocks that are held back, so that a late write lands on poison and not on a new tenant.

use std::collections::VecDeque;
use std::sync::Arc;

use vramkit_core::{Allocator, Result, Stream};

use crate::order::{Driver, Work};
use crate::record::{Memory, Record};
use crate::{Damage, Side};

pub struct Freed {
    pub record: Record,
    /// What has to end before the bytes are inspected.
    pub work: Work,
    pub poisoned: bool,
}

/// Reads blocks on a stream of its own, which never has to wait for the program's work.
struct Inspector<A: Allocator> {
    stream: Stream<Arc<A>>,
    scan: u64,
    found: Vec<Damage>,
}

impl<A: Allocator> Inspector<A> {
    /// # Safety
    ///
    /// The inner allocator has the block as live, and gets it back only on this value's stream.
    unsafe fn inspect(&mut self, record: &Record, work: &Work, poisoned: bool) -> Result<()> {
        let Memory::Guarded(guarded, filled) = &record.memory else { return Ok(()) };
        filled.synchronize()?;
        work.synchronize()?;
        let mut found =
            |side, offset| self.found.push(Damage { block: record.info.clone(), side, offset });
        // SAFETY: the caller's promise, and the host has seen the fills end.
        unsafe {
            guarded.inspect_bands(&self.stream, |band, offset| found(band.into(), offset))?;
            if poisoned {
                record.poison().inspect(&self.stream, self.scan, |at| found(Side::Inside, at))?;
            }
        }
        Ok(())
    }
}

pub struct Quarantine<A: Allocator> {
    inspector: Inspector<A>,
    /// Oldest first. The host can wait for each.
    queue: VecDeque<Freed>,
    queued_bytes: u64,
    /// Blocks that wait for a graph to die or a capture to end, as they would in the inner
    /// allocator.
    stalled: VecDeque<Freed>,
}

impl<A: Allocator> Quarantine<A> {
    pub fn new(stream: Stream<Arc<A>>, scan: u64) -> Self {
        let inspector = Inspector { stream, scan, found: Vec::new() };
        Self { inspector, queue: VecDeque::new(), queued_bytes: 0, stalled: VecDeque::new() }
    }

    /// # Safety
    ///
    /// The block is this value's to free, and all its users are declared to the inner allocator.
    pub unsafe fn admit(&mut self, freed: Freed) {
        if freed.work.is_marked() {
            self.queued_bytes += freed.record.outer().bytes;
            self.queue.push_back(freed);
        } else {
            self.stalled.push_back(freed);
        }
    }

    /// Looks at up to `count` stalled blocks in turn, and queues those that can now be waited for.
    pub fn revisit(&mut self, count: usize, driver: &Driver) {
        for _ in 0..count.min(self.stalled.len()) {
            let Some(mut freed) = self.stalled.pop_front() else { break };
            freed.work.mark(driver);
            // SAFETY: it was admitted before.
            unsafe { self.admit(freed) };
        }
    }

    /// Inspects and frees the oldest block if more than `bytes` are queued, and says whether it
    /// did.
    pub fn release_above(&mut self, bytes: u64) -> Result<bool> {
        let Some(oldest) = self.queue.front().filter(|_| self.queued_bytes > bytes) else {
            return Ok(false);
        };
        let outer = oldest.record.outer();
        // SAFETY: the block is this value's to free, and leaves the queue once that has succeeded.
        unsafe {
            self.inspector.inspect(&oldest.record, &oldest.work, oldest.poisoned)?;
            self.inspector.stream.allocator().free(self.inspector.stream.lane(), outer)?;
        }
        self.queued_bytes -= outer.bytes;
        self.queue.pop_front();
        Ok(true)
    }

    /// Inspects the bands of a block that the program may still hold.
    ///
    /// # Safety
    ///
    /// The block was live at some time since this value was borrowed.
    pub unsafe fn inspect_live(&mut self, record: &Record, work: &Work) -> Result<()> {
        // SAFETY: a guarded block goes back only through this value, so it has not yet.
        unsafe { self.inspector.inspect(record, work, false) }
    }

    pub fn inspect_freed(&mut self) -> Result<()> {
        self.queue.iter().chain(&self.stalled).try_for_each(|freed| {
            // SAFETY: the block is this value's to free.
            unsafe { self.inspector.inspect(&freed.record, &freed.work, freed.poisoned) }
        })
    }

    /// The damage that was found since this was last called.
    pub fn take_found(&mut self) -> Vec<Damage> {
        std::mem::take(&mut self.inspector.found)
    }
}

impl<A: Allocator> Drop for Quarantine<A> {
    fn drop(&mut self) {
        let stream = &self.inspector.stream;
        for freed in self.queue.iter().chain(&self.stalled) {
            // SAFETY: the block is this value's to free, and the inner allocator knows its users.
            unsafe { stream.allocator().discard(stream.lane(), freed.record.outer()) };
        }
    }
}
