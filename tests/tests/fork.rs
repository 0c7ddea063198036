//! In the child of a fork, no wrapper waits for a lock that another thread held.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};
use std::thread;

use vramkit_adapter::{Adapter, TagId};
use vramkit_core::{RawStream, Stream};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;
use vramkit_scoped::{Layout, Slab, Steps};
use vramkit_tests::{holds_in_forked_child, on_driver};

const FORKS: usize = 20;

/// Forks again and again while another thread repeats `busy`, and runs `child` in each child.
fn fork_beside(busy: impl Fn() + Sync, mut child: impl FnMut()) {
    let (started, done) = (Barrier::new(2), AtomicBool::new(false));
    let all_ended = thread::scope(|scope| {
        scope.spawn(|| {
            started.wait();
            while !done.load(Relaxed) {
                busy();
            }
        });
        started.wait();
        let all_ended = (0..FORKS).all(|_| {
            holds_in_forked_child(|| {
                // SAFETY: it only sets a timer, whose signal ends a child that hangs.
                unsafe { libc::alarm(30) };
                child();
                true
            })
        });
        done.store(true, Relaxed);
        all_ended
    });
    assert!(all_ended, "a child hung or failed");
}

#[track_caller]
fn assert_names_fork<T>(outcome: Result<T, impl ToString>) {
    assert!(outcome.is_err_and(|error| error.to_string().contains("fork")));
}

fn stream() -> Stream<Pool<CudaDevice>> {
    Pool::new(CudaDevice::new(0).unwrap()).unwrap().stream().unwrap()
}

#[test]
fn a_slab_refuses_claims() {
    on_driver(|_| {
        let slab = Slab::<u8, _>::new(&stream(), &Layout::new([1]).unwrap()).unwrap();
        fork_beside(|| drop(slab.claim(0, 2)), || assert_names_fork(slab.claim(0, 1)));
        slab.claim(0, 1).unwrap();
    });
}

#[test]
fn every_step_has_ended() {
    on_driver(|_| {
        let (steps, layout) = (Steps::new(), Layout::<u8>::new([1]).unwrap());
        let (step, mut spare) = (steps.step(0), Slab::new(&stream(), &layout).ok());
        step.add(0, Slab::new(&stream(), &layout).unwrap()).unwrap();
        let child = || {
            assert_names_fork(step.claim::<u8>(1, 1));
            assert_names_fork(steps.step(0).claim::<u8>(1, 1));
            assert_names_fork(steps.step(1).add(0, spare.take().unwrap()));
            assert!(steps.get(0).is_none() && !steps.end(0));
            assert_eq!(format!("{steps:?}"), "Steps(0 running)");
        };
        fork_beside(|| drop(steps.step(0).claim::<u8>(1, 2)), child);

        let mut steps = Some(steps);
        fork_beside(|| drop(step.claim::<u8>(1, 2)), || drop(steps.take()));
        step.claim::<u8>(1, 1).unwrap();
    });
}

#[test]
fn steps_that_the_parent_never_used_serve_the_child() {
    on_driver(|_| {
        let (steps, layout) = (Steps::new(), Layout::<u8>::new([1]).unwrap());
        assert!(holds_in_forked_child(|| {
            steps.step(0).add(0, Slab::new(&stream(), &layout).unwrap()).unwrap();
            steps.step(0).claim::<u8>(1, 1).is_ok()
        }));
    });
}

#[test]
fn what_an_adapter_gave_out_before_refuses_too() {
    on_driver(|_| {
        let adapter = Adapter::new(CudaDevice::new);
        // SAFETY: the legacy stream is never destroyed.
        let stream = unsafe { adapter.open(0, RawStream::LEGACY, ()) }.unwrap();
        let (gpu, tag) = (adapter.gpu(0).unwrap(), adapter.tag("cache").unwrap());
        let child = || {
            assert_names_fork(gpu.set_limit(None));
            assert_eq!((gpu.limit(), gpu.held().current, gpu.peers()), (None, 0, vec![]));
        };
        fork_beside(|| gpu.set_limit(Some(1 << 30)).unwrap(), child);

        TagId::replace_current(Some(tag));
        let [theirs, mut ours] = [(); 2].map(|()| adapter.growable(0, 1 << 20).unwrap());
        let theirs = Mutex::new(theirs);
        let busy = || theirs.lock().unwrap().record_use(&stream).unwrap();
        fork_beside(busy, || assert_names_fork(ours.record_use(&stream)));
    });
}
