//! Sleep and wake beside plain pinned copies, and growth in place beside allocating anew.

use std::time::Instant;

use anyhow::{Result, ensure};
use vramkit::{Allocator, Contents, PinHost, Pool, Stream};
use vramkit_benches::{CommonOptions, DeviceChoice, best_of, on_device, print_table};

const MIB: u64 = 1 << 20;
const STEP: u64 = 64 * MIB;
const GROWN: u64 = 8192 * MIB;
/// The tensors of one layer of a language model with seven billion weights of 16 bits.
const LAYER: [u64; 6] = [96 * MIB, 32 * MIB, 8192, 172 * MIB, 86 * MIB, 8192];

const LEAST_SHARE_OF_COPY_SPEED: f64 = 0.9;
const LEAST_GAIN_OF_GROWTH: f64 = 5.0;

fn main() -> Result<()> {
    let CommonOptions::<3> { device, rounds } = CommonOptions::parse(
        "Times a tag's sleep and wake, and a buffer's growth. On a GPU a missed goal is an error",
    );
    let is_simulated = device.choice == DeviceChoice::Sim;
    let layers = if is_simulated { 1 } else { 10 };
    let (share, gain) = on_device!(device, |device| {
        (compare_sleep(&device, layers, rounds)?, compare_growth(&device, rounds)?)
    });
    if is_simulated {
        println!("A simulated device has no bus and copies by reference, so no goal applies.");
        return Ok(());
    }
    let goal = LEAST_SHARE_OF_COPY_SPEED;
    ensure!(share >= goal, "sleep or wake reached {share:.2} of a copy's speed, not {goal}");
    let goal = LEAST_GAIN_OF_GROWTH;
    ensure!(gain >= goal, "growth in place was {gain:.1} times as fast, not {goal}");
    Ok(())
}

fn seconds(work: impl FnOnce() -> vramkit::Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Gives the lower share of the copy speed.
fn compare_sleep<D: PinHost + Clone>(device: &D, layers: usize, rounds: u32) -> Result<f64> {
    let tag = Pool::new(device.clone())?.tag()?;
    let stream = tag.pool().stream()?;
    let sizes = LAYER.repeat(layers);
    let mut weights = Vec::new();
    for (value, &bytes) in (1..).zip(&sizes) {
        weights.push(stream.unspecified::<u8>(bytes as usize)?);
        weights[value as usize - 1].fill_bytes(value)?;
    }
    // SAFETY: the weights are used only after the last wake.
    let sleep = || unsafe { tag.sleep(Contents::Save) };
    let first_sleep = seconds(sleep)?;
    tag.wake()?;

    let bytes = sizes.iter().sum::<u64>();
    let plain = Pool::builder(device.clone()).plain_allocations().build()?.stream()?;
    let pinned = plain.pinned(Pool::new(vramkit::Pinned::new(device.clone()))?)?;
    let on_device = plain.zeroed::<u8>(bytes as usize)?;
    let on_host = pinned.unspecified::<u8>(bytes as usize)?;
    let (raw, there, here) = (plain.raw(), on_device.ptr(), on_host.ptr().on_host());
    plain.synchronize()?;
    // SAFETY: both buffers have `bytes`, and each copy is waited for.
    let download = || unsafe { device.download(raw, there, here, bytes) };
    // SAFETY: as above.
    let upload = || unsafe { device.upload(raw, here, there, bytes) };
    let [down, saving, up, restoring] = best_of(rounds, || {
        Ok([
            seconds(|| download().map_err(Into::into).and_then(|()| plain.synchronize()))?,
            seconds(sleep)?,
            seconds(|| upload().map_err(Into::into).and_then(|()| plain.synchronize()))?,
            seconds(|| tag.wake())?,
        ])
    })?;
    for (value, tensor) in (1..).zip(&weights) {
        ensure!(tensor.to_vec()? == vec![value; tensor.len()], "a tensor changed in its sleep");
    }

    let row = |name: &str, own: f64, copy: f64| {
        let speed = |seconds| format!("{:.1}", bytes as f64 / seconds / 1e9);
        vec![name.into(), speed(own), speed(copy), format!("{:.0}%", 100.0 * copy / own)]
    };
    let rows = [
        row("sleep", saving, down),
        row("wake", restoring, up),
        row("first sleep, which pins", first_sleep, down),
    ];
    let title = format!("GB/s for {} MiB of weights.", bytes / MIB);
    print_table(&title, ["", "tag", "one pinned copy", "share"], rows);
    Ok((down / saving).min(up / restoring))
}

/// Gives how many times as fast growth in place is.
fn compare_growth<D: PinHost + Clone>(device: &D, rounds: u32) -> Result<f64> {
    let mut peaks = [0; 2];
    let [in_place, anew] = best_of(rounds, || {
        let mut time = |case: usize, grow: fn(&Stream<Pool<D>>) -> Result<f64>| {
            let stream = Pool::new(device.clone())?.stream()?;
            grow(&stream).inspect(|_| peaks[case] = stream.allocator().held().peak)
        };
        Ok([time(0, grow_in_place)?, time(1, grow_by_copying)?])
    })?;
    let row = |name: &str, seconds: f64, peak: u64| {
        let time = format!("{:.1} ({:.1}x)", seconds * 1e3, seconds / in_place);
        vec![name.into(), time, (peak / MIB).to_string()]
    };
    let rows = [row("in place", in_place, peaks[0]), row("anew, with a copy", anew, peaks[1])];
    print_table("Growth to 8 GiB in steps of 64 MiB.", ["", "ms", "peak MiB"], rows);
    Ok(anew / in_place)
}

fn steps() -> impl Iterator<Item = u64> {
    (1..=GROWN / STEP).map(|step| step * STEP)
}

fn grow_in_place<D: PinHost>(stream: &Stream<Pool<D>>) -> Result<f64> {
    let mut buffer = stream.allocator().growable(GROWN)?;
    seconds(|| steps().try_for_each(|bytes| buffer.resize(stream, bytes)).and(stream.synchronize()))
}

fn grow_by_copying<D: PinHost>(stream: &Stream<Pool<D>>) -> Result<f64> {
    let mut buffer = stream.unspecified::<u8>(0)?;
    seconds(|| {
        for bytes in steps() {
            let longer = stream.unspecified::<u8>(bytes as usize)?;
            if !buffer.is_empty() {
                let device = stream.allocator().device();
                // SAFETY: both buffers are this stream's, and the second is the longer.
                unsafe { device.copy(stream.raw(), buffer.ptr(), longer.ptr(), buffer.bytes()) }?;
            }
            buffer = longer;
        }
        stream.synchronize()
    })
}
