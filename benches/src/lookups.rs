//! Hits in a timing cache, beside other ways to remember winners.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use vramkit_timing::{Cache, Candidate, Platform, Tuner};

use crate::print_table;

/// Few enough to fit in a time slice of a busy machine.
const LOOKUPS: usize = 10_000;
/// Threads that meet this often in a row are running at the same time.
const MEETINGS: usize = 16;
const BUDGET: u64 = 64 << 20;

/// A name, and a way to look up the winner for a key.
pub type Lookup<'a> = (&'a str, &'a (dyn Fn(&String) -> bool + Sync));

/// The keys that [`compare_lookups`] asks for: as many convolutions as a large network has.
pub fn lookup_keys() -> Vec<String> {
    (1..=64).map(|layer| format!("conv f16 n32 c{} h56 w56 k64 r3 s3", 8 * layer)).collect()
}

/// Prints the cost of a hit in the timing cache, in a locked map, and in `others`.
pub fn compare_lookups(others: &[Lookup<'_>], rounds: u32) {
    let keys = lookup_keys();
    let map = Mutex::new(HashMap::<_, _>::from_iter(keys.iter().cloned().zip(0usize..)));
    let tuner = Tuner::new(Cache::new(Platform::new("GPU", "library")));
    // The more workspace, the faster, and the three fastest do not fit.
    let candidates = Vec::from_iter((0..8).map(|id| Candidate::new(id, id * BUDGET / 4)));
    let run = |index: usize| Ok(Duration::from_micros(1024 >> index));
    for key in &keys {
        tuner.tune(key, u64::MAX, &candidates, run).expect("every candidate works");
    }
    let own: [Lookup<'_>; 3] = [
        ("Mutex<HashMap>", &|key| black_box(map.lock().unwrap().get(key).copied()).is_some()),
        ("Cache::best", &|key| black_box(tuner.cache().best(key, BUDGET)).is_some()),
        ("Tuner::tune, 8 candidates", &|key| {
            black_box(tuner.tune(key, BUDGET, &candidates, run)).is_ok()
        }),
    ];
    let contestants = [&own[..], others].concat();

    // The best round would be one where the threads missed each other, so this takes the median.
    let mut times = vec![[const { Vec::new() }; 2]; contestants.len()];
    for _ in 0..rounds.max(1) {
        for (&(_, lookup), times) in contestants.iter().zip(&mut times) {
            (1..).zip(times).for_each(|(threads, t)| t.push(time(lookup, &keys, threads)));
        }
    }
    let medians = Vec::from_iter(times.into_iter().map(|times| times.map(median)));
    let rows = contestants.iter().zip(&medians).map(|((name, _), own)| {
        let cell = |i: usize| format!("{:.1} ({:.1}x)", own[i], medians[0][i] / own[i]);
        vec![name.to_string(), cell(0), cell(1)]
    });
    let title = "Median ns between hits, over all threads, and speed against the first row";
    print_table(title, ["", "1 thread", "2 threads"], rows);
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn time(lookup: &(dyn Fn(&String) -> bool + Sync), keys: &[String], threads: usize) -> f64 {
    let (arrivals, cores) =
        (AtomicUsize::new(0), core_affinity::get_core_ids().unwrap_or_default());
    let work = |thread: usize| {
        cores.get(thread).copied().map(core_affinity::set_for_current);
        assert!(keys.iter().all(lookup), "a lookup missed");
        for meeting in 1..=MEETINGS {
            arrivals.fetch_add(1, Relaxed);
            while arrivals.load(Relaxed) < meeting * threads {
                std::hint::spin_loop();
            }
        }
        let began = Instant::now();
        assert!(keys.iter().cycle().take(LOOKUPS).all(lookup), "a lookup missed");
        (began, Instant::now())
    };
    let (began, ended) = thread::scope(|scope| {
        let all = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || work(thread))));
        let spans = all.into_iter().map(|thread| thread.join().expect("a lookup missed"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("there is a thread")
    });
    (ended - began).as_nanos() as f64 / (threads * LOOKUPS) as f64
}
