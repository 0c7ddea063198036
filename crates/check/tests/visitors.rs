//! A region visitor that calls back into the checked allocator never waits for its own thread.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use vramkit_check::Checked;
use vramkit_core::{
    Alignment, Allocator, Block, Direct, RawStream, Refusal, Region, RegionVisitor, Request,
    Result, Visitors,
};
use vramkit_sim::SimDevice;

type Reaction = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Reacting(Mutex<Option<Reaction>>);

impl RegionVisitor for Reacting {
    fn mapped(&self, _: Region) -> Result<(), Refusal> {
        let reaction = self.0.lock().unwrap().take();
        reaction.into_iter().for_each(|react| react());
        Ok(())
    }

    fn unmapping(&self, _: Region) {}
}

/// Like a pool, it may run a visitor within any call, and lets that visitor free blocks.
struct Visiting {
    direct: Direct<SimDevice>,
    in_use: Arc<Reacting>,
    in_free: Arc<Reacting>,
}

fn visit(visitor: &Arc<Reacting>, block: Block) {
    let region = Region { ptr: block.ptr, bytes: block.bytes, device: 0 };
    Visitors::default().add(visitor.clone(), [region]).unwrap();
}

// SAFETY: the blocks are the direct allocator's, which needs to know of no use outside a capture.
unsafe impl Allocator for Visiting {
    type Device = SimDevice;
    type Lane = <Direct<SimDevice> as Allocator>::Lane;

    fn device(&self) -> &SimDevice {
        self.direct.device()
    }

    fn alignment(&self) -> Alignment {
        self.direct.alignment()
    }

    unsafe fn open(&self, stream: RawStream) -> Result<Self::Lane> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.direct.open(stream) }
    }

    fn allocate(&self, lane: &Self::Lane, request: Request) -> Result<Block> {
        self.direct.allocate(lane, request)
    }

    unsafe fn record_use(&self, _: &Self::Lane, block: Block) -> Result<()> {
        visit(&self.in_use, block);
        Ok(())
    }

    unsafe fn free(&self, lane: &Self::Lane, block: Block) -> Result<()> {
        visit(&self.in_free, block);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.direct.free(lane, block) }
    }
}

/// Runs `job` on an allocator that holds nothing back, and fails instead of hanging.
fn ends(job: fn(&Checked<Visiting>)) {
    let (done, wait) = mpsc::channel();
    thread::spawn(move || {
        let (direct, (in_use, in_free)) = (Direct::new(SimDevice::default()), Default::default());
        let checked = Checked::builder(Visiting { direct, in_use, in_free });
        job(&checked.quarantine(0).build().unwrap());
        done.send(()).unwrap();
    });
    wait.recv_timeout(Duration::from_secs(60)).unwrap();
}

#[test]
fn a_visitor_may_drop_buffers_within_any_call() {
    ends(|checked| {
        let stream = checked.stream().unwrap();
        for visitor in [&checked.inner().in_use, &checked.inner().in_free] {
            let buffer = stream.zeroed::<u8>(8).unwrap();
            let (owned, own) = (stream.zeroed::<u8>(8).unwrap(), checked.clone());
            *visitor.0.lock().unwrap() = Some(Box::new(move || drop((own.leaks(), owned))));
            buffer.use_on(&stream).unwrap();
            drop(buffer);
            checked.flush().unwrap();
            assert_eq!(checked.inner().direct.usage().live, 0);
        }
    });
}

#[test]
fn a_visitor_cannot_check_or_flush() {
    ends(|checked| {
        let (own, (send, refused)) = (checked.clone(), mpsc::channel());
        let react = move || send.send([own.check().is_err(), own.flush().is_err()]).unwrap();
        *checked.inner().in_free.0.lock().unwrap() = Some(Box::new(react));
        drop(checked.stream().unwrap().zeroed::<u8>(8).unwrap());
        assert_eq!(refused.try_recv(), Ok([true; 2]));
    });
}
