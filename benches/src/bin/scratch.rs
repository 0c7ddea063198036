//! What a scratch budget adds to the pool's own time.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use vramkit::{Allocator, Block, Pool, Request, Stream};
use vramkit_benches::{CommonOptions, best_of, on_device, print_table};
use vramkit_scratch::Budget;

const OPERATIONS: usize = 4096;
const SIZES: [u64; 8] = [4 << 20, 4096, 64 << 10, 24 << 20, 512, 300_000, 2 << 20, 10_000];

fn main() -> Result<()> {
    let CommonOptions::<200> { device, rounds } = CommonOptions::parse(
        "Times operations that take and release some buffers: from the pool, and through budgets",
    );
    on_device!(device, |device| run(&Pool::new(device)?.stream()?, rounds))
}

fn run<A: Allocator>(stream: &Stream<A>, rounds: u32) -> Result<()> {
    let (own, shared) = (Budget::per_operation(1 << 30), Budget::shared(1 << 30));
    let mut rows = Vec::new();
    for requests in [1, 2, 4, 8] {
        let sizes = &SIZES[..requests];
        let [pool, own, shared] = best_of(rounds, || {
            Ok([
                time(sizes, |sizes| on_pool(stream, sizes))?,
                time(sizes, |sizes| in_budget(stream, &own, sizes))?,
                time(sizes, |sizes| in_budget(stream, &shared, sizes))?,
            ])
        })?;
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
