//! Whether hits and misses slow down as live blocks and streams grow in number.

mod crowd;
mod hits;
mod hollow_device;
mod misses;
mod scene;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use vramkit::cuda::CudaDevice;
use vramkit::sim::SimDevice;
use vramkit_benches::{CommonOptions, DeviceChoice};

/// Room for a million large blocks and their holes.
const VAST_MEMORY: u64 = 4 << 40;

/// Times hits and misses among more and more live blocks and streams.
///
/// Hits run on the chosen device. Misses always run on one whose calls do nothing, so that only the
/// pool's own work is timed.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    common: CommonOptions<9>,

    /// Time only one of the two
    #[arg(long)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Hits,
    Misses,
}

fn main() -> Result<()> {
    let Options { common: CommonOptions { device, rounds }, only } = Options::parse();
    if only != Some(Part::Misses) {
        match device.choice {
            DeviceChoice::Sim => {
                hits::run(&SimDevice::builder().memory(VAST_MEMORY).build(), rounds)
            }
            DeviceChoice::Cuda(ordinal) => hits::run(&CudaDevice::new(ordinal)?, rounds),
        }?;
    }
    if only != Some(Part::Hits) {
        misses::run(rounds)?;
    }
    Ok(())
}
