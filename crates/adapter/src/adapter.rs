//! The calls that frameworks make.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use vramkit_core::{
    Allocator, Block, Device, DevicePtr, DeviceResult, Error, PinHost, RawStream, Request, Result,
};
use vramkit_sync::{CachePadded, Mutex, SpinLock};
use vramkit_track::tape::{Row, Source, StreamKey};

use crate::ledger::{Entry, Ledger, Rare};
use crate::opener::Opener;
use crate::parking::{Parking, Watch};
use crate::stream::Lane;
use crate::{AdapterStream, Counter, Gpu, LiveBlock, Statistics, TagId};

/// As many GPUs as PyTorch can number.
const DEVICES: u32 = 128;

/// The pools of a process, and the ledger of their blocks. See the [crate's front page](crate).
///
/// In the child of a `fork` every call fails, once a GPU has been opened.
pub struct Adapter<D: Device> {
    pub(crate) ledger: CachePadded<SpinLock<Ledger<D>>>,
    pub(crate) gpus: Box<[Gpu<D>]>,
    pub(crate) parking: Parking<D>,
    /// In the order of their ids.
    pub(crate) tag_names: Mutex<Vec<String>>,
    opener: Arc<Opener<D>>,
}

impl<D: PinHost + Clone> Adapter<D> {
    /// An adapter that calls `open` with a GPU's ordinal when it first needs that GPU.
    pub fn new(open: impl Fn(u32) -> DeviceResult<D> + Send + Sync + 'static) -> Self {
        let opener = Arc::new(Opener::new(open));
        Self {
            ledger: CachePadded::new(SpinLock::new(Ledger::new(DEVICES as usize))),
            gpus: (0..DEVICES).map(|ordinal| Gpu::new(ordinal, opener.clone())).collect(),
            parking: Parking::new(),
            tag_names: Mutex::default(),
            opener,
        }
    }

    /// A block for work queued on `stream` from now on, or null for zero bytes. It has the
    /// thread's [current tag](TagId::current).
    #[inline]
    pub fn allocate(&self, stream: &AdapterStream<D>, bytes: u64) -> Result<DevicePtr> {
        self.allocate_in(TagId::current(), stream, bytes)
    }

    /// Like [`allocate`](Self::allocate), with this tag whatever the thread's is.
    #[inline]
    pub fn allocate_in(
        &self,
        tag: Option<TagId>,
        stream: &AdapterStream<D>,
        bytes: u64,
    ) -> Result<DevicePtr> {
        let lane = match tag {
            None => stream.untagged.clone(),
            tag => stream.lane_for(tag, &self.pool_of(stream.device(), tag)?)?,
        };
        let block = match self.parking.is_used() {
            false => lane.pool().allocate(&lane.inner, Request::new(bytes))?,
            true => self.allocate_beside_parked(&lane, bytes)?,
        };
        if bytes > 0 {
            self.enter(Entry { block, requested: bytes, lane, rare: None });
        }
        Ok(block.ptr)
    }

    #[cold]
    fn allocate_beside_parked(&self, lane: &Lane<D>, bytes: u64) -> Result<Block> {
        self.check_process()?;
        self.parking.release(false);
        let attempt = || lane.pool().allocate(&lane.inner, Request::new(bytes));
        match attempt() {
            Err(Error::OutOfMemory(_)) if self.parking.release(true) => attempt(),
            outcome => outcome,
        }
    }

    /// Like [`record_use`](Self::record_use), for a stream of any GPU that is not open here. Each
    /// such block costs an event at its free, and every allocation polls the stream's oldest.
    ///
    /// # Safety
    ///
    /// `stream` belongs to that GPU. It is not destroyed before the block's free, nor before the
    /// first allocation after a capture that it is in at that time.
    pub unsafe fn record_raw_use(
        &self,
        ptr: DevicePtr,
        device: u32,
        stream: RawStream,
    ) -> Result<()> {
        let device = Arc::new(self.gpu(device)?.pool()?.device().clone());
        // SAFETY: the caller's promise.
        let watch = unsafe { Watch::new(device, stream) };
        let block = self.with_entry(ptr, |entry| {
            let watches = &mut entry.rare.get_or_insert_default().watches;
            if !watches.iter().any(|known| known.subject() == watch.subject()) {
                watches.push(watch);
            }
            entry.describe()
        })?;
        self.source(block.device).note(Row::Use { id: ptr.0, stream: StreamKey::of(stream) });
        Ok(())
    }

