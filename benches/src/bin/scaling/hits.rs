//! The time of a call that a stream's own free ranges can serve.

use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use vramkit::{Device, Pool, Stream};
use vramkit_benches::{Interface, Pointers, Tokens, print_table};

use crate::crowd::{Crowd, LARGE, Live, SMALL};

/// Many short bursts, so that some fall between the interruptions of a busy machine.
const BURSTS_A_ROUND: u32 = 10;
const REPLACEMENTS: usize = 4_000;
/// How many blocks a busy part of a job has in hand.
const FEW: usize = 64;

/// Which blocks are freed and allocated again.
#[derive(Clone, Copy)]
enum Pick {
    /// The same few, which shows the work of a hit.
    Few,
    /// Any of them, which adds the wait for records that are not in the processor's caches.
    Any,
}

struct Population<I: Interface> {
    interface: I,
    live: Vec<Live<I>>,
    random: Rng,
}

pub fn run<D: Device + Clone>(device: &D, rounds: u32) -> Result<()> {
    let by_blocks = |sizes| {
        let crowd = Crowd { streams: 1, blocks: 0, sizes };
        [1_000, 100_000, 1_000_000].map(|blocks| Crowd { blocks, ..crowd.clone() })
    };
    let by_streams =
        [1, 64, 1_000].map(|streams| Crowd { streams, blocks: streams * FEW, sizes: SMALL });
    let rows = |name: &str, crowds: &[Crowd]| -> Result<_> {
        let tokens = time_rows(&format!("{name} by token"), device, crowds, Tokens, rounds)?;
        let pointers = time_rows(&format!("{name} by pointer"), device, crowds, Pointers, rounds)?;
        Ok([tokens, pointers].concat())
    };

    println!("Hits on {}: nanoseconds a call, and over the first column.", device.info().name);
    println!(
        "Either the same {FEW} blocks are replaced, or any. A dash: the device is too small.\n"
    );
    print_table(
        "Among live blocks, each beside a hole.",
        ["live blocks", "1,000", "100,000", "1,000,000"],
        [rows("small", &by_blocks(SMALL))?, rows("large", &by_blocks(LARGE))?].concat(),
    );
    print_table(
        &format!("Among streams, each with {FEW} live blocks."),
        ["streams", "1", "64", "1,000"],
        rows("small", &by_streams)?,
    );
    Ok(())
}

/// A row for each pick. The crowds exist side by side, so that they can take turns.
fn time_rows<D: Device + Clone, I: Interface>(
    name: &str,
    device: &D,
    crowds: &[Crowd],
    interface: fn(Vec<Stream<Pool<D>>>) -> I,
    rounds: u32,
) -> Result<Vec<Vec<String>>> {
    let mut populations = Vec::new();
    for crowd in crowds {
        if crowd.most_bytes() > device.available_bytes()? {
            break;
        }
        populations.push(Population::new(interface(crowd.open_streams(device.clone())?), crowd)?);
    }
    let held = |populations: &[Population<I>]| {
        Vec::from_iter(populations.iter().map(|population| population.interface.peak_held()))
    };
    let held_before = held(&populations);

    let mut rows = Vec::new();
    for (pick, label) in [(Pick::Few, "the same"), (Pick::Any, "any")] {
        let mut best = vec![f64::INFINITY; populations.len()];
        for _ in 0..rounds.saturating_mul(BURSTS_A_ROUND) {
            for (population, best) in populations.iter_mut().zip(&mut best) {
                *best = best.min(population.time(pick)?);
            }
        }
        let mut row = vec![format!("{name}, {label}")];
        row.extend(best.iter().map(|nanos| format!("{nanos:.1} {:5.2}x", nanos / best[0])));
        row.resize(1 + crowds.len(), "-".into());
        rows.push(row);
    }
    ensure!(held(&populations) == held_before, "{name}: a pool grew, so not every call was a hit");
    Ok(rows)
}

impl<I: Interface> Population<I> {
    fn new(mut interface: I, crowd: &Crowd) -> Result<Self> {
        // SAFETY: the same interface allocates and frees.
        let live = unsafe { crowd.allocate(&mut interface)?.make_holes(&mut interface) }?;
        Ok(Self { interface, live, random: Rng::with_seed(2) })
    }

    /// Replaces blocks by others of their size, and gives the nanoseconds a call.
    fn time(&mut self, pick: Pick) -> Result<f64> {
        let first = match pick {
            Pick::Few => self.live.len() - FEW,
            Pick::Any => 0,
        };
        let start = Instant::now();
        for _ in 0..REPLACEMENTS {
            let index = self.random.usize(first..self.live.len());
            let Live { stream, bytes, block } = self.live.swap_remove(index);
            // SAFETY: the block just left the list of this interface's blocks, and has no work.
            unsafe { self.interface.free(stream, block) }?;
            self.live.push(Live { stream, bytes, block: self.interface.allocate(stream, bytes)? });
        }
        Ok(start.elapsed().as_nanos() as f64 / (2 * REPLACEMENTS) as f64)
    }
}
