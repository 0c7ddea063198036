//! `vramkit timings show`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::{ByteSize, GIB, MIB};
use serde_json::{Value, json};
use vramkit_timing::{CacheFile, Results, Timings};

use super::arguments::Show;
use crate::print::table;

const ANY: u64 = u64::MAX;
const BUDGETS: [u64; 6] = [0, 16 * MIB, 64 * MIB, 256 * MIB, GIB, ANY];

pub fn report(arguments: &Show) -> Result<String> {
    let mut timings = CacheFile::at(&arguments.cache).load()?;
    let known = Vec::from_iter(timings.platforms().map(ToString::to_string));
    timings.retain(|platform, key, _| arguments.filter.matches(platform, key));
    let matches = known.is_empty() || !timings.is_empty();
    ensure!(matches, "no problem matches; the cache has results for {}", known.join("; "));
    if arguments.json {
        return Ok(object(&timings, arguments.budget).to_string());
    }
    if timings.is_empty() {
        return Ok("The cache is empty.".into());
    }
    let problems = Vec::from_iter(timings.iter());
    let sections = problems.chunk_by(|a, b| a.0 == b.0).map(|chunk| {
        let problems = Vec::from_iter(chunk.iter().map(|&(_, key, results)| (key, results)));
        let budget = arguments.budget.unwrap_or(ANY);
        let (winners, totals) = (winners(&problems, budget), totals(&problems, budget));
        format!("{}, workspace budget {}\n\n{winners}\n\n{totals}", chunk[0].0, size(budget))
    });
    Ok(Vec::from_iter(sections).join("\n\n"))
}

/// The sum of the winners' times at one budget.
#[derive(Default)]
struct Total {
    time: Duration,
    /// Problems with no winner, which add no time.
    unsolved: usize,
    /// Problems where a candidate that fits has yet to run.
    unsettled: usize,
}

impl Total {
    fn of<'a>(problems: impl Iterator<Item = &'a Results>, budget: u64) -> Self {
        let mut total = Self::default();
        for results in problems {
            match results.fastest(budget) {
                Some(winner) => total.time = total.time.saturating_add(winner.time),
                None => total.unsolved += 1,
            }
            total.unsettled += usize::from(!results.is_settled(budget));
        }
        total
    }
}

fn object(timings: &Timings, budget: Option<u64>) -> Value {
    let bytes = budget.unwrap_or(ANY);
    let total = Total::of(timings.iter().map(|(.., results)| results), bytes);
    let winners = timings.iter().map(|(platform, key, results)| {
        let winner = results.fastest(bytes);
        json!({
            "device": platform.device,
            "library": platform.library,
            "key": key,
            "candidate": winner.as_ref().map(|winner| winner.id.as_str()),
            "time_us": winner.as_ref().map(|winner| micros(winner.time)),
            "workspace_bytes": winner.as_ref().map(|winner| winner.workspace),
        })
    });
    json!({
        "budget_bytes": budget,
        "problems": timings.len(),
        "total_time_us": micros(total.time),
        "unsolved": total.unsolved,
        "unsettled": total.unsettled,
        "winners": Vec::from_iter(winners),
    })
}

fn winners(problems: &[(&str, &Results)], budget: u64) -> String {
    let rows = problems.iter().map(|&(key, results)| match results.fastest(budget) {
        Some(best) => [key.into(), best.id.to_string(), time(best.time), size(best.workspace)],
        None => [key, "none", "-", "-"].map(String::from),
    });
    table(["problem", "winner", "time, µs", "workspace"]).add_rows(rows).trim_fmt()
}

fn totals(problems: &[(&str, &Results)], asked: u64) -> String {
    let budgets = BTreeSet::from_iter(BUDGETS.into_iter().chain([asked]));
    let rows = budgets.into_iter().map(|budget| {
        let total = Total::of(problems.iter().map(|&(_, results)| results), budget);
        [size(budget), time(total.time), total.unsolved.to_string(), total.unsettled.to_string()]
    });
    table(["budget", "total, µs", "without a winner", "not fully timed"]).add_rows(rows).trim_fmt()
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

fn time(time: Duration) -> String {
    format!("{:.1}", micros(time))
}

fn size(bytes: u64) -> String {
    if bytes == ANY { "any".into() } else { ByteSize(bytes).to_string() }
}
