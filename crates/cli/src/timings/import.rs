//! Autotuning results from CSV.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unicode_normalization::UnicodeNormalization;
use vramkit_timing::{CandidateId, Outcome, Platform, Timings};
use vramkit_trace::table::{Cell, read_rows};
use vramkit_trace::{Cause, Limits};

use crate::input;

const COLUMNS: [&str; 7] =
    ["layer", "dtype", "pass", "algorithm", "supported", "time_us", "workspace_bytes"];
const MAX_TEXT_BYTES: u32 = 64 << 20;

/// Each problem's key is `LAYER/DTYPE/PASS`.
pub fn read(path: &Path, platform: &Platform) -> Result<Timings> {
    let name = path.display();
    let file = input::open(path)?;
    let fits = file.metadata()?.len() <= MAX_TEXT_BYTES.into();
    ensure!(fits, "{name}: {}; import it in parts", Cause::TextTooLong(MAX_TEXT_BYTES));

    let mut problems = HashMap::<_, Vec<_>>::new();
    let mut spellings: [Spellings; 4] = Default::default();
    let limits = Limits { text_bytes: MAX_TEXT_BYTES, ..Limits::default() };
    read_rows(file, limits, COLUMNS, |_, [layer, dtype, pass, id, supported, time, workspace]| {
        for (cell, spellings) in [&layer, &dtype, &pass, &id].into_iter().zip(&mut spellings) {
            spellings.check(cell)?;
        }
        let key = [layer.text()?, key_part(&dtype)?, key_part(&pass)?].join("/");
        let outcome = match is_yes(&supported)? {
            true => Outcome::Timed { time: micros(&time)?, workspace: workspace.whole_number()? },
            false => Outcome::Failed("not supported".into()),
        };
        problems.entry(key).or_default().push((CandidateId::from(id.text()?), outcome));
        Ok(())
    })
    .with_context(|| name.to_string())?;
    ensure!(!problems.is_empty(), "{name}: there is a header, but no row");

    let mut timings = Timings::new();
    problems.into_iter().for_each(|(key, outcomes)| timings.record(platform, &key, outcomes));
    Ok(timings)
}

/// Only the layer may have the separator, or two problems could get one key.
fn key_part<'a>(cell: &'a Cell<'_>) -> Result<&'a str, Cause> {
    let text = cell.text()?;
    if text.contains('/') { Err(cell.is_not("a name without `/`")) } else { Ok(text) }
}

/// The names in one column. A second spelling of one would split a problem in two, and count twice.
#[derive(Default)]
struct Spellings {
    exact: HashSet<String>,
    loose: HashSet<String>,
}

impl Spellings {
    fn check(&mut self, cell: &Cell<'_>) -> Result<(), Cause> {
        let name = cell.text()?;
        if self.exact.contains(name) {
            return Ok(());
        }
        if name.contains(char::is_control) {
            return Err(cell.is_not("a name without control characters"));
        }
        let loose = String::from_iter(name.nfkc()).to_lowercase();
        if !self.loose.insert(loose.trim_matches(['.', ',', '*', '`']).into()) {
            return Err(cell.is_not("spelled exactly as on earlier lines"));
        }
        self.exact.insert(name.into());
        Ok(())
    }
}

fn is_yes(cell: &Cell<'_>) -> Result<bool, Cause> {
    match &*cell.text()?.to_lowercase() {
        "yes" | "y" | "true" | "1" => Ok(true),
        "no" | "n" | "false" | "0" => Ok(false),
        _ => Err(cell.is_not("`yes` or `no`")),
    }
}

/// Zero stands for a missing time in some tools, and would win every merge.
fn micros(cell: &Cell<'_>) -> Result<Duration, Cause> {
    let time = Duration::try_from_secs_f64(cell.decimal()? / 1e6).ok();
    time.filter(|time| !time.is_zero()).ok_or_else(|| cell.is_not("a time in µs, from 0.001 up"))
}
