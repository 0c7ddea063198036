//! Picks the fastest algorithm whose workspace fits the budget and that stays inside it.
//!
//! Try it with `WORKSPACE_LIMIT_IN_MB=0`, and with `WORKSPACE_LIMIT_IN_MB=1000`, which leaves no
//! room for the output.

use vramkit_core::{Device, Error, Result};
use vramkit_pool::Pool;
use vramkit_scratch::{Budget, limit_from_env};
use vramkit_sim::SimDevice;

const MIB: u64 = 1 << 20;

/// Fastest first: the name, the workspace that it asks for, and the bytes that it writes.
const ALGORITHMS: [(&str, u64, u64); 4] = [
    ("FFT", 900 * MIB, 900 * MIB),
    ("experimental", 64 * MIB, 64 * MIB + 4),
    ("Winograd", 100 * MIB, 100 * MIB),
    ("direct", 0, 0),
];

fn main() -> Result<()> {
    let gpu = SimDevice::default();
    let stream = Pool::builder(gpu.clone()).limit(1024 * MIB).build()?.stream()?;
    let limit = limit_from_env("WORKSPACE_LIMIT_IN_MB", 128 * MIB);
    let budget = Budget::per_operation(limit).with_guard_bands(4096);

    for (name, asks, writes) in ALGORITHMS {
        let mut scratch = budget.scratch(&stream);
        let workspace = match scratch.allocate(asks) {
            Err(Error::OverBudget(refusal)) => {
                println!("{name}: {refusal}");
                continue;
            }
            granted => granted?,
        };
        if writes > 0 {
            // SAFETY: this stands for the kernel, whose excess lands in the guard band.
            unsafe { gpu.fill(stream.raw(), workspace, writes, 0) }?;
        }
        if let Some(damage) = scratch.check()?.first() {
            println!("{name}: {damage}");
            continue;
        }
        match stream.unspecified::<u8>(600 << 20) {
            Ok(_) => println!("{name}: chosen, and the output fits beside its workspace"),
            Err(error) => println!("{name}: chosen, but the output does not fit: {error}"),
        }
        break;
    }
    Ok(())
}