    /// Declares that `stream` uses a block too, up to its free. If the block is served
    /// outside, this only counts the use.
    pub fn record_use(&self, ptr: DevicePtr, stream: &AdapterStream<D>) -> Result<()> {
        self.check_process()?;
        let (live, block, lane) =
            self.with_entry(ptr, |entry| (entry.describe(), entry.block, entry.lane.clone()))?;
        stream.check_device(live.device)?;
        if !live.outside {
            let user = stream.lane_for(lane.tag, lane.pool())?;
            // SAFETY: the pool refuses a block that has been freed since the ledger had it.
            unsafe { lane.pool().record_use(&user.inner, block) }?;
        }
        self.source(live.device).note(Row::Use { id: ptr.0, stream: StreamKey::of(stream.raw()) });
        Ok(())
    }
}

impl<D: Device> Adapter<D> {
    /// The GPU with this ordinal, which may not exist.
    pub fn gpu(&self, ordinal: u32) -> Result<&Gpu<D>> {
        self.check_process()?;
        let gpu = self.gpus.get(ordinal as usize);
        gpu.ok_or_else(|| {
            Error::invalid(format!("a GPU's number is below {DEVICES}, not {ordinal}"))
        })
    }

    /// Every GPU that there could be.
    pub fn gpus(&self) -> Result<&[Gpu<D>]> {
        self.check_process().map(|()| &*self.gpus)
    }

    /// Starts to serve a stream, and keeps `owner` until it is closed.
    ///
    /// # Safety
    ///
    /// `stream` belongs to that GPU, and is not destroyed while `owner` lives.
    pub unsafe fn open(
        &self,
        device: u32,
        stream: RawStream,
        owner: impl Any + Send + Sync,
    ) -> Result<AdapterStream<D>> {
        // SAFETY: the caller's promise.
        unsafe { AdapterStream::open(self.gpu(device)?.pool()?, device, stream, Arc::new(owner)) }
    }

    /// Like [`open`](Self::open), for a stream that stays open as long as the adapter lives.
    ///
    /// # Safety
    ///
    /// `stream` belongs to that GPU, and is never destroyed.
    pub unsafe fn open_lasting(
        &self,
        device: u32,
        stream: RawStream,
    ) -> Result<Arc<AdapterStream<D>>> {
        if let Some(known) = self.lasting(device, stream)? {
            return Ok(known);
        }
        // SAFETY: the caller's promise.
        let opened = Arc::new(unsafe { self.open(device, stream, ()) }?);
        Ok(self.gpu(device)?.lasting.lock().entry(stream).or_insert(opened).clone())
    }

    /// The stream with this handle, if [`open_lasting`](Self::open_lasting) has been given it.
    pub fn lasting(&self, device: u32, stream: RawStream) -> Result<Option<Arc<AdapterStream<D>>>> {
        Ok(self.gpu(device)?.lasting.lock().get(&stream).cloned())
    }

    /// Counts a block that another allocator serves, until [`free`](Self::free).
    pub fn enter_outside(&self, block: LiveBlock) -> Result<()> {
        // SAFETY: the legacy stream is never destroyed.
        let lane = unsafe { self.open_lasting(block.device, RawStream::LEGACY) }?.untagged.clone();
        if self.block(block.ptr).is_ok() {
            return Err(Error::invalid(format!("{:?} is a live block already", block.ptr)));
        }
        let rare = Some(Box::new(Rare { outside: Some(block.stream), ..Rare::default() }));
        let LiveBlock { ptr, granted: bytes, requested, .. } = block;
        self.enter(Entry { block: Block { ptr, bytes, token: 0 }, requested, lane, rare });
        Ok(())
    }

