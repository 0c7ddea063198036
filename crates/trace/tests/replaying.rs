//! A replay makes the job's calls on the right streams, and leaves nothing behind.

use std::sync::{Arc, Mutex};

use vramkit_core::{
    Alignment, Allocator, Block, Direct, DirectLane, Error, RawStream, Request, Result,
};
use vramkit_sim::SimDevice;
use vramkit_trace::{Event, Limits, Replay, Summary, Trace, read_trace};

const JOB: &str = "alloc,0,4096,5\nstep,,,\nalloc,1,100,0\nuse,0,,0\nfree,0,,\nalloc,2,0,5\n";

fn trace(rows: &str) -> Trace {
    read_trace(format!("op,id,bytes,stream\n{rows}").as_bytes(), Limits::default()).unwrap()
}

/// Notes each call, with its stream and its block's size.
struct Logged {
    direct: Direct<SimDevice>,
    calls: Mutex<Vec<(&'static str, RawStream, u64)>>,
}

impl Logged {
    fn new() -> Arc<Self> {
        Arc::new(Self { direct: Direct::new(SimDevice::default()), calls: Mutex::default() })
    }

    fn note(&self, call: &'static str, stream: RawStream, bytes: u64) {
        self.calls.lock().unwrap().push((call, stream, bytes));
    }
}

// SAFETY: every call goes unchanged to the direct allocator.
unsafe impl Allocator for Logged {
    type Device = SimDevice;
    type Lane = (DirectLane<SimDevice>, RawStream);

    fn device(&self) -> &SimDevice {
        self.direct.device()
    }

    fn alignment(&self) -> Alignment {
        self.direct.alignment()
    }

    unsafe fn open(&self, stream: RawStream) -> Result<Self::Lane> {
        // SAFETY: the caller's promise is passed on.
        Ok((unsafe { self.direct.open(stream) }?, stream))
    }

    fn allocate(&self, (lane, stream): &Self::Lane, request: Request) -> Result<Block> {
        self.note("allocate", *stream, request.bytes);
        self.direct.allocate(lane, request)
    }

    unsafe fn record_use(&self, (lane, stream): &Self::Lane, block: Block) -> Result<()> {
        self.note("record_use", *stream, block.bytes);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.direct.record_use(lane, block) }
    }

    unsafe fn free(&self, (lane, stream): &Self::Lane, block: Block) -> Result<()> {
        self.note("free", *stream, block.bytes);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.direct.free(lane, block) }
    }
}

#[test]
fn each_event_is_one_call_and_is_observed_while_its_block_is_live() {
    let (trace, allocator) = (trace(JOB), Logged::new());
    let mut replay = Replay::new(&trace, allocator.clone()).unwrap();
    let (legacy, side) = (RawStream::LEGACY, replay.streams()[1].raw());
    assert!(!side.is_legacy());
    let summary = replay.run_observed(|seen| {
        let name = if seen.event == Event::Step { "saw step" } else { "saw" };
        allocator.note(name, seen.stream.raw(), seen.block.bytes);
        let is_use = matches!(seen.event, Event::Use { .. });
        assert_eq!(seen.owner.raw(), if is_use { side } else { seen.stream.raw() });
    });
    assert_eq!(summary.unwrap(), Summary { events: 5, peak_live_bytes: 4196 });
    assert_eq!(
        *allocator.calls.lock().unwrap(),
        [
            ("allocate", side, 4096),
            ("saw", side, 4096),
            ("saw step", legacy, 0),
            ("allocate", legacy, 100),
            ("saw", legacy, 100),
            ("record_use", legacy, 4096),
            ("saw", legacy, 4096),
            ("saw", side, 4096),
            ("free", side, 4096),
            ("allocate", side, 0),
            ("saw", side, 0),
            // What the job left.
            ("saw", side, 0),
            ("free", side, 0),
            ("saw", legacy, 100),
            ("free", legacy, 100),
        ]
    );
}

#[test]
fn a_second_run_starts_from_nothing() {
    let (trace, direct) = (trace(JOB), Direct::new(SimDevice::default()));
    let mut replay = Replay::new(&trace, direct.clone()).unwrap();
    assert_eq!(replay.run().unwrap(), replay.run().unwrap());
    assert_eq!((direct.usage().live, direct.usage().peak_live), (0, 4196));
}

#[test]
fn a_failure_gives_its_line_and_frees_what_was_live() {
    let trace = trace(&format!("alloc,0,4096,1\n\nalloc,1,{},0\nalloc,2,8,0\n", 1u64 << 60));
    let direct = Direct::new(SimDevice::default());
    let failure = Replay::new(&trace, direct.clone()).unwrap().run().unwrap_err();
    assert!(matches!(&failure.error, Error::OutOfMemory(report) if report.usage.live == 4096));
    assert!(failure.to_string().starts_with("line 4: out of GPU memory"), "{failure}");
    assert_eq!((direct.usage().live, direct.usage().peak_live), (0, 4096));
}
