//! All that a tracker knows. It is kept under one lock, so every view agrees on one order.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;
use vramkit_core::{Block, Label};

use crate::labels::{LabelKey, Labels};
use crate::log::{Line, LogBook};
use crate::tape::{Row, StreamKey, Tape};
use crate::{LiveBlock, Totals};

/// A live block.
#[derive(Clone, Copy)]
pub struct Entry {
    /// As the inner allocator granted it.
    pub inner: Block,
    /// The token that the caller has instead.
    token: u64,
    id: u64,
    requested: u64,
    stream: StreamKey,
    label: LabelKey,
}

impl Entry {
    #[inline]
    fn outer(&self) -> Block {
        Block { token: self.token, ..self.inner }
    }

    fn row(&self) -> Row {
        Row::Alloc { id: self.id, bytes: self.requested, stream: self.stream }
    }
}

/// Where and when a call was made.
#[derive(Clone, Copy)]
pub struct Call {
    pub stream: StreamKey,
    /// `None` if there is no log.
    pub ticks: Option<u64>,
}

pub struct Ledger {
    pub totals: Totals,
    pub labels: Labels,
    pub log: LogBook,
    pub tape: Option<Tape>,
    /// The low half of a token is the block's place here, and the high half stands for its id.
    entries: Slab<Entry>,
    /// Keeps apart the tokens of trackers whose blocks have the same addresses and ids.
    salt: u32,
}

impl Ledger {
    pub fn new(log_capacity: usize) -> Self {
        static SALT: AtomicU32 = AtomicU32::new(1 << 31);
        Self {
            totals: Totals::default(),
            labels: Labels::new(),
            log: LogBook::new(log_capacity),
            tape: None,
            entries: Slab::new(),
            salt: SALT.fetch_add(0x9e37_79b9, Relaxed),
        }
    }

    /// Counts a new block, and gives it as the caller is to have it.
    #[inline]
    pub fn insert(&mut self, inner: Block, requested: u64, label: &Label, call: Call) -> Block {
        let label = self.labels.key(label);
        self.update(label, |totals| totals.allocate(inner.bytes));
        let id = self.totals.allocations;
        let place = self.entries.vacant_key() as u32;
        let token = u64::from(id as u32 ^ self.salt) << 32 | u64::from(place);
        let entry = Entry { inner, token, id, requested, stream: call.stream, label };
        self.entries.insert(entry);
        self.note(call, id, inner.bytes as i64, || entry.row());
        entry.outer()
    }

    /// Counts a block as freed, if it is live.
    #[inline]
    pub fn remove(&mut self, block: Block, call: Call) -> Option<Entry> {
        let entry = self.entries.remove(self.place_of(block)?);
        self.update(entry.label, |totals| totals.live -= block.bytes);
        self.note(call, entry.id, (block.bytes as i64).wrapping_neg(), || Row::Free {
            id: entry.id,
            elsewhere: Some(call.stream).filter(|&on| on != entry.stream),
        });
        Some(entry)
    }

    /// Undoes [`remove`](Self::remove) after the inner allocator has failed to free the block.
    #[cold]
    pub fn restore(&mut self, entry: Entry) {
        self.entries.insert(entry);
        self.update(entry.label, |totals| totals.hold(entry.inner.bytes));
        self.log.retract_free(entry.id);
        if let Some(tape) = &mut self.tape
            && !tape.retract_free(entry.id)
        {
            tape.push(entry.row());
        }
    }

    /// The inner allocator's block, if `block` is live.
    pub fn inner_of(&self, block: Block) -> Option<Block> {
        self.place_of(block).map(|place| self.entries[place].inner)
    }

    pub fn note_use(&mut self, block: Block, stream: StreamKey) {
        if let (Some(place), Some(tape)) = (self.place_of(block), &mut self.tape) {
            tape.push(Row::Use { id: self.entries[place].id, stream });
        }
    }

    pub fn start_tape(&mut self) {
        let mut live = Vec::from_iter(self.entries.iter().map(|(_, entry)| entry));
        live.sort_unstable_by_key(|entry| entry.id);
        self.tape = Some(live.into_iter().map(Entry::row).collect());
    }

    #[inline]
    pub fn tape_is_full(&self) -> bool {
        self.tape.as_ref().is_some_and(Tape::is_full)
    }

    pub fn reset_peaks(&mut self) {
        for totals in self.labels.all_mut().chain([&mut self.totals]) {
            totals.peak = totals.live;
        }
    }

    /// In no order.
    pub fn live_blocks(&self) -> Vec<LiveBlock> {
        let describe = |(_, entry): (_, &Entry)| LiveBlock {
            id: entry.id,
            ptr: entry.inner.ptr,
            requested: entry.requested,
            granted: entry.inner.bytes,
            label: self.labels.label(entry.label).clone(),
        };
        self.entries.iter().map(describe).collect()
    }

    #[inline]
    fn place_of(&self, block: Block) -> Option<usize> {
        let place = block.token as u32 as usize;
        match self.entries.get(place) {
            Some(entry) if entry.outer() == block => Some(place),
            _ => self.search(block),
        }
    }

    /// A block that was restored may have found its place taken.
    #[cold]
    fn search(&self, block: Block) -> Option<usize> {
        self.entries.iter().find(|(_, entry)| entry.outer() == block).map(|(place, _)| place)
    }

    #[inline]
    fn update(&mut self, label: LabelKey, change: impl Fn(&mut Totals)) {
        change(&mut self.totals);
        self.labels.update(label, change);
    }

    #[inline]
    fn note(&mut self, call: Call, id: u64, bytes: i64, row: impl FnOnce() -> Row) {
        if let Some(ticks) = call.ticks {
            self.log.push(Line { ticks, id, bytes });
        }
        if let Some(tape) = &mut self.tape {
            tape.push(row());
        }
    }
}
