//! `vramkit replay`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use vramkit_core::Device;
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;
use vramkit_sim::SimDevice;
use vramkit_trace::{Limits, Replay, Trace, read_trace};

use crate::arguments::{DeviceChoice, ReplayArguments};
use crate::bundled::{self, Bundled};
use crate::outcome::Outcome;
use crate::status::Status;
use crate::{json, table};

pub const CANNOT_PRINT: &str = "cannot print the results";

struct Job {
    name: String,
    trace: Trace,
    bundled: Option<&'static Bundled>,
}

impl Job {
    fn bundled(bundled: &'static Bundled) -> Self {
        Self { name: bundled.name.into(), trace: bundled.trace(), bundled: Some(bundled) }
    }

    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        let trace = read_trace(file, Limits::default()).with_context(|| name.clone())?;
        Ok(Self { name, bundled: Bundled::matching(&trace), trace })
    }

    fn replay(self, pool: Pool<impl Device>) -> Result<Outcome> {
        let summary = Replay::new(&self.trace, pool.clone())
            .and_then(|mut replay| replay.run())
            .with_context(|| self.name.clone())?;
        Ok(Outcome {
            name: self.name,
            summary,
            peak_held_bytes: pool.usage().peak_held,
            recorded: self.bundled.map(Bundled::recorded).unwrap_or_default(),
        })
    }
}

pub fn run(arguments: &ReplayArguments) -> Status {
    let mut status = Status::Success;
    let printed = match arguments.device {
        DeviceChoice::Sim => replay_all(&SimDevice::default(), arguments, &mut status),
        DeviceChoice::Cuda(ordinal) => CudaDevice::new(ordinal)
            .with_context(|| {
                format!("cannot use {} (`--device sim` needs no GPU)", arguments.device)
            })
            .and_then(|device| replay_all(&device, arguments, &mut status)),
    };
    match printed {
        // A reader such as `head` has seen enough.
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => {}
        Err(error) => status.report(&error),
        Ok(()) => {}
    }
    status
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// A trace that fails is reported, and the rest still run. An error here would meet them all.
fn replay_all(
    device: &(impl Device + Clone),
    arguments: &ReplayArguments,
    status: &mut Status,
) -> Result<()> {
    let bundled = if arguments.files.is_empty() { bundled::TRACES } else { &[] };
    let files = arguments.files.iter().map(|path| Job::read(path));
    let jobs = bundled.iter().map(Job::bundled).map(Ok).chain(files);
    let mut out = io::stdout();
    let mut outcomes = Vec::new();
    for job in jobs {
        // Each job has a new pool, so that none inherits another's pages or peak.
        let pool = match arguments.limit {
            Some(limit) => Pool::builder(device.clone()).limit(limit).build(),
            None => Pool::new(device.clone()),
        }?;
        match job.and_then(|job| job.replay(pool)) {
            Ok(outcome) if arguments.json => {
                writeln!(out, "{}", json::object(&outcome, arguments)).context(CANNOT_PRINT)?;
            }
            Ok(outcome) => outcomes.push(outcome),
            Err(error) => status.report(&error),
        }
    }
    table::write(&mut out, &outcomes, arguments, &device.info().name).context(CANNOT_PRINT)
}
