use std::sync::{Arc, Mutex, MutexGuard};

use vramkit_core::{
    Alignment, Allocator, Block, DevicePtr, Error, RawStream, Request, Result, Stream,
};
use vramkit_pool::Pool;
use vramkit_sim::{Lag, SimDevice};
use vramkit_track::{Totals, Tracker};

pub const MIB: u64 = 1 << 20;

/// A user's own allocator, which notes its calls and fails on demand. It has only addresses.
#[derive(Clone)]
pub struct Scripted {
    device: SimDevice,
    alignment: Alignment,
    script: Arc<Mutex<Script>>,
}

type Hook = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
pub struct Script {
    pub next: u64,
    pub requests: Vec<Request>,
    pub used: Vec<Block>,
    pub freed: Vec<Block>,
    /// Runs within the next call, which fails if it does.
    hook: Option<Hook>,
}

impl Scripted {
    /// It grants multiples of `alignment`.
    pub fn new(alignment: u64) -> Self {
        let script = Arc::new(Mutex::new(Script { next: 0x1000, ..Script::default() }));
        Self { device: SimDevice::default(), alignment: Alignment::new(alignment).unwrap(), script }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn in_next_call(&self, hook: impl FnOnce() -> Result<()> + Send + 'static) {
        self.script().hook = Some(Box::new(hook));
    }

    pub fn fail_next_call(&self) {
        self.in_next_call(|| Err(Error::invalid("scripted")));
    }

    fn enter(&self) -> Result<MutexGuard<'_, Script>> {
        let hook = self.script().hook.take();
        hook.map_or(Ok(()), |hook| hook()).map(|()| self.script())
    }
}

// SAFETY: the blocks have no memory behind them, but no test reads or writes one.
unsafe impl Allocator for Scripted {
    type Device = SimDevice;
    type Lane = ();

    fn device(&self) -> &SimDevice {
        &self.device
    }

    fn alignment(&self) -> Alignment {
        self.alignment
    }

    unsafe fn open(&self, _: RawStream) -> Result<()> {
        Ok(())
    }

    fn allocate(&self, _: &(), request: Request) -> Result<Block> {
        let mut script = self.enter()?;
        script.requests.push(request);
        let (ptr, bytes) =
            (DevicePtr(script.next), self.alignment.round_up(request.bytes).unwrap());
        script.next += bytes;
        Ok(if bytes == 0 { Block::EMPTY } else { Block { ptr, bytes, token: !ptr.0 } })
    }

    unsafe fn record_use(&self, _: &(), block: Block) -> Result<()> {
        self.enter().map(|mut script| script.used.push(block))
    }

    unsafe fn free(&self, _: &(), block: Block) -> Result<()> {
        self.enter().map(|mut script| script.freed.push(block))
    }
}

/// The calls of a tracker on bare blocks.
pub trait Blocks {
    fn take(&self, bytes: u64) -> Result<Block>;
    fn declare(&self, block: Block) -> Result<()>;
    fn give(&self, block: Block) -> Result<()>;
}

impl<A: Allocator> Blocks for Stream<Tracker<A>> {
    fn take(&self, bytes: u64) -> Result<Block> {
        self.allocator().allocate(self.lane(), Request::new(bytes))
    }

    fn declare(&self, block: Block) -> Result<()> {
        // SAFETY: a tracker refuses a block that is not live.
        unsafe { self.allocator().record_use(self.lane(), block) }
    }

    fn give(&self, block: Block) -> Result<()> {
        // SAFETY: a tracker refuses a block that is not live, and tests give bare blocks no work.
        unsafe { self.allocator().free(self.lane(), block) }
    }
}

/// A tracker over exact sizes, with a log of `records`.
pub fn scripted(records: usize) -> (Tracker<Scripted>, Stream<Tracker<Scripted>>) {
    let tracker = Tracker::builder(Scripted::new(1)).log(records).build();
    (tracker.clone(), tracker.stream().unwrap())
}

/// A tracker over a pool of 64 MiB, whose device runs work only when it must.
pub fn pooled() -> Tracker<Pool<SimDevice>> {
    let device = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
    Tracker::new(Pool::builder(device).limit(64 * MIB).build().unwrap())
}

pub fn total_peak_live(totals: Totals) -> [u64; 3] {
    [totals.total, totals.peak, totals.live]
}

pub fn logged<A: Allocator>(tracker: &Tracker<A>) -> Vec<i64> {
    tracker.log().records.iter().map(|record| record.bytes).collect()
}
