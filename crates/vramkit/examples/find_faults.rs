//! The checking mode catches an overrun, a write after free and a leak.
//!
//! `cargo run --example find_faults` runs on the simulated device; add `cuda` for a GPU.

use vramkit::check::{Checked, Damage};
use vramkit::{Allocator, Device, Label, Pool, Request, Result};

fn main() -> Result<()> {
    let damage = match std::env::args().nth(1).as_deref() {
        Some("cuda") => run(vramkit::cuda::CudaDevice::new(0)?),
        _ => run(vramkit::sim::SimDevice::default()),
    }?;
    println!("{} stray writes were found", damage.len());
    Ok(())
}

fn run(device: impl Device) -> Result<Vec<Damage>> {
    let checked =
        Checked::builder(Pool::new(device)?).on_finding(|finding| println!("{finding}")).build()?;
    let stream = checked.stream()?;

    let (logits, mask) = Label::scope("decoder", || {
        let logits = Label::scope("logits", || stream.zeroed::<f32>(250))?;
        Label::scope("mask", || stream.zeroed::<u8>(64)).map(|mask| (logits, mask))
    })?;
    let stale = mask.ptr();
    drop(mask);

    // These fills stand in for faulty kernels: one writes an element too many, one comes too late.
    // SAFETY: the first ends in a guard band, and the second lies in the quarantine.
    unsafe {
        checked.device().fill(stream.raw(), logits.ptr(), logits.bytes() + 4, 0)?;
        checked.device().fill(stream.raw(), stale, 8, 1)?;
    }
    stream.synchronize()?;

    // Nothing frees this block, which is reported when the last handle is dropped.
    Label::scope("cache", || checked.allocate(stream.lane(), Request::new(4096)))?;
    checked.check()
}

#[test]
fn runs_on_the_simulated_device() {
    use vramkit::check::Side;

    let damage = run(vramkit::sim::SimDevice::default()).unwrap();
    let found = Vec::from_iter(damage.iter().map(|found| (found.block.label.as_str(), found.side)));
    assert_eq!(found, [("decoder/logits", Side::Right), ("decoder/mask", Side::Inside)]);
}
