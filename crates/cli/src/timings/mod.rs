//! `vramkit timings`.

mod arguments;
mod import;
mod show;

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use vramkit_timing::{CacheFile, FileError, FormatError, MAX_BYTES, Platform, Timings};

pub use self::arguments::Command;
use self::arguments::{Import, Prune, UNKNOWN};
use crate::print;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn run(command: &Command) -> Result<()> {
    let report = match command {
        Command::Show(arguments) => show::report(arguments),
        Command::Merge { inputs, output } => merge(inputs, output),
        Command::Import(arguments) => import(arguments),
        Command::Prune(arguments) => prune(arguments),
    }?;
    print::last_results(|out| writeln!(out, "{report}"))
}

fn merge(inputs: &[impl AsRef<Path>], output: &Path) -> Result<String> {
    let mut all = Timings::new();
    for input in inputs {
        all.merge(&CacheFile::at(input.as_ref()).load()?);
    }
    add(&all, output)
}

fn import(arguments: &Import) -> Result<String> {
    let platform = Platform::new(&arguments.device, &arguments.library);
    let report = add(&import::read(&arguments.file, &platform)?, &arguments.output)?;
    if platform.device == UNKNOWN || platform.library == UNKNOWN {
        print::remark(
            "warning: without --device and --library, no program will match these results to its own",
        );
    }
    Ok(report)
}

fn add(timings: &Timings, output: &Path) -> Result<String> {
    // The user asked for these results, so none is dropped for the default bound.
    let (file, name) = (CacheFile::at(output).max_bytes(MAX_BYTES), output.display());
    // A save would set it aside, but here it is more likely a slip than a damaged cache.
    if let Err(FileError::Format { cause: FormatError::NotACache, .. }) = file.load() {
        bail!("{name} exists and is not a timing cache; remove it, or choose another output");
    }
    let saved = file.save(timings)?;
    Ok(format!("Problems merged: {}. Now in {name}: {}.", timings.len(), saved.timings.len()))
}

fn prune(arguments: &Prune) -> Result<String> {
    let file = CacheFile::at(&arguments.cache).max_bytes(arguments.max_size.unwrap_or(MAX_BYTES));
    let (now, mut removed) = (SystemTime::now(), 0);
    let mut remove = |timings: &mut Timings| {
        let before = timings.len();
        timings.retain(|platform, key, results| {
            let age = now.duration_since(results.tuned_at()).unwrap_or_default();
            let is_old = arguments.older_than.is_none_or(|days| age > days * DAY);
            !(arguments.max_size.is_none() && is_old && arguments.filter.matches(platform, key))
        });
        removed = before - timings.len();
    };
    // An update would take a missing or damaged file for an empty one.
    let mut timings = file.load()?;
    if arguments.dry_run {
        remove(&mut timings);
        return Ok(format!("Problems that would go: {removed}. Others: {}.", timings.len()));
    }
    let saved = file.update(remove)?;
    Ok(format!("Problems removed: {}. Left: {}.", removed + saved.evicted, saved.timings.len()))
}
