//! A hit allocates nothing.
#![cfg(not(loom))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use vramkit_timing::{Cache, Candidate, Platform, Tuner};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: each call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_hit_allocates_nothing() {
    let tuner = Tuner::new(Cache::new(Platform::new("H100", "cuDNN 9.14")));
    let candidates =
        [Candidate::new("a name too long to be stored inline", 8), Candidate::new(1, 0)];
    let run = |index| Ok(Duration::from_micros(1 + index as u64));
    tuner.tune("k", 8, &candidates, run).unwrap();

    let before = ALLOCATIONS.get();
    assert_eq!(tuner.tune("k", 0, &candidates, run), Ok(1));
    assert_eq!(tuner.cache().best("k", 8).unwrap().id, candidates[0].id);
    assert!(before > 0 && ALLOCATIONS.get() == before);
}
