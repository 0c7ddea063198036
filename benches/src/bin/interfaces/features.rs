//! The C calls of the timing cache, tags, growable buffers and tracking, beside the Rust ones.

use std::ffi::{CStr, CString, c_char, c_void};
use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use libloading::Library;
use vramkit::cuda::CudaDevice;
use vramkit::track::Tracker;
use vramkit::{Allocator, Contents, Device, Label, Pool, Request, Stream};
use vramkit_benches::{lookup_keys, print_table};
use vramkit_timing::{Cache, Candidate, Platform, Tuner};

const MIB: u64 = 1 << 20;
const BUDGET: u64 = 64 * MIB;
/// `VRAMKIT_POOL_TRACKED` and `VRAMKIT_SLEEP_DISCARD` of `vramkit.h`.
const TRACKED: u64 = 8;
const DISCARD: i32 = 1;

type Handle = *mut c_void;

/// A closure that calls the C function of this name, and fails unless that gives `VRAMKIT_OK`.
macro_rules! c_function {
    ($library:expr, $name:ident($($argument:ident: $kind:ty),*)) => {{
        // SAFETY: each use gives the signature that the header has.
        let symbol = unsafe { $library.get(stringify!($name)) };
        let function: unsafe extern "C" fn($($kind),*) -> i32 = *symbol?;
        move |$($argument: $kind),*| {
            // SAFETY: each use passes live handles, strings and writable outputs.
            let status = unsafe { function($($argument),*) };
            ensure!(status == 0, "{} gave the status {status}", stringify!($name));
            Ok(())
        }
    }};
}

struct Bench<'a> {
    library: &'a Library,
    device: &'a CudaDevice,
    rounds: u32,
    rows: Vec<Vec<String>>,
}

/// Prints the time of each call. What the C library makes here stays until the process ends.
pub fn compare_features(device: &CudaDevice, rounds: u32) -> Result<()> {
    let library = crate::c_abi::open_library()?;
    let mut bench = Bench { library: &library, device, rounds, rows: Vec::new() };
    bench.timing_cache()?;
    bench.tags()?;
    bench.growables()?;
    bench.tracking()?;
    print_table(
        "Nanoseconds for other calls.",
        ["call", "Rust", "C ABI", "C over Rust"],
        bench.rows,
    );
    Ok(())
}

