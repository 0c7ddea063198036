use loom::thread::{self, JoinHandle};
use vramkit_core::{Allocator, Buffer, DevicePtr, Error};
use vramkit_sim::{Lag, Objects, SimDevice};

use crate::device::Stepped;

pub type Pool = vramkit_pool::Pool<Stepped>;
pub type Stream = vramkit_core::Stream<Pool>;

/// The size of every page, under limits as low as the models'.
pub const PAGE: u64 = 2 << 20;

/// How often one run may interrupt a thread, unless `LOOM_MAX_PREEMPTIONS` says otherwise.
const PREEMPTIONS: usize = 3;

/// Runs `race` in every interleaving within that bound, on a pool that may hold `pages`.
///
/// It does so twice: bytes change hands by the commons when work keeps up, and by waits when not.
pub fn model(pages: u64, race: fn(Pool)) {
    for lag in [Lag::KeepsUp, Lag::UntilWaitedFor] {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(PREEMPTIONS);
        builder.max_branches = 10_000;
        builder.check(move || {
            let sim = SimDevice::builder().lag(lag).build();
            let pool = Pool::builder(Stepped::new(sim.clone())).limit(pages * PAGE);
            spawn(move || race(pool.build().unwrap())).join().unwrap();
            sim.assert_no_faults();
            let counters = sim.counters();
            assert!(counters.peak_held_bytes <= pages * PAGE, "over the limit: {counters:?}");
            assert_eq!((counters.held_bytes, counters.objects), (0, Objects::default()));
        });
    }
}

/// A thread with room for a miss and a panic's report: loom's default stack is tiny.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

pub fn streams<const N: usize>(pool: &Pool) -> [Stream; N] {
    std::array::from_fn(|_| pool.stream().unwrap())
}

/// A buffer on which its stream has queued work.
pub struct Tenant(Buffer<u8, Pool>);

impl Tenant {
    pub fn new(stream: &Stream, pages: u64) -> Self {
        Self::try_new(stream, pages).expect("the pool has room")
    }

    /// Gives `None` if the pool is out of memory.
    pub fn try_new(stream: &Stream, pages: u64) -> Option<Self> {
        let buffer = match stream.unspecified((pages * PAGE) as usize) {
            Err(Error::OutOfMemory(_)) => return None,
            other => other.unwrap(),
        };
        let device = stream.allocator().device();
        device.step();
        device.sim.claim(stream.raw(), buffer.ptr(), buffer.bytes());
        Some(Self(buffer))
    }

    pub fn ptr(&self) -> DevicePtr {
        self.0.ptr()
    }

    /// Declares a use by `stream`, and queues it.
    pub fn use_on(&self, stream: &Stream) {
        let ptr = self.0.use_on(stream).unwrap();
        stream.allocator().device().sim.touch(stream.raw(), ptr);
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.0.stream().allocator().device().sim.release(self.ptr());
    }
}

/// Allocates a row of one-page blocks, frees every other one, and gives the rest.
pub fn leave_holes(stream: &Stream, holes: usize) -> Vec<Tenant> {
    let all = Vec::from_iter((0..2 * holes).map(|_| Tenant::new(stream, 1)));
    all.into_iter().step_by(2).collect()
}

/// Checks that nothing is stranded: one block can have the whole limit.
pub fn assert_all_is_free(stream: &Stream) {
    let usage = stream.allocator().usage();
    assert_eq!(usage.live, 0);
    let whole = Tenant::try_new(stream, usage.limit.unwrap() / PAGE);
    assert!(whole.is_some(), "memory is stranded: {usage:?}");
}
