//! Budgets, guard bands and workspaces, on a simulated device whose work lags.

mod bands;
mod budgets;
mod counters;
mod workspaces;

use vramkit_core::{Device, DevicePtr, Error, OverBudget, Result, Stream};
use vramkit_pool::Pool;
use vramkit_sim::{Lag, SimDevice};

const MIB: u64 = 1 << 20;

type Queue = Stream<Pool<SimDevice>>;

fn rig(limit: u64) -> (SimDevice, Pool<SimDevice>, Queue) {
    let gpu = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
    let pool = Pool::builder(gpu.clone()).limit(limit).build().unwrap();
    let stream = pool.stream().unwrap();
    (gpu, pool, stream)
}

/// Stands for a kernel that writes.
fn fill(gpu: &SimDevice, stream: &Queue, at: DevicePtr, bytes: u64, value: u8) {
    // SAFETY: the stream is open, and the simulation checks the range.
    unsafe { gpu.fill(stream.raw(), at, bytes, value) }.unwrap();
}

#[track_caller]
fn refusal(result: Result<DevicePtr>) -> OverBudget {
    match result {
        Err(Error::OverBudget(refusal)) => *refusal,
        other => panic!("not over budget: {other:?}"),
    }
}
