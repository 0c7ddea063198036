//! The tuner on results recorded on an H100, with noise added. `--nocapture` shows the figures.

use std::collections::BTreeMap;
use std::time::Duration;

use vramkit_timing::{Cache, Candidate, Tuner};

use crate::h100;

const BUDGETS_MIB: [u64; 6] = [0, 16, 64, 256, 1024, 1 << 20];
const SEEDS: u64 = 50;

/// The supported candidates of each problem, with their true times in seconds.
fn table() -> BTreeMap<String, (Vec<Candidate>, Vec<f64>)> {
    let mut table = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for line in include_str!("../data/cudnn-conv-h100.csv").lines() {
        if let [ref key @ .., id, "yes", micros, workspace] = Vec::from_iter(line.split(','))[..] {
            let (candidates, times) = table.entry(key.join("/")).or_default();
            candidates.push(Candidate::new(id, workspace.parse().unwrap()));
            times.push(micros.parse::<f64>().unwrap() / 1e6);
        }
    }
    table
}

/// Tunes once for each seed, and checks the total at every budget and the time spent.
fn check(name: &str, noise: fn(&mut fastrand::Rng) -> f64) {
    let table = table();
    let ten_each: f64 = table.values().flat_map(|(_, times)| times).map(|time| 10.0 * time).sum();
    let (mut worst_cost, mut worst_total, mut losses) = (0f64, 0f64, Vec::new());
    for seed in 0..SEEDS {
        let (tuner, mut spent) = (Tuner::new(Cache::new(h100())), 0.0);
        let mut random = fastrand::Rng::with_seed(seed);
        for (key, (candidates, times)) in &table {
            let run = |index: usize| {
                spent += times[index];
                Ok(Duration::from_secs_f64(times[index] * (1.0 + noise(&mut random))))
            };
            tuner.tune(key, u64::MAX, candidates, run).unwrap();
        }
        worst_cost = worst_cost.max(spent / ten_each);
        for budget in BUDGETS_MIB.map(|mib| mib << 20) {
            let (mut picked, mut best) = (0.0, 0.0);
            for (key, (candidates, times)) in &table {
                let fitting = times.iter().zip(candidates).filter(|(_, c)| c.workspace <= budget);
                let least = fitting.map(|(time, _)| *time).reduce(f64::min).unwrap();
                let time = times[tuner.known(key, budget, candidates).unwrap()];
                (picked, best) = (picked + time, best + least);
                losses.push(time / least - 1.0);
            }
            worst_total = worst_total.max(picked / best - 1.0);
        }
    }
    let close = losses.iter().filter(|&&loss| loss <= 0.02).count() as f64 / losses.len() as f64;
    let worst = losses.into_iter().fold(0.0, f64::max);
    let [cost, total, close, worst] = [worst_cost, worst_total, close, worst].map(|x| 100.0 * x);
    println!("{name}, worst of {SEEDS} seeds: {cost:.1}% of the time of ten runs each;");
    println!(
        "  total {total:.2}% over the best; {close:.2}% of picks within 2%, worst {worst:.1}%"
    );
    assert!(cost <= 100.0 / 3.0 && total <= 2.0 && close >= 99.0);
}

#[test]
fn picks_are_close_and_cheap_under_uniform_noise() {
    check("up to 5% either way", |random| 0.1 * random.f64() - 0.05);
}

#[test]
fn picks_are_close_and_cheap_under_normal_noise() {
    // Twelve uniform draws add up to a standard deviation of one.
    check("a deviation of 5%", |random| 0.05 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0));
}
