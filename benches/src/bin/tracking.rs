//! What a tracker adds to an allocation or a free, over an allocator that does next to nothing.

use std::cell::Cell;
use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;
use vramkit::sim::SimDevice;
use vramkit::track::Tracker;
use vramkit::{Alignment, Allocator, Block, DevicePtr, Label, RawStream, Request, Stream};
use vramkit_benches::{CommonOptions, print_table};

const EVENTS: usize = 200_000;
const LIVE: usize = 64;
const REQUEST: Request = Request::new(4096);

/// Each thread counts up through addresses of its own, so the threads share nothing here.
#[derive(Clone)]
struct Bump(SimDevice);

thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

// SAFETY: the blocks have no memory behind them, but this program never reads or writes one.
unsafe impl Allocator for Bump {
    type Device = SimDevice;
    type Lane = ();

    fn device(&self) -> &SimDevice {
        &self.0
    }

    fn alignment(&self) -> Alignment {
        Alignment::ANY
    }

    unsafe fn open(&self, _: RawStream) -> vramkit::Result<()> {
        Ok(())
    }

    fn allocate(&self, _: &(), request: Request) -> vramkit::Result<Block> {
        NEXT.set(NEXT.get() + request.bytes);
        Ok(black_box(Block { ptr: DevicePtr(NEXT.get()), bytes: request.bytes, token: 0 }))
    }

    unsafe fn record_use(&self, _: &(), _: Block) -> vramkit::Result<()> {
        Ok(())
    }

    unsafe fn free(&self, _: &(), block: Block) -> vramkit::Result<()> {
        black_box(block);
        Ok(())
    }
}

/// Takes some blocks, frees and retakes them in a random order, and frees them all.
fn churn<A: Allocator>(stream: &Stream<A>, thread: u64, events: usize) -> Result<()> {
    let (allocator, lane) = (stream.allocator(), stream.lane());
    NEXT.set((thread + 1) << 40);
    let mut random = thread + 1;
    let mut live = [Block::EMPTY; LIVE];
    for block in &mut live {
        *block = allocator.allocate(lane, REQUEST)?;
    }
    for _ in LIVE..events / 2 {
        random ^= random << 13;
        random ^= random >> 7;
        random ^= random << 17;
        let block = &mut live[random as usize % LIVE];
        // SAFETY: the block is live, is replaced at once, and has no work.
        unsafe { allocator.free(lane, *block) }?;
        *block = allocator.allocate(lane, REQUEST)?;
    }
    // SAFETY: each block is live, is freed once, and has no work.
    Ok(live.into_iter().try_for_each(|block| unsafe { allocator.free(lane, block) })?)
}

/// Wall nanoseconds for each event, from the first thread's start to the last one's end.
fn time<A: Allocator + Clone>(allocator: &A, cores: &[CoreId], label: &str) -> Result<f64> {
    let ready = AtomicUsize::new(0);
    let work = |thread: usize| {
        let stream = Stream::legacy(allocator.clone());
        // Left to the scheduler, two short threads may take turns on one core and never contend.
        core_affinity::set_for_current(cores[thread]);
        ready.fetch_add(1, Relaxed);
        while ready.load(Relaxed) < cores.len() {
            spin_loop();
        }
        let (stream, start) = (stream?, Instant::now());
        Label::scope(label, || churn(&stream, thread as u64, EVENTS / cores.len()))?;
        anyhow::Ok([start, Instant::now()])
    };
    let spans = thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores.len()).map(|n| scope.spawn(move || work(n))));
        let outcomes = threads.into_iter().map(|thread| thread.join().expect("a thread panicked"));
        outcomes.collect::<Result<Vec<_>>>()
    })?;
    let mut moments = spans.concat();
    moments.sort();
    Ok((moments[moments.len() - 1] - moments[0]).as_nanos() as f64 / EVENTS as f64)
}

/// One round of each case, on fresh trackers. The first has no tracker.
fn round(bump: &Bump, cores: &[CoreId]) -> Result<[(&'static str, f64); 5]> {
    let [plain, labelled, recorded] = [(); 3].map(|()| Tracker::new(bump.clone()));
    let logged = Tracker::builder(bump.clone()).log(EVENTS).build();
    let recording = recorded.record(io::sink())?;
    let times = [
        ("no tracker", time(bump, cores, "")?),
        ("counters", time(&plain, cores, "")?),
        ("under a label two deep", time(&labelled, cores, "model/layer 3")?),
        ("with the timed log", time(&logged, cores, "")?),
        ("recording a trace", time(&recorded, cores, "")?),
    ];
    recording.finish()?;
    ensure!(logged.log().records.len() == EVENTS, "the log misses events");
    Ok(times)
}

fn main() -> Result<()> {
    let options =
        CommonOptions::<25>::parse("Times threads that share one tracker. No device takes part");
    let cores = core_affinity::get_core_ids().context("cannot list the cores")?;
    let bump = Bump(SimDevice::default());
    for threads in 1..=cores.len().min(2) {
        let rounds = (0..options.rounds).map(|_| round(&bump, &cores[..threads]));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let sorted = |case: usize| {
            let mut times = Vec::from_iter(rounds.iter().map(|round| round[case].1));
            times.sort_by(f64::total_cmp);
            times
        };
        let alone = sorted(0)[0];
        let rows = rounds[0].iter().enumerate().skip(1).map(|(case, (name, _))| {
            let times = sorted(case);
            let added = |time: f64| format!("{:.1}", time - alone);
            vec![name.to_string(), added(times[0]), added(times[times.len() / 2])]
        });
        let title = format!("Nanoseconds added to each event, with threads: {threads}");
        print_table(&title, ["tracker", "best", "median"], rows);
    }
    println!("With two threads the best round is the one with least overlap; compare medians.");
    Ok(())
}
