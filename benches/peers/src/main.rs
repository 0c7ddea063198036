//! The pool and the timing cache beside CubeCL's, on the same work in the same run.

mod address_storage;
mod cubecl;
mod idle_server;
mod timings;

use anyhow::Result;
use clap::Parser;
use cubecl_server::memory_management::MemoryConfiguration::{Adaptive, ExclusivePages};
use vramkit::Device;
use vramkit::cuda::CudaDevice;
use vramkit::sim::SimDevice;
use vramkit_benches::{
    Buffers, Contestant, DeviceChoice, DeviceOption, Tokens, TraceOptions, compare, open_streams,
};

use crate::cubecl::CubeCl;

/// Replays traces through the pool and through CubeCL's memory manager, and compares the hits of
/// their timing caches.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    #[command(flatten)]
    replay: TraceOptions,
    /// Compare only the timing caches
    #[arg(long)]
    timings_only: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    timings::run();
    match options.device.choice {
        _ if options.timings_only => Ok(()),
        DeviceChoice::Sim => run(&SimDevice::default(), &options.replay),
        DeviceChoice::Cuda(ordinal) => run(&CudaDevice::new(ordinal)?, &options.replay),
    }
}

fn run<D: Device + Clone>(device: &D, options: &TraceOptions) -> Result<()> {
    let memory = device.info().total_bytes;
    let cubecl = |name, preset| {
        Contestant::new(name, move |trace| Ok(CubeCl::new(&preset, memory, trace.streams())))
    };
    let contestants = [
        Contestant::new("Allocator", |trace| open_streams(device, trace.streams()).map(Tokens)),
        Contestant::new("Buffer", |trace| open_streams(device, trace.streams()).map(Buffers)),
        cubecl("CubeCL default", Adaptive),
        cubecl("CubeCL exclusive", ExclusivePages),
    ];
    println!("The pool runs on {}, and the device's calls count in its time.", device.info().name);
    println!("CubeCL's storage and copies cost nothing and never run out. It takes no lock here,");
    println!("and is not told of uses on other streams.\n");
    compare(&contestants, &options.traces()?, options.rounds)
}
