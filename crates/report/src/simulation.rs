//! What the pool would do with a job.

use bytesize::{GIB, MIB, TIB};
use vramkit_core::{Device, Error};
use vramkit_pool::Pool;
use vramkit_sim::SimDevice;
use vramkit_trace::{FailedRequest, Job, Replay, ReplayError, Trace};

const USUAL_GPU: u64 = 80 * GIB;
/// Far above any real GPU. A simulation's time and memory grow with its pages.
const LARGEST_GPU: u64 = 4 * TIB;
const PAGE: u64 = 2 * MIB;

/// A simulated GPU of 80 GiB, or with ample room for `bytes` if that is more, up to 4 TiB.
pub fn simulated_gpu(bytes: u64) -> SimDevice {
    let ample = bytes.min(LARGEST_GPU).next_multiple_of(GIB) / 4 * 5;
    SimDevice::builder().memory(ample.clamp(USUAL_GPU, LARGEST_GPU)).build()
}

/// A limit at which the trace runs, and at 2 MiB below which it does not. `None` if even the
/// largest simulated GPU is too small.
///
/// `trying` hears of each limit before it is tried. The search begins at the peak of live bytes,
/// and takes about twice the logarithm of the waste, in pages, in replays.
pub fn smallest_limit(
    trace: &Trace,
    mut trying: impl FnMut(u64),
) -> Result<Option<u64>, ReplayError> {
    let mut fits = |pages: u64| {
        trying(pages * PAGE);
        runs_within(trace, pages * PAGE)
    };
    let mut too_few = trace.summary().peak_live_bytes.saturating_sub(1) / PAGE;
    let mut stride = 1;
    let mut enough = loop {
        let pages = too_few + stride;
        if pages > LARGEST_GPU / PAGE {
            return Ok(None);
        }
        if fits(pages)? {
            break pages;
        }
        (too_few, stride) = (pages, 2 * stride);
    };
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *if fits(middle)? { &mut enough } else { &mut too_few } = middle;
    }
    Ok(Some(enough * PAGE))
}

/// Whether the whole job runs within a limit.
pub(crate) fn runs_within(trace: &Trace, limit: u64) -> Result<bool, ReplayError> {
    if limit < PAGE.max(trace.summary().peak_live_bytes) {
        return Ok(false);
    }
    let pool = Pool::builder(simulated_gpu(limit)).limit(limit).build()?;
    has_fitted(Replay::new(trace, pool)?.run().map(drop))
}

/// Whether the pool would have granted a request that failed, given `room` at that moment and
/// `earlier_room` before. They differ where something else took memory meanwhile.
pub(crate) fn would_grant(
    job: &Job,
    failure: &FailedRequest,
    room: u64,
    earlier_room: u64,
) -> Result<bool, ReplayError> {
    if room < PAGE {
        return Ok(false);
    }
    let device = simulated_gpu(earlier_room);
    let limit = earlier_room.min(device.info().total_bytes);
    let pool = Pool::builder(device).limit(limit).build()?;
    let (trace, mut events, mut shrunk) = (job.trace_through(failure), 0, Ok(()));
    let ran = Replay::new(&trace, pool.clone())?.run_observed(|_| {
        if events == failure.after_events {
            shrunk = pool.set_limit(Some(room));
        }
        events += 1;
    });
    Ok(has_fitted(ran.map(drop))? && shrunk.is_ok())
}

fn has_fitted(replayed: Result<(), ReplayError>) -> Result<bool, ReplayError> {
    match replayed {
        Err(ReplayError { error: Error::OutOfMemory(_), .. }) => Ok(false),
        other => other.map(|()| true),
    }
}