impl Bench<'_> {
    /// Adds a row for the best of several batches, in which each closure gets `0..count`.
    fn time(
        &mut self,
        name: &str,
        count: u64,
        mut rust: impl FnMut(u64) -> Result<()>,
        mut c: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        fn batch(count: u64, call: impl FnMut(u64) -> Result<()>) -> Result<f64> {
            let began = Instant::now();
            (0..count).try_for_each(call)?;
            Ok(began.elapsed().as_nanos() as f64 / count as f64)
        }
        let (mut in_rust, mut in_c) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..10 * self.rounds {
            in_rust = in_rust.min(batch(count, &mut rust)?);
            in_c = in_c.min(batch(count, &mut c)?);
        }
        let (times, ratio) = ([in_rust, in_c].map(|it| format!("{it:.0}")), in_c / in_rust);
        self.rows.push([&[name.into()], &times[..], &[format!("{ratio:.2}x")]].concat());
        Ok(())
    }

    /// Like [`time`](Self::time), for allocating a block and freeing it.
    fn time_blocks(&mut self, name: &str, rust: &Stream<impl Allocator>, c: Handle) -> Result<()> {
        let alloc = c_function!(self.library, vramkit_alloc(on: Handle, n: u64, out: *mut Handle));
        let free = c_function!(self.library, vramkit_free(on: Handle, block: Handle));
        let (allocator, lane, mut block) = (rust.allocator(), rust.lane(), null_mut());
        let in_rust = |index| {
            let block = allocator.allocate(lane, Request::new(1 + 97 * index))?;
            // SAFETY: the block is new, and no work uses it.
            Ok(unsafe { allocator.free(lane, block) }?)
        };
        let in_c = |index| alloc(c, 1 + 97 * index, &mut block).and_then(|()| free(c, block));
        self.time(name, 4096, in_rust, in_c)
    }

    fn c_pool(&self, flags: u64) -> Result<Handle> {
        let create = c_function!(
            self.library,
            vramkit_pool_create_with(device: i32, options: *const [u64; 6], out: *mut Handle)
        );
        let (ordinal, mut pool) = (self.device.info().ordinal.try_into()?, null_mut());
        create(ordinal, &[6 * 8, flags, 0, 0, 0, 0], &mut pool).map(|()| pool)
    }

    /// The legacy stream of a pool or a tag.
    fn c_stream(&self, pool: Handle) -> Result<Handle> {
        let open = c_function!(
            self.library,
            vramkit_stream_open(pool: Handle, raw: Handle, out: *mut Handle)
        );
        let mut stream = null_mut();
        open(pool, null_mut(), &mut stream).map(|()| stream)
    }

    fn timing_cache(&mut self) -> Result<()> {
        type Text = *const c_char;
        type Run = extern "C" fn(Handle, u64, &mut u64) -> i32;
        #[repr(C)]
        struct CCandidate(Text, u64);
        extern "C" fn run(_: Handle, index: u64, nanoseconds: &mut u64) -> i32 {
            *nanoseconds = 1 << 20 >> index;
            0
        }
        let open = c_function!(
            self.library,
            vramkit_timing_cache_open(device: Text, library: Text, file: Text, out: *mut Handle)
        );
        let tune = c_function!(
            self.library,
            vramkit_timing_cache_tune(
                cache: Handle, key: Text, budget: u64, first: *const CCandidate, count: u64,
                run: Run, context: Handle, out: *mut u64
            )
        );
        let to_c = |texts: &[String]| -> Result<Vec<CString>> {
            texts.iter().map(|text| Ok(CString::new(&**text)?)).collect()
        };
        let (keys, names) =
            (lookup_keys(), Vec::from_iter((0..8).map(|i| format!("algorithm {i}"))));
        let (c_keys, c_names) = (to_c(&keys)?, to_c(&names)?);
        let workspaces = || (0..).map(|index| index * BUDGET / 4);
        let candidates =
            Vec::from_iter(names.into_iter().zip(workspaces()).map(|(a, b)| Candidate::new(a, b)));
        let c_candidates = Vec::from_iter(
            c_names.iter().zip(workspaces()).map(|(a, b)| CCandidate(a.as_ptr(), b)),
        );

        let tuner = Tuner::new(Cache::new(Platform::new("GPU", "library")));
        let (mut cache, mut best) = (null_mut(), 0);
        open(c"GPU".as_ptr(), c"library".as_ptr(), null(), &mut cache)?;
        let in_rust = |index| {
            let run = |index: usize| Ok(Duration::from_nanos(1 << 20 >> index));
            black_box(tuner.tune(&keys[index as usize % keys.len()], BUDGET, &candidates, run)?);
            Ok(())
        };
        let in_c = |index| {
            let key = c_keys[index as usize % c_keys.len()].as_ptr();
            tune(cache, key, BUDGET, c_candidates.as_ptr(), 8, run, null_mut(), &mut best)
        };
        self.time("A tuning that hits, 8 candidates", 4096, in_rust, in_c)
    }

    fn tags(&mut self) -> Result<()> {
        let create = c_function!(self.library, vramkit_tag_create(pool: Handle, out: *mut Handle));
        let sleep = c_function!(self.library, vramkit_tag_sleep(tag: Handle, contents: i32));
        let wake = c_function!(self.library, vramkit_tag_wake(tag: Handle));
        let alloc = c_function!(self.library, vramkit_alloc(on: Handle, n: u64, out: *mut Handle));
        let (tag, mut c_tag) = (Pool::new(self.device.clone())?.tag()?, null_mut());
        create(self.c_pool(0)?, &mut c_tag)?;
        let (stream, c_stream) = (Stream::legacy(tag.pool().clone())?, self.c_stream(c_tag)?);
        self.time_blocks("A block in a tag, and its free", &stream, c_stream)?;

        let _weights = stream.unspecified::<u8>(256 << 20)?;
        alloc(c_stream, 256 * MIB, &mut null_mut())?;
        // SAFETY: no work uses the tag's blocks.
        let in_rust = |_| Ok(unsafe { tag.sleep(Contents::Discard) }.and_then(|()| tag.wake())?);
        let in_c = |_| sleep(c_tag, DISCARD).and_then(|()| wake(c_tag));
        self.time("Sleep and wake, 256 MiB discarded", 4, in_rust, in_c)
    }

    fn growables(&mut self) -> Result<()> {
        let create = c_function!(
            self.library,
            vramkit_growable_create(pool: Handle, most: u64, start: *mut Handle, out: *mut Handle)
        );
        let resize =
            c_function!(self.library, vramkit_growable_resize(on: Handle, it: Handle, bytes: u64));
        let (pool, c_pool) = (Pool::new(self.device.clone())?, self.c_pool(0)?);
        let (mut buffer, mut c_buffer) = (pool.growable(1024 * MIB)?, null_mut());
        create(c_pool, 1024 * MIB, &mut null_mut(), &mut c_buffer)?;
        let (stream, c_stream) = (Stream::legacy(pool)?, self.c_stream(c_pool)?);
        for (name, step, count) in
            [("Growing by 256 bytes", 256, 4096), ("Growing by 4 MiB", 4 * MIB, 64)]
        {
            let in_rust = |index| Ok(buffer.resize(&stream, (index + 1) * step)?);
            self.time(name, count, in_rust, |index| {
                resize(c_stream, c_buffer, (index + 1) * step)
            })?;
        }
        Ok(())
    }

    fn tracking(&mut self) -> Result<()> {
        const LABEL: &CStr = c"model/layer 3";
        let set_label = c_function!(self.library, vramkit_label_set(path: *const c_char));
        let statistics = c_function!(
            self.library,
            vramkit_pool_statistics(pool: Handle, label: Handle, out: *mut [u64; 5])
        );
        let (tracker, c_pool) =
            (Tracker::new(Pool::new(self.device.clone())?), self.c_pool(TRACKED)?);
        let (stream, c_stream) = (Stream::legacy(tracker.clone())?, self.c_stream(c_pool)?);
        self.time_blocks("A tracked block, and its free", &stream, c_stream)?;
        let label = LABEL.to_str()?;
        set_label(LABEL.as_ptr())?;
        Label::scope(label, || self.time_blocks("The same under a label", &stream, c_stream))?;
        let in_rust = |_| Label::scope(black_box(label), || Ok(()));
        self.time("Setting a label", 4096, in_rust, |_| set_label(LABEL.as_ptr()))?;
        let in_rust = |_| {
            black_box(tracker.totals());
            Ok(())
        };
        let in_c = |_| statistics(c_pool, null_mut(), &mut [5 * 8, 0, 0, 0, 0]);
        self.time("Reading the statistics", 4096, in_rust, in_c)
    }
}
