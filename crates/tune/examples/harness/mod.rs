//! What the cuDNN and cuBLASLt examples share: options, the device, the cache and the report.

use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Parser;
use cudarc::driver::CudaContext;
use vramkit_core::{Buffer, Device, DevicePtr, Stream};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;
use vramkit_scratch::Budget;
use vramkit_timing::{Cache, CacheFile, Candidate, Failure, Outcome, Platform, Tuner};
use vramkit_tune::{DeviceTuner, Problem};

/// Tunes some problems on GPU 0. A second run finds them in the cache, and times nothing.
#[derive(Parser)]
pub struct Options {
    /// The cache file [default: one in the user's cache folder]
    #[arg(long)]
    cache: Option<PathBuf>,
    /// The most workspace that a candidate may need
    #[arg(long, default_value = "1GiB")]
    budget: ByteSize,
    /// Fail if anything has to be timed
    #[arg(long)]
    expect_cached: bool,
}

pub struct Harness {
    pub stream: Stream<Pool<CudaDevice>>,
    tuner: DeviceTuner,
    file: CacheFile,
    options: Options,
    runs: u64,
    /// NVIDIA's libraries work in the context that is current.
    _context: Arc<CudaContext>,
}

impl Harness {
    pub fn open(options: Options, library: &str, version: usize) -> Result<Self> {
        // This comes first, as cudarc would panic where there is no driver.
        let device = CudaDevice::new(0)?;
        let _context = CudaContext::new(0)?;
        let file = match &options.cache {
            Some(path) => CacheFile::at(path),
            None => CacheFile::named(&library.to_lowercase())?,
        };
        let platform = Platform::new(&device.info().name, format!("{library} {version}"));
        println!("{platform}, cached in {}", file.path().display());
        let tuner = DeviceTuner::new(Tuner::new(Cache::open(platform, &file)));
        Ok(Self { stream: Pool::new(device)?.stream()?, tuner, file, options, runs: 0, _context })
    }

    /// Small numbers in any float type. Zeros would draw less power than real data, and run faster.
    pub fn tensor(&self, bytes: usize) -> Result<Buffer<u8, Pool<CudaDevice>>> {
        let mut tensor = self.stream.unspecified(bytes)?;
        tensor.fill_bytes(0x2c)?;
        Ok(tensor)
    }

    pub fn tune(
        &mut self,
        key: &str,
        candidates: &[Candidate],
        mut launch: impl FnMut(usize, *mut c_void) -> Result<(), Failure>,
    ) -> Result<()> {
        let budget = Budget::per_operation(self.options.budget.as_u64());
        let problem = Problem { key, candidates, default: 0 };
        let winner = self.tuner.tune(&self.stream, &budget, problem, |index, workspace| {
            self.runs += 1;
            launch(index, pointer(workspace))
        })?;
        let id = &candidates[winner].id;
        if let Some(&Outcome::Timed { time, workspace }) = self.tuner.cache().lookup(key)?.get(id) {
            println!("{key}: {id} of {}, {time:.1?}, {}", candidates.len(), ByteSize(workspace));
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        println!("{} runs were timed.", self.runs);
        if self.runs > 0 {
            self.tuner.cache().save(&self.file)?;
            ensure!(!self.options.expect_cached, "the cache did not have every result");
        }
        Ok(())
    }
}

/// A device address as NVIDIA's libraries take it.
pub fn pointer(at: DevicePtr) -> *mut c_void {
    std::ptr::without_provenance_mut(at.0 as usize)
}

/// A library's handle or descriptor, with the function that destroys it.
pub struct Owned<T: Copy, E> {
    pub raw: T,
    destroy: unsafe fn(T) -> Result<(), E>,
}

impl<T: Copy, E> Owned<T, E> {
    /// # Safety
    ///
    /// `destroy` is right for what was `made`, and nothing else destroys that.
    pub unsafe fn new(
        made: Result<T, E>,
        destroy: unsafe fn(T) -> Result<(), E>,
    ) -> Result<Self, E> {
        made.map(|raw| Self { raw, destroy })
    }
}

impl<T: Copy, E> Drop for Owned<T, E> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        let _ = unsafe { (self.destroy)(self.raw) };
    }
}
