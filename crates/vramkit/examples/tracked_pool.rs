//! A pool with tracking and a scratch budget: an algorithm is chosen by what fits, and an
//! out-of-memory error says who holds the memory.
//!
//! `cargo run --example tracked_pool` runs on the simulated device; add `cuda` for a GPU.

use vramkit::{Device, Error, Label, Result};

const MIB: u64 = 1 << 20;
/// Ways to do a convolution, fastest first, with the scratch memory that each needs.
const ALGORITHMS: [(&str, u64); 3] = [("fft", 96 * MIB), ("winograd", 24 * MIB), ("direct", 0)];

fn main() -> Result<()> {
    let lines = match std::env::args().nth(1).as_deref() {
        Some("cuda") => run(vramkit::cuda::CudaDevice::new(0)?),
        _ => run(vramkit::sim::SimDevice::default()),
    }?;
    println!("{}", lines.join("\n"));
    Ok(())
}

fn run(device: impl Device) -> Result<Vec<String>> {
    let (pool, budget) = vramkit::tracked_pool(device, 32 * MIB)?;
    pool.inner().set_limit(Some(256 * MIB))?;
    let stream = pool.stream()?;
    let mut lines = Vec::new();

    let _weights = Label::scope("weights", || stream.zeroed::<f32>(16 << 20))?;
    let _output = Label::scope("conv", || {
        let mut scratch = budget.scratch(&stream);
        for (name, bytes) in ALGORITHMS {
            match Label::scope("scratch", || scratch.allocate(bytes)) {
                Ok(_workspace) => {
                    lines.push(format!("{name} fits the budget"));
                    break;
                }
                Err(Error::OverBudget(why)) => lines.push(format!("{name}: {why}")),
                Err(error) => return Err(error),
            }
        }
        stream.zeroed::<f32>(2 << 20)
    })?;

    for (label, totals) in pool.labels() {
        lines.push(format!("{label} peaked at {} MiB", totals.peak / MIB));
    }
    lines.extend(stream.unspecified::<f32>(50 << 20).err().map(|error| error.to_string()));
    Ok(lines)
}

#[test]
fn runs_on_the_simulated_device() {
    let lines = run(vramkit::sim::SimDevice::default()).unwrap();
    assert_eq!(lines[1..3], ["winograd fits the budget", "conv peaked at 32 MiB"]);
    assert!(lines[5].contains("weights: 64.0 MiB in 1 block"));
}
