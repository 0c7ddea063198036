//! The simulation's own memory does not grow with the streams, threads and work that are gone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vramkit_core::{Device, RawStream};
use vramkit_sim::{Lag, SimDevice};

static HOST_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HOST_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        HOST_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(at, layout) }
    }
}

/// One block goes from stream to stream, and the host never learns that any work has ended.
#[test]
fn churn_leaves_host_memory_flat() {
    let device = SimDevice::builder().lag(Lag::Launches(50)).build();
    let (at, event) = (device.allocate_plain(256).unwrap(), device.create_event().unwrap());
    // SAFETY: the stream and the event are alive, and the range is the allocation.
    let visit = |stream| unsafe {
        device.wait(stream, event).unwrap();
        device.claim(stream, at, 256);
        device.fill(stream, at, 256, 1).unwrap();
        device.release(at);
        device.record(event, stream).unwrap();
    };
    let churn = |rounds| {
        for _ in 0..rounds {
            for _ in 0..10 {
                let stream = device.create_blocking_stream().unwrap();
                visit(stream);
                // SAFETY: the stream was made above.
                unsafe { device.destroy_stream(stream) }.unwrap();
            }
            std::thread::scope(|scope| {
                scope.spawn(|| visit(RawStream::PER_THREAD)).join().unwrap()
            });
        }
        HOST_BYTES.load(Relaxed)
    };
    let (settled, later) = (churn(500), churn(3000));
    assert!(later < settled + (32 << 10), "it grew from {settled} to {later} bytes");
    device.assert_no_faults();
}
