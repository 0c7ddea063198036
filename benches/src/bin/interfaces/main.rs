//! The time of an event through each of the pool's interfaces, beside a bare range allocator.

mod c_abi;
mod features;
mod floor;

use anyhow::Result;
use clap::Parser;
use vramkit::Device;
use vramkit::cuda::CudaDevice;
use vramkit::sim::SimDevice;
use vramkit_benches::{
    Buffers, Contestant, DeviceChoice, DeviceOption, Pointers, Tokens, TraceOptions, compare,
    open_streams,
};

use crate::c_abi::{CPool, Functions};
use crate::features::compare_features;
use crate::floor::Floor;

/// Replays traces through each of the pool's interfaces. The C ABI needs a CUDA device.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    #[command(flatten)]
    replay: TraceOptions,
}

fn main() -> Result<()> {
    let options = Options::parse();
    match options.device.choice {
        DeviceChoice::Sim => run(&SimDevice::default(), None, &options.replay),
        DeviceChoice::Cuda(ordinal) => {
            let (device, functions) = (CudaDevice::new(ordinal)?, Functions::load()?);
            let c_abi =
                Contestant::new("C ABI", |trace| CPool::new(&functions, &device, trace.streams()));
            run(&device, Some(c_abi), &options.replay)?;
            compare_features(&device, options.replay.rounds)
        }
    }
}

fn run<D: Device + Clone>(
    device: &D,
    c_abi: Option<Contestant>,
    options: &TraceOptions,
) -> Result<()> {
    let mut contestants = vec![
        Contestant::new("offset-allocator", Floor::new),
        Contestant::new("Allocator", |trace| open_streams(device, trace.streams()).map(Tokens)),
        Contestant::new("Buffer", |trace| open_streams(device, trace.streams()).map(Buffers)),
        Contestant::new("PoolStream", |trace| open_streams(device, trace.streams()).map(Pointers)),
    ];
    contestants.extend(c_abi);
    println!("The pool runs on {}.", device.info().name);
    println!("offset-allocator has no lock, no streams and no device.");
    println!("Buffer alone also orders the two streams at each declared use.\n");
    compare(&contestants, &options.traces()?, options.rounds)
}
