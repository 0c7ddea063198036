//! The time of a slab's field, through the container of a step and ids.

use std::time::Instant;

use anyhow::{Result, ensure};
use vramkit::{
    Alignment, Allocator, Block, Buffer, Device, DevicePtr, Pool, RawStream, Request, Stream,
};
use vramkit_benches::{CommonOptions, best_of, on_device, print_table};
use vramkit_scoped::{Layout, Slab, Steps};

const FIELDS_A_ROUND: usize = 1 << 16;
const FIELD_LEN: usize = 512;
const SLAB_ID: u64 = 1;

fn main() -> Result<()> {
    let CommonOptions::<25> { device, rounds } = CommonOptions::parse(
        "Times steps that get a container, add a slab, claim and release each field, and end",
    );
    on_device!(device, |device| run(Pool::new(device)?, rounds))
}

fn run<D: Device>(pool: Pool<D>, rounds: u32) -> Result<()> {
    let pooled = pool.stream()?;
    let mut rows = Vec::new();
    for fields in [8, 256] {
        let layout = Layout::new(vec![FIELD_LEN; fields])?;
        let existing = Stream::new(Existing(pooled.request(Request::new(layout.bytes()))?))?;
        let best = best_of(rounds, || Ok([time(&existing, &layout)?, time(&pooled, &layout)?]))?;
        rows.push(vec![fields.to_string(), format!("{:.1}", best[0]), format!("{:.1}", best[1])]);
    }
    print_table("Nanoseconds a field.", ["fields", "buffer exists", "buffer from the pool"], rows);
    Ok(())
}

fn time<A: Allocator>(stream: &Stream<A>, layout: &Layout<f32>) -> Result<f64> {
    let offsets = Vec::from_iter(layout.fields().map(|field| field.start));
    let (steps, mut claims) = (Steps::new(), Vec::with_capacity(offsets.len()));
    let start = Instant::now();
    for number in 0..(FIELDS_A_ROUND / offsets.len()) as u64 {
        let step = steps.step(number);
        step.add(SLAB_ID, Slab::new(stream, layout)?)?;
        for (id, offset) in (SLAB_ID + 1..).zip(&offsets) {
            claims.push(step.claim::<f32>(id, FIELD_LEN)?);
            let (first, last) = (claims[0].ptr(), claims[claims.len() - 1].ptr());
            ensure!(last == DevicePtr(first.0 + offset), "field {id} is misplaced");
        }
        claims.clear();
        drop(step);
        steps.end(number);
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / FIELDS_A_ROUND as f64)
}

/// Answers with one buffer that exists already, so that only the slab's own work is timed.
struct Existing<D: Device>(Buffer<u8, Pool<D>>);

// SAFETY: `time` asks for the buffer's size, holds one block at a time, and queues no work.
unsafe impl<D: Device> Allocator for Existing<D> {
    type Device = D;
    type Lane = ();

    fn device(&self) -> &D {
        self.0.stream().allocator().device()
    }

    fn alignment(&self) -> Alignment {
        self.0.stream().allocator().alignment()
    }

    unsafe fn open(&self, _: RawStream) -> vramkit::Result<()> {
        Ok(())
    }

    fn allocate(&self, (): &(), _: Request) -> vramkit::Result<Block> {
        Ok(Block { ptr: self.0.ptr(), bytes: self.0.bytes(), token: 0 })
    }

    unsafe fn record_use(&self, (): &(), _: Block) -> vramkit::Result<()> {
        Ok(())
    }

    unsafe fn free(&self, (): &(), _: Block) -> vramkit::Result<()> {
        Ok(())
    }
}