    #[inline]
    fn enter(&self, entry: Entry<D>) {
        let device = entry.lane.device;
        if self.ledger.lock().insert(entry) {
            self.source(device).write_tape();
        }
    }

    /// Frees a block after the work queued so far on its own stream and on its declared users, and
    /// says whether it is served outside. Such a block is only counted as freed.
    ///
    /// # Safety
    ///
    /// If there is such a block, it is the caller's, and no other work uses it.
    #[inline]
    pub unsafe fn free(&self, ptr: DevicePtr) -> Result<bool> {
        self.check_process()?;
        // The block leaves the ledger first, as the pool may give its address to another thread.
        let removed = self.ledger.lock().remove(ptr);
        let (entry, is_full) = removed.ok_or(Error::UnknownBlock(ptr))?;
        let Entry { lane, block, rare, .. } = entry;
        if is_full {
            self.source(lane.device).write_tape();
        }
        // SAFETY: the block has just left the ledger, so it is freed once. The caller answers for
        // its work.
        unsafe {
            match rare {
                Some(rare) if rare.outside.is_some() => return Ok(true),
                Some(rare) if !rare.watches.is_empty() => {
                    self.parking.park(lane, block, rare.watches);
                }
                _ => lane.pool().discard(&lane.inner, block),
            }
        }
        Ok(false)
    }

    /// The live block that begins at `ptr`.
    pub fn block(&self, ptr: DevicePtr) -> Result<LiveBlock> {
        self.check_process()?;
        self.with_entry(ptr, |entry| entry.describe())
    }

    /// The live blocks that are in the pages of a GPU's pool, by address. Those that are served
    /// outside or asleep are not.
    pub fn resident_blocks(&self, device: u32) -> Result<Vec<LiveBlock>> {
        let asleep = self.gpu(device)?.sleeping_tags();
        let is_awake = |entry: &&Entry<D>| entry.lane.tag.is_none_or(|tag| !asleep.contains(&tag));
        let mut blocks =
            Vec::from_iter(self.ledger.lock().on(device).filter(is_awake).map(Entry::describe));
        blocks.retain(|block| !block.outside);
        blocks.sort_unstable_by_key(|block| block.ptr);
        Ok(blocks)
    }

    /// Gives a GPU's idle memory back to the driver, after waiting for the work queued on it.
    pub fn trim(&self, device: u32) -> Result<()> {
        let gpu = self.gpu(device)?;
        self.parking.release(true);
        gpu.trim()
    }

    /// A GPU's exact counters. This does not open it.
    pub fn statistics(&self, device: u32) -> Result<Statistics> {
        let gpu = self.gpu(device)?;
        let counted = self.ledger.lock().accounts[device as usize].statistics;
        Ok(Statistics { held: gpu.held(), pages: gpu.pool_held().pages, ..counted })
    }

    /// Lowers each peak of a GPU to the present value.
    pub fn reset_peaks(&self, device: u32) -> Result<()> {
        self.gpu(device)?.reset_peak()?;
        self.ledger.lock().accounts[device as usize].statistics.reset(Counter::reset_peak);
        Ok(())
    }

    /// Sets a GPU's sums of rises and falls to zero.
    pub fn reset_totals(&self, device: u32) -> Result<()> {
        self.gpu(device)?.reset_totals()?;
        self.ledger.lock().accounts[device as usize].statistics.reset(Counter::reset_totals);
        Ok(())
    }

    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        self.opener.check_process()
    }

    pub(crate) fn with_entry<T>(
        &self,
        ptr: DevicePtr,
        action: impl FnOnce(&mut Entry<D>) -> T,
    ) -> Result<T> {
        self.ledger.lock().entries.get_mut(&ptr).map(action).ok_or(Error::UnknownBlock(ptr))
    }
}

impl<D: Device> fmt::Debug for Adapter<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}
