//! Every interleaving of a free with the reuse of its address. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::thread;
use vramkit_core::{Alignment, Allocator, Block, DevicePtr, Error, RawStream, Request, Result};
use vramkit_sim::SimDevice;
use vramkit_track::{Tracker, TrackerLane};

const BLOCK: Block = Block { ptr: DevicePtr(0x1000), bytes: 512, token: 0 };

/// An allocator of one block, so that every request reuses the same address.
struct OneBlock {
    device: SimDevice,
    is_taken: AtomicBool,
}

// SAFETY: the block has one tenant at a time. It has no memory, but no model reads or writes it.
unsafe impl Allocator for OneBlock {
    type Device = SimDevice;
    type Lane = ();

    fn device(&self) -> &SimDevice {
        &self.device
    }

    fn alignment(&self) -> Alignment {
        Alignment::ANY
    }

    unsafe fn open(&self, _: RawStream) -> Result<()> {
        Ok(())
    }

    fn allocate(&self, _: &(), _: Request) -> Result<Block> {
        let taken = self.is_taken.compare_exchange(false, true, Acquire, Relaxed);
        taken.map(|_| BLOCK).map_err(|_| Error::invalid("the block is taken"))
    }

    unsafe fn record_use(&self, _: &(), _: Block) -> Result<()> {
        Ok(())
    }

    unsafe fn free(&self, _: &(), _: Block) -> Result<()> {
        assert!(self.is_taken.swap(false, Release), "a second free reached the allocator");
        Ok(())
    }
}

struct Scene {
    tracker: Tracker<OneBlock>,
    lane: TrackerLane<OneBlock>,
}

impl Scene {
    fn new() -> Arc<Self> {
        let inner = OneBlock { device: SimDevice::default(), is_taken: AtomicBool::new(false) };
        let tracker = Tracker::builder(inner).log(8).build();
        // SAFETY: the legacy stream is never destroyed.
        let lane = unsafe { tracker.open(RawStream::LEGACY) }.unwrap();
        Arc::new(Self { tracker, lane })
    }

    fn take(&self) -> Option<Block> {
        self.tracker.allocate(&self.lane, Request::new(BLOCK.bytes)).ok()
    }

    fn give(&self, block: Block) -> bool {
        // SAFETY: a tracker refuses a block that is not live, and there is no work.
        unsafe { self.tracker.free(&self.lane, block) }.is_ok()
    }

    fn spawn<T: 'static>(
        self: &Arc<Self>,
        act: impl FnOnce(&Self) -> T + 'static,
    ) -> impl FnOnce() -> T {
        let scene = self.clone();
        let thread = thread::spawn(move || act(&scene));
        || thread.join().unwrap()
    }
}

#[test]
fn an_address_that_another_thread_reuses_never_counts_twice() {
    loom::model(|| {
        let scene = Scene::new();
        let (recording, first) = (scene.tracker.record(Vec::new()).unwrap(), scene.take().unwrap());
        let other = scene.spawn(Scene::take);
        assert!(scene.give(first));
        assert!(scene.give(other().or_else(|| scene.take()).unwrap()));

        let totals = scene.tracker.totals();
        assert_eq!((totals.total, totals.peak, totals.live), (1024, 512, 0));
        let log = scene.tracker.log().records.into_iter().map(|record| (record.id, record.bytes));
        assert_eq!(Vec::from_iter(log), [(1, 512), (1, -512), (2, 512), (2, -512)]);
        let trace = recording.finish().unwrap();
        assert!(trace.ends_with(b"alloc,1,512,0\nfree,1,,\nalloc,2,512,0\nfree,2,,\n"));
    });
}

#[test]
fn of_two_frees_of_one_block_one_fails_and_spares_the_next_tenant() {
    loom::model(|| {
        let scene = Scene::new();
        let first = scene.take().unwrap();
        let other = scene.spawn(move |scene| scene.give(first));
        let (is_freed_here, next) = (scene.give(first), scene.take());
        assert_ne!(is_freed_here, other());
        assert_eq!(scene.tracker.totals().live, next.map_or(0, |block| block.bytes));
    });
}
