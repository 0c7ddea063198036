//! Every live block by its address, with each GPU's counters and the rows of its trace.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use vramkit_core::{Block, Device, DevicePtr, RawStream};
use vramkit_sync::FastHash;
use vramkit_track::tape::{Row, StreamKey, Tape};

use crate::parking::Watch;
use crate::stream::Lane;
use crate::{Counter, Statistics};

/// A block that has not been freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct LiveBlock {
    /// Its first byte.
    pub ptr: DevicePtr,
    /// Its size as granted.
    pub granted: u64,
    /// Its size as asked for.
    pub requested: u64,
    /// The stream that it was allocated on.
    pub stream: RawStream,
    /// Its GPU's ordinal.
    pub device: u32,
    /// Whether another allocator serves it.
    pub outside: bool,
}

pub struct Entry<D: Device> {
    pub block: Block,
    pub requested: u64,
    pub lane: Arc<Lane<D>>,
    pub rare: Option<Box<Rare>>,
}

/// What only some blocks need.
#[derive(Default)]
pub struct Rare {
    /// The block's stream, if another allocator serves it. Its lane then only names the GPU.
    pub outside: Option<RawStream>,
    /// Streams that use the block, and that its pool cannot follow.
    pub watches: Vec<Watch>,
    /// Its offer to other processes.
    pub export: Option<Arc<dyn Any + Send + Sync>>,
}

impl<D: Device> Entry<D> {
    #[inline]
    pub fn describe(&self) -> LiveBlock {
        let outside = self.rare.as_ref().and_then(|rare| rare.outside);
        LiveBlock {
            ptr: self.block.ptr,
            granted: self.block.bytes,
            requested: self.requested,
            stream: outside.unwrap_or(self.lane.raw),
            device: self.lane.device,
            outside: outside.is_some(),
        }
    }

    fn row(&self) -> Row {
        let LiveBlock { ptr, requested, stream, .. } = self.describe();
        Row::Alloc { id: ptr.0, bytes: requested, stream: StreamKey::of(stream) }
    }
}

#[derive(Default)]
pub struct Account {
    pub statistics: Statistics,
    pub tape: Option<Tape>,
}

impl Account {
    /// Adds a row if a trace is being recorded, and says whether it is time to write the tape.
    #[inline]
    fn note(&mut self, row: impl FnOnce() -> Row) -> bool {
        self.tape.as_mut().is_some_and(|tape| tape.push(row()))
    }
}

pub struct Ledger<D: Device> {
    pub entries: HashMap<DevicePtr, Entry<D>, FastHash>,
    /// One for each GPU.
    pub accounts: Box<[Account]>,
}

impl<D: Device> Ledger<D> {
    pub fn new(devices: usize) -> Self {
        Self {
            entries: HashMap::default(),
            accounts: (0..devices).map(|_| Account::default()).collect(),
        }
    }

    /// Enters a block whose address is not live, and says whether its GPU's tape is full.
    #[inline]
    pub fn insert(&mut self, entry: Entry<D>) -> bool {
        let account = &mut self.accounts[entry.lane.device as usize];
        account.statistics.count(entry.block.bytes, entry.requested, Counter::add);
        let is_full = account.note(|| entry.row());
        self.entries.insert(entry.block.ptr, entry);
        is_full
    }

    #[inline]
    pub fn remove(&mut self, ptr: DevicePtr) -> Option<(Entry<D>, bool)> {
        let entry = self.entries.remove(&ptr)?;
        let account = &mut self.accounts[entry.lane.device as usize];
        account.statistics.count(entry.block.bytes, entry.requested, Counter::remove);
        Some((entry, account.note(|| Row::Free { id: ptr.0, elsewhere: None })))
    }

    pub fn start_tape(&mut self, device: u32) {
        let mut live = Vec::from_iter(self.on(device));
        live.sort_unstable_by_key(|entry| entry.block.ptr);
        self.accounts[device as usize].tape = Some(live.into_iter().map(Entry::row).collect());
    }

    pub fn on(&self, device: u32) -> impl Iterator<Item = &Entry<D>> {
        self.entries.values().filter(move |entry| entry.lane.device == device)
    }
}
