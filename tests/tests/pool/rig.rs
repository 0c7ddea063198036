//! Blocks with patterns in them, and the checks that end every case.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vramkit_core::{DevicePtr, Error, OutOfMemory, RawStream};
use vramkit_cuda::CudaDevice;
use vramkit_tests::cuda::Context;
use vramkit_tests::{Kernels, TestDriver, on_driver};

pub type Pool = vramkit_pool::Pool<CudaDevice>;
pub type Stream = vramkit_core::Stream<Pool>;
pub type Buffer = vramkit_core::Buffer<u8, Pool>;

pub const MIB: u64 = 1 << 20;

pub struct Rig<'a> {
    pub device: CudaDevice,
    pub kernels: Kernels,
    pub driver: Option<&'a TestDriver>,
    next_value: AtomicU8,
}

/// A range, and the value that was written to each of its bytes.
#[derive(Clone, Copy)]
pub struct Pattern {
    pub at: DevicePtr,
    pub bytes: u64,
    pub value: u8,
}

/// A buffer on whose stream a write of the pattern has been queued.
pub struct Filled {
    pub buffer: Buffer,
    pub pattern: Pattern,
}

/// Runs a case, after which no check may have failed and the driver must have everything back.
pub fn with_rig(case: impl FnOnce(&Rig)) {
    on_driver(|driver| {
        let rig = Rig::new(driver);
        case(&rig);
        rig.verify();
        if let Some(driver) = driver {
            eventually("nothing is left in the driver", || {
                (driver.objects(), driver.held_bytes()) == (0, 0)
            });
        }
    });
}

impl<'a> Rig<'a> {
    /// Makes the device's context current on this thread. Threads that a case starts have none.
    pub fn new(driver: Option<&'a TestDriver>) -> Self {
        Context::primary().make_current();
        let device = CudaDevice::new(0).unwrap();
        Self { device, kernels: Kernels::load(0), driver, next_value: AtomicU8::new(1) }
    }

    pub fn pool(&self, limit: u64) -> Pool {
        Pool::builder(self.device.clone()).limit(limit).build().unwrap()
    }

    /// Queues a write of a value that none of the last 255 writes has used.
    pub fn write(&self, stream: &Stream, at: DevicePtr, bytes: u64) -> Pattern {
        let value = self.next_value.fetch_add(1, Relaxed);
        self.kernels.write(stream.raw(), at, bytes, value);
        Pattern { at, bytes, value }
    }

    pub fn check_on(&self, stream: &Stream, pattern: Pattern) {
        self.kernels.check(stream.raw(), pattern.at, pattern.bytes, pattern.value);
    }

    #[track_caller]
    pub fn filled(&self, stream: &Stream, bytes: u64) -> Filled {
        let buffer = stream.unspecified(bytes as usize).unwrap();
        Filled { pattern: self.write(stream, buffer.ptr(), bytes), buffer }
    }

    pub fn several_filled(&self, stream: &Stream, count: usize, bytes: u64) -> Vec<Filled> {
        (0..count).map(|_| self.filled(stream, bytes)).collect()
    }

    pub fn check<'b>(&self, blocks: impl IntoIterator<Item = &'b Filled>) {
        blocks.into_iter().for_each(|block| self.check_on(block.buffer.stream(), block.pattern));
    }

    pub fn delay(&self, stream: &Stream) {
        self.kernels.delay(stream.raw());
    }

    /// Frees a block while its check waits behind a delay. Gives its address.
    pub fn free_under_slow_check(&self, block: Filled) -> DevicePtr {
        self.delay(block.buffer.stream());
        self.check([&block]);
        block.pattern.at
    }

    /// Waits for the device, and asserts that every check so far has found its pattern.
    #[track_caller]
    pub fn verify(&self) {
        assert_eq!(self.kernels.wrong_words(), 0, "a block lost its contents");
    }

    /// Asserts that a pool with no live block and no graph can give everything back.
    #[track_caller]
    pub fn assert_drains(&self, pool: &Pool) {
        self.verify();
        eventually("a trim empties the pool", || {
            pool.trim().unwrap();
            pool.usage().held == 0
        });
    }
}

pub fn streams<const N: usize>(pool: &Pool) -> [Stream; N] {
    std::array::from_fn(|_| pool.stream().unwrap())
}

pub fn per_thread_stream(pool: &Pool) -> Stream {
    // SAFETY: the handle names a live stream on every thread.
    unsafe { Stream::from_raw(pool.clone(), RawStream::PER_THREAD) }.unwrap()
}

/// Keeps the first of every `step` blocks, and frees the rest.
pub fn keep_every(step: usize, blocks: Vec<Filled>) -> Vec<Filled> {
    blocks.into_iter().step_by(step).collect()
}

#[track_caller]
pub fn out_of_memory(stream: &Stream, bytes: u64) -> OutOfMemory {
    match stream.unspecified::<u8>(bytes as usize) {
        Err(Error::OutOfMemory(report)) => *report,
        other => panic!("expected to run out of memory, but got {other:?}"),
    }
}

/// Runs `action` on a new thread, which has exited by the time that this returns.
pub fn on_another_thread<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(action).join().unwrap())
}

/// Waits for what another thread brings about, such as the driver's notice of a graph's death.
#[track_caller]
pub fn eventually(claim: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..10_000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    panic!("it never became true that {claim}");
}

/// Without this, no other case would prove anything.
#[test]
fn a_block_that_is_overwritten_too_early_is_noticed() {
    on_driver(|driver| {
        let rig = Rig::new(driver);
        let [reader, writer] = streams(&rig.pool(16 * MIB));
        let block = rig.filled(&reader, 4 * MIB);
        rig.check([&block]);
        rig.verify();

        rig.write(&writer, DevicePtr(block.pattern.at.0 + 4 * MIB - 8), 8);
        reader.wait_for(&writer).unwrap();
        rig.check([&block]);
        assert_eq!(rig.kernels.wrong_words(), 2);

        // Only on the test driver is it certain who wins a race.
        let Some(driver) = driver else { return };
        rig.check([&block]);
        rig.write(&writer, block.pattern.at, 4 * MIB);
        assert_eq!(driver.take_faults(), 1);
    });
}
