//! One stream loads batches while another works on them, within a limit of 256 MiB.
//!
//! `cargo run --example two_streams` runs on the simulated device; add `cuda` for a GPU.

use vramkit::{Allocator, Device, Pool, Result};

const MIB: usize = 1 << 20;

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("cuda") => run(vramkit::cuda::CudaDevice::new(0)?),
        _ => run(vramkit::sim::SimDevice::builder().lag(vramkit::sim::Lag::UntilWaitedFor).build()),
    }
}

fn run(device: impl Device) -> Result<()> {
    let pool = Pool::builder(device).limit(256 * MIB as u64).build()?;
    let (loader, worker) = (pool.stream()?, pool.stream()?);
    let results = worker.zeroed::<u8>(16)?;

    for step in 0..16u8 {
        let mut batch = loader.unspecified::<u8>((40 + 7 * usize::from(step)) * MIB)?;
        batch.fill_bytes(step)?;

        // A kernel would take these addresses. This copy of one byte stands in for it.
        let (input, output) =
            (batch.use_on(&worker)?, vramkit::DevicePtr(results.ptr().0 + u64::from(step)));
        // SAFETY: both bytes lie in buffers that the worker may use.
        unsafe { pool.device().copy(worker.raw(), input, output, 1) }?;

        // The batch is dropped here, and is not reused until the worker has read it.
    }
    assert_eq!(results.to_vec()?, Vec::from_iter(0..16));
    println!(
        "16 batches of up to 145 MiB went through {} MiB",
        pool.usage().peak_held / MIB as u64
    );

    println!("{}", worker.unspecified::<u8>(300 * MIB).expect_err("it is over the limit"));
    Ok(())
}

#[test]
fn runs_on_the_simulated_device() {
    let device = vramkit::sim::SimDevice::builder().lag(vramkit::sim::Lag::UntilWaitedFor).build();
    run(device.clone()).unwrap();
    device.assert_no_faults();
}
