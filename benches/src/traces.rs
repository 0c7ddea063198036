use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use include_dir::{Dir, include_dir};
use vramkit::trace::{Limits, Trace, read_trace};

/// They are built in because the GPU kit travels without the sources.
static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/../crates/cli/traces");

/// The options of a benchmark that replays traces.
#[derive(Args, Debug)]
pub struct TraceOptions {
    /// A folder of traces, each NAME.csv or NAME.csv.gz [default: the bundled traces]
    folder: Option<PathBuf>,

    /// How many turns each contestant gets on each trace
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
}

/// A trace and the stem of its file.
pub struct NamedTrace {
    pub(crate) name: String,
    pub(crate) trace: Trace,
}

impl TraceOptions {
    /// The chosen traces, by name.
    pub fn traces(&self) -> Result<Vec<NamedTrace>> {
        let mut traces = Vec::new();
        if let Some(folder) = &self.folder {
            let entries = fs::read_dir(folder);
            for entry in entries.with_context(|| format!("cannot list {}", folder.display()))? {
                let path = entry?.path();
                traces.extend(read_if_trace(&path, || Ok(fs::read(&path)?))?);
            }
            ensure!(!traces.is_empty(), "{} has no traces", folder.display());
        } else {
            for file in BUNDLED.files() {
                traces.extend(read_if_trace(file.path(), || Ok(file.contents().into()))?);
            }
        }
        traces.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(traces)
    }
}

fn read_if_trace(path: &Path, bytes: impl Fn() -> Result<Vec<u8>>) -> Result<Option<NamedTrace>> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = file_name.trim_end_matches(".gz").strip_suffix(".csv");
    // The peers' recorded results lie beside the traces.
    let Some(name) = name.filter(|name| !name.starts_with("peers-")) else { return Ok(None) };
    let read = || {
        let trace = read_trace(&bytes()?[..], Limits::default())?;
        ensure!(trace.summary().peak_live_bytes > 0, "it allocates nothing");
        Ok(Some(NamedTrace { name: name.into(), trace }))
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}
