//! What a scratch budget adds to the pool's own time.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use vramkit::cuda::CudaDevice;
use vramkit::sim::SimDevice;
use vramkit::{Allocator, Block, Request, Stream};
use vramkit_benches::{DeviceChoice, DeviceOption, print_table};
use vramkit_scratch::Budget;

const OPERATIONS: usize = 4096;
const SIZES: [u64; 8] = [4 << 20, 4096, 64 << 10, 24 << 20, 512, 300_000, 2 << 20, 10_000];

/// Times operations that take some buffers and release them: from the pool, and through budgets.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,

    /// How many turns each case gets
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

fn main() -> Result<()> {
    let Options { device, rounds } = Options::parse();
    match device.choice {
        DeviceChoice::Sim => run(&vramkit::Pool::new(SimDevice::default())?.stream()?, rounds),
        DeviceChoice::Cuda(at) => run(&vramkit::Pool::new(CudaDevice::new(at)?)?.stream()?, rounds),
    }
}

fn run<A: Allocator>(stream: &Stream<A>, rounds: u32) -> Result<()> {
    let (own, shared) = (Budget::per_operation(1 << 30), Budget::shared(1 << 30));
    let mut rows = Vec::new();
    for requests in [1, 2, 4, 8] {
        let sizes = &SIZES[..requests];
        let mut best = [f64::INFINITY; 3];
        for _ in 0..rounds {
            let round = [
                time(sizes, |sizes| on_pool(stream, sizes))?,
                time(sizes, |sizes| in_budget(stream, &own, sizes))?,
                time(sizes, |sizes| in_budget(stream, &shared, sizes))?,
            ];
            best = std::array::from_fn(|case| best[case].min(round[case]));
        }
        let [pool, own, shared] = best;
        let beside = |nanos: f64| format!("{nanos:.1} ({:+.0}%)", (nanos / pool - 1.0) * 100.0);
        rows.push(vec![requests.to_string(), format!("{pool:.1}"), beside(own), beside(shared)]);
    }
    let header = ["requests an operation", "pool", "budget per operation", "shared budget"];
    print_table("Nanoseconds for a request and its release.", header, rows);
    Ok(())
}

fn time(sizes: &[u64], operation: impl Fn(&[u64]) -> vramkit::Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..OPERATIONS).try_for_each(|_| operation(black_box(sizes)))?;
    Ok(start.elapsed().as_secs_f64() * 1e9 / (OPERATIONS * sizes.len()) as f64)
}

/// The pool's quickest interface, with the blocks on the stack.
#[inline(never)]
fn on_pool<A: Allocator>(stream: &Stream<A>, sizes: &[u64]) -> vramkit::Result<()> {
    let (pool, lane) = (stream.allocator(), stream.lane());
    let mut blocks = [Block::EMPTY; SIZES.len()];
    for (block, &bytes) in blocks.iter_mut().zip(sizes) {
        *block = pool.allocate(lane, Request::new(bytes))?;
        black_box(block.ptr);
    }
    // SAFETY: the blocks were just allocated, and no work uses them.
    blocks[..sizes.len()].iter().try_for_each(|&block| unsafe { pool.free(lane, block) })
}

#[inline(never)]
fn in_budget<A: Allocator>(
    stream: &Stream<A>,
    budget: &Budget,
    sizes: &[u64],
) -> vramkit::Result<()> {
    let mut scratch = budget.scratch(stream);
    for &bytes in sizes {
        black_box(scratch.allocate(bytes)?);
    }
    Ok(())
}
