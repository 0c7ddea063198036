//! The timing cache and its tuner.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use vramkit_sync::Mutex;
use vramkit_timing::{Cache, CacheFile, Candidate, Failure, Outcome, Platform, Timings, Tuner};

use crate::candidates::Candidates;
use crate::errors::Error;

create_exception!(
    vramkit,
    Unsupported,
    PyException,
    "Raised by a timed run whose candidate can never solve the problem. The cache remembers it."
);

fn raise(error: impl Display) -> PyErr {
    Error::new_err(error.to_string())
}

fn duration(seconds: f64) -> PyResult<Duration> {
    let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| PyValueError::new_err(format!("a time is above 0 seconds, not {seconds}")))
}

/// The fastest candidate within a budget.
#[pyclass(frozen, get_all, module = "vramkit")]
#[derive(Debug)]
pub struct Choice {
    candidate: String,
    seconds: f64,
    workspace: u64,
}

#[pymethods]
impl Choice {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

/// Autotuning results for one device model and one library version.
///
/// It starts with what the file at `path` has, or else the file called `name` in the default place.
#[pyclass(frozen, module = "vramkit")]
pub struct TimingCache {
    tuner: Tuner,
    file: Option<CacheFile>,
    last_read: Mutex<Candidates>,
}

#[pymethods]
impl TimingCache {
    #[new]
    #[pyo3(signature = (device, library, *, path = None, name = None))]
    fn new(
        device: &str,
        library: &str,
        path: Option<PathBuf>,
        name: Option<&str>,
    ) -> PyResult<Self> {
        let file = match (path, name) {
            (Some(_), Some(_)) => return Err(PyValueError::new_err("give a path or a name")),
            (path, None) => path.map(CacheFile::at),
            (None, Some(name)) => Some(CacheFile::named(name).map_err(raise)?),
        };
        let timings = file.as_ref().map(CacheFile::load_or_empty).unwrap_or_default();
        Ok(Self {
            tuner: Tuner::new(Cache::holding(Platform::new(device, library), timings)),
            file,
            last_read: Mutex::default(),
        })
    }

    /// The winner among what is known, or None while a candidate that fits has yet to run.
    #[pyo3(signature = (key, budget = None))]
    fn best(&self, key: &str, budget: Option<u64>) -> Option<Choice> {
        self.tuner.cache().best(key, budget.unwrap_or(u64::MAX)).map(|choice| Choice {
            candidate: choice.id.to_string(),
            seconds: choice.time.as_secs_f64(),
            workspace: choice.workspace,
        })
    }

    /// Merges in a time that was measured elsewhere.
    #[pyo3(signature = (key, candidate, seconds, workspace = 0))]
    fn record(&self, key: &str, candidate: &str, seconds: f64, workspace: u64) -> PyResult<()> {
        let outcome = Outcome::Timed { time: duration(seconds)?, workspace };
        self.tuner.cache().record(key, [(candidate, outcome)]);
        Ok(())
    }

    /// The name of the fastest candidate whose workspace is within the budget.
    ///
    /// `candidates` gives each name's workspace in bytes. `run` runs one once and gives its seconds,
    /// and is called only for those that have no result. It may raise `Unsupported`; any other
    /// exception ends the tuning.
    #[pyo3(signature = (key, candidates, run, budget = None))]
    fn tune<'py>(
        &self,
        key: &str,
        candidates: &Bound<'py, PyDict>,
        run: Py<PyAny>,
        budget: Option<u64>,
    ) -> PyResult<Bound<'py, PyString>> {
        let (py, budget) = (candidates.py(), budget.unwrap_or(u64::MAX));
        // It is taken out, as `run` and other threads may tune meanwhile.
        let mut given = std::mem::take(&mut *self.last_read.lock());
        given.read(candidates)?;
        let index = match self.tuner.known(key, budget, given.list()) {
            Some(index) => index,
            // Another thread may be tuning this key, and needs the interpreter to finish.
            None => py.detach(|| self.measure(key, budget, given.list(), &run))?,
        };
        let name = given.name(py, index);
        std::mem::swap(&mut *self.last_read.lock(), &mut given);
        Ok(name)
    }

    /// Merges the cache into its file, and takes in what other processes have saved there.
    fn save(&self, py: Python<'_>) -> PyResult<()> {
        let file = self.file.as_ref().ok_or_else(|| raise("the cache has no path and no name"))?;
        py.detach(|| self.tuner.cache().save(file)).map_err(raise)
    }

    /// The cache as its file would have it, to send to another rank.
    fn to_bytes(&self) -> Vec<u8> {
        self.tuner.cache().snapshot().to_bytes()
    }

    /// Merges in what `to_bytes` gave.
    fn merge(&self, data: &[u8]) -> PyResult<()> {
        Timings::from_bytes(data).map(|timings| self.tuner.cache().merge(&timings)).map_err(raise)
    }
}

impl TimingCache {
    fn measure(
        &self,
        key: &str,
        budget: u64,
        candidates: &[Candidate],
        run: &Py<PyAny>,
    ) -> PyResult<usize> {
        let mut raised = None;
        let chosen = self.tuner.tune(key, budget, candidates, |index| {
            Python::attach(|py| {
                let seconds = run.call1(py, (candidates[index].id.as_str(),));
                seconds.and_then(|seconds| duration(seconds.extract(py)?)).map_err(|error| {
                    if error.is_instance_of::<Unsupported>(py) {
                        return Failure::Lasting(error.value(py).to_string());
                    }
                    Failure::Fatal(raised.insert(error).to_string())
                })
            })
        });
        chosen.map_err(|error| raised.unwrap_or_else(|| raise(error)))
    }
}
