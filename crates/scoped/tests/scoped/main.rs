//! Layouts, claims, spans and steps, on a simulated device whose work lags.

mod claims;
mod layouts;
mod lifetimes;
mod planned;
mod spans;
mod streams;

use vramkit_core::{Direct, Pod, Stream};
use vramkit_scoped::{Field, Layout, Slab};
use vramkit_sim::{Lag, SimDevice};

type Plain = Direct<SimDevice>;

/// Asserts that a call fails with this variant of `SlabError`.
macro_rules! assert_fails {
    ($result:expr, $($error:tt)+) => {
        match $result.map_err(vramkit_scoped::SlabError::from) {
            Err(vramkit_scoped::SlabError::$($error)+) => {}
            other => panic!("expected {}, got {other:?}", stringify!($($error)+)),
        }
    };
}
use assert_fails;

fn lagging() -> SimDevice {
    SimDevice::builder().lag(Lag::UntilWaitedFor).build()
}

/// Each slab on this stream is one allocation of the device's.
fn plain_stream() -> Stream<Plain> {
    Stream::new(Direct::new(lagging())).unwrap()
}

/// The buffers that have not gone back. One that went back twice is a fault.
#[track_caller]
fn buffers(stream: &Stream<Plain>) -> u64 {
    let gpu = vramkit_core::Allocator::device(stream.allocator());
    gpu.assert_no_faults();
    gpu.counters().objects.plain_allocations
}

fn slab<T: Pod>(stream: &Stream<Plain>, lens: &[usize]) -> Slab<T, Plain> {
    Slab::new(stream, &Layout::new(lens.iter().copied()).unwrap()).unwrap()
}

fn all_fields<T: Pod>(stream: &Stream<Plain>, lens: &[usize]) -> Vec<Field<T, Plain>> {
    let slab = slab(stream, lens);
    lens.iter().enumerate().map(|(field, &len)| slab.claim(field, len).unwrap()).collect()
}
