//! Every interleaving of upserts and of tunings. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vramkit_timing::{Cache, Candidate, Outcome, Platform, Registry, Tuner};

fn platform() -> Platform {
    Platform::new("H100", "cuDNN 9.14")
}

/// Runs `action` on two threads, which it tells apart by name.
fn on_two_threads<T: Send + Sync + 'static>(shared: T, action: fn(&T, &str)) -> Arc<T> {
    let shared = Arc::new(shared);
    let theirs = shared.clone();
    let other = loom::thread::spawn(move || action(&theirs, "a"));
    action(&shared, "b");
    other.join().unwrap();
    shared
}

#[test]
fn two_upserts_keep_both_results() {
    loom::model(|| {
        let registry = on_two_threads(Registry::new(), |registry, name| {
            let mut timings = registry.lookup("conv");
            timings.record(&platform(), name, [(0, Outcome::Untimed { workspace: 0 })]);
            registry.upsert("conv", &timings);
        });
        assert_eq!(registry.lookup("conv").len(), 2);
    });
}

#[test]
fn two_opaque_upserts_keep_both_caches() {
    loom::model(|| {
        let registry = on_two_threads(Registry::new(), |registry, name| {
            let join = |a: &[u8], b: &[u8]| Ok::<_, ()>([a, b].concat());
            registry.upsert_opaque("trt", &platform(), name.as_bytes(), join).unwrap();
        });
        assert_eq!(registry.lookup_opaque("trt", &platform()).unwrap().len(), 2);
    });
}

#[test]
fn two_threads_tune_one_key_once() {
    loom::model(|| {
        let shared = (Tuner::new(Cache::new(platform())), AtomicU32::new(0));
        let shared = on_two_threads(shared, |(tuner, runs), _| {
            let run = |index| {
                runs.fetch_add(1, Relaxed);
                Ok(Duration::from_micros([9, 1][index]))
            };
            let candidates = [Candidate::new(0, 0), Candidate::new(1, 0)];
            assert_eq!(tuner.tune("k", 0, &candidates, run), Ok(1));
        });
        assert_eq!(shared.1.load(Relaxed), 4, "a warm-up and a run of each");
    });
}
