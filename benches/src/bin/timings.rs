//! The timing cache: hits beside a locked map, and loading beside `serde_json`.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use cpu_time::ThreadTime;
use serde::{Deserialize, Serialize};
use vramkit_benches::{CommonOptions, best_of, compare_lookups, print_table};
use vramkit_timing::{Outcome, Platform, Timings};

const RESULTS: u64 = 100_000;

/// A result as a program would keep it in JSON.
#[derive(Serialize, Deserialize)]
struct Plain {
    id: String,
    time_ns: u64,
    workspace: u64,
}

fn main() -> Result<()> {
    let CommonOptions::<25> { rounds, .. } = CommonOptions::parse(
        "Times loading the timing cache, and its hits four times as often. No device takes part",
    );
    compare_lookups(&[], 4 * rounds);
    let rows = [8, 1].map(|candidates| loading(candidates, rounds));
    print_table(
        &format!("Loading {RESULTS} results from memory: best ms of CPU time, and size in KiB"),
        ["candidates a problem", "vramkit", "serde_json", "ratio", "size", "JSON size"],
        rows.into_iter().collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}

fn loading(candidates: u64, rounds: u32) -> Result<Vec<String>> {
    let (mut timings, mut plain) = (Timings::new(), HashMap::new());
    let (platform, mut random) = (Platform::new("GPU", "library"), fastrand::Rng::with_seed(1));
    for problem in 0..RESULTS / candidates {
        let key = format!("conv f16 n32 c{problem} h56 w56 k64 r3 s3");
        let results = Vec::from_iter((0..candidates).map(|id| Plain {
            id: format!("{id}/math0"),
            time_ns: random.u64(10_000..10_000_000),
            workspace: random.u64(..1 << 30),
        }));
        let outcomes = results.iter().map(|&Plain { ref id, time_ns, workspace }| {
            (&**id, Outcome::Timed { time: Duration::from_nanos(time_ns), workspace })
        });
        timings.record(&platform, &key, outcomes);
        plain.insert(key, results);
    }
    let (bytes, json) = (timings.to_bytes(), serde_json::to_vec(&plain)?);

    let from_json = || Ok(serde_json::from_slice::<HashMap<String, Vec<Plain>>>(&json)?);
    let [ours, theirs] =
        best_of(rounds, || Ok([millis(|| Ok(Timings::from_bytes(&bytes)?))?, millis(from_json)?]))?;
    let times = [ours, theirs, ours / theirs].map(|figure| format!("{figure:.2}"));
    let sizes = [bytes.len(), json.len()].map(|size| (size >> 10).to_string());
    Ok([candidates.to_string()].into_iter().chain(times).chain(sizes).collect())
}

/// The time of `load`, without that of dropping what it gives.
fn millis<T>(load: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = ThreadTime::now();
    let _loaded = black_box(load()?);
    Ok(1e3 * start.elapsed().as_secs_f64())
}
