use vramkit_core::{Allocator, Capture, Device, DevicePtr, Stream, TimedEvents};
use vramkit_scratch::Budget;
use vramkit_timing::{Cache, Candidate, Failure, TuneError, Tuner};

use crate::bench::{Bench, is_timing};

/// What to choose among.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// It names all that changes a result: shapes, types, layouts and options.
    pub key: &'a str,
    /// The ways to solve it, in the order that deterministic mode prefers.
    pub candidates: &'a [Candidate],
    /// The index to give for a miss during a graph capture, where nothing can be timed.
    pub default: usize,
}

/// Why a tuning chose nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No candidate is usable, or a launch stopped the tuning.
    #[error(transparent)]
    Tune(#[from] TuneError),
    /// The device failed or an argument is wrong. Nothing was stored.
    #[error(transparent)]
    Core(#[from] vramkit_core::Error),
}

/// A [`Tuner`] that times its candidates on a device.
#[derive(Debug)]
pub struct DeviceTuner {
    tuner: Tuner,
    band: u64,
}

impl DeviceTuner {
    /// The device of the tuner's platform must be the [name](vramkit_core::DeviceInfo::name) of the
    /// devices that it will be used on.
    pub fn new(tuner: Tuner) -> Self {
        Self { tuner, band: 64 << 10 }
    }

    /// Sets the size of the band on each side of a workspace. The default is 64 KiB; 0 is none.
    pub fn guard_bands(self, bytes: u64) -> Self {
        Self { band: bytes, ..self }
    }

    /// Where results go.
    pub fn cache(&self) -> &Cache {
        self.tuner.cache()
    }

    /// The index of the best candidate whose workspace is within the budget's
    /// [limit](Budget::limit).
    ///
    /// `launch` queues one run of the candidate at an index on `stream`, with a workspace of the
    /// size that it asked for. It must not tune. A candidate that writes outside its workspace is
    /// stored as failed. One whose workspace cannot be had now is left out, as [`Tuner::tune`]
    /// describes.
    ///
    /// A miss while `stream` is capturing gives the problem's default, and stores nothing.
    pub fn tune<A: Allocator<Device: TimedEvents>>(
        &self,
        stream: &Stream<A>,
        budget: &Budget,
        problem: Problem<'_>,
        mut launch: impl FnMut(usize, DevicePtr) -> Result<(), Failure>,
    ) -> Result<usize, Error> {
        let Problem { key, candidates, default } = problem;
        let device = stream.allocator().device();
        // In the child of a fork, the cache's locks may never open.
        device.check_process().map_err(vramkit_core::Error::from)?;
        let (model, wanted) = (&device.info().name, &self.cache().platform().device);
        if model != wanted {
            return Err(invalid(format!(
                "the cache is for {wanted:?}, but the device is {model:?}"
            )));
        }
        let count = candidates.len();
        if count > 0 && default >= count {
            return Err(invalid(format!(
                "the default is {default}, but the last index is {}",
                count - 1
            )));
        }
        if let Some(index) = self.tuner.known(key, budget.limit(), candidates) {
            return Ok(index);
        }
        if stream.capture()? != Capture::None && count > 0 {
            return Ok(default);
        }
        // It would wait for its own turn on the device, and spoil the outer time if it did not.
        if is_timing() {
            return Err(invalid(format!("{key:?} cannot be tuned within a launch; tune it first")));
        }

        let bench = Bench::new(stream, budget.clone().with_guard_bands(self.band))?;
        let mut device_failure = None;
        let chosen = self.tuner.tune(key, budget.limit(), candidates, |index| {
            let timed = bench.time(candidates[index].workspace, |at| launch(index, at));
            timed.map_err(|error| Failure::Fatal(device_failure.insert(error).to_string()))?
        });
        device_failure.map_or_else(|| Ok(chosen?), |error| Err(error.into()))
    }
}

#[cold]
fn invalid(why: String) -> Error {
    vramkit_core::Error::invalid(why).into()
}
