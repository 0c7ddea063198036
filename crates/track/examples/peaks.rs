//! Finds what makes the peak of a training step, and what each step leaves behind.
//!
//! `cargo run -p vramkit-track --example peaks` runs on the simulated device.

use bytesize::ByteSize;
use vramkit_core::{Allocator, Buffer, Direct, Label, Result, Stream};
use vramkit_sim::SimDevice;
use vramkit_track::{LiveBlocks, Tracker};

fn main() -> Result<()> {
    println!("\nAfter the last step, of its own blocks {}", run()?);
    Ok(())
}

fn run() -> Result<LiveBlocks> {
    // Any allocator will do in place of `Direct`.
    let tracker = Tracker::new(Direct::new(SimDevice::default()));
    let stream = tracker.stream()?;
    let _weights = Label::scope("weights", || stream.zeroed::<f32>(1 << 20))?;

    // The first step may fill caches, so only what the second one keeps is suspect.
    let mut losses = vec![step(&stream)?];
    let newest = tracker.totals().allocations;
    losses.push(step(&stream)?);

    println!("{:20}{:>10}", "all", ByteSize(tracker.totals().peak));
    for (label, totals) in tracker.labels() {
        println!("{label:20}{:>10}", ByteSize(totals.peak));
    }
    Ok(tracker.live_blocks().after(newest))
}

fn step<A: Allocator>(stream: &Stream<A>) -> Result<Buffer<f32, A>> {
    let layer = |n: usize| Label::scope(format!("layer {n}"), || stream.zeroed::<f32>(n << 18));
    let _activations = Label::scope("forward", || (1..=3).map(layer).collect::<Result<Vec<_>>>())?;
    Label::scope("loss", || stream.zeroed(1))
}

#[test]
fn finds_the_loss_that_is_kept() {
    assert_eq!(run().unwrap().to_string(), "4 B is live\n  loss: 4 B in 1 block (#9)");
}
