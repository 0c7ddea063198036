//! Autotuning on a device: which algorithm is fastest within a workspace budget.
//!
//! You say how to launch a candidate. A [`DeviceTuner`] gives it a workspace between guard bands,
//! times it by events, and keeps the results in a [`Cache`](vramkit_timing::Cache).
//!
//! ```
//! use std::time::Duration;
//! use vramkit_core::{Device, Direct, Stream};
//! use vramkit_scratch::Budget;
//! use vramkit_timing::{Cache, Candidate, Platform, Tuner};
//! use vramkit_tune::{DeviceTuner, Problem};
//!
//! let device = vramkit_sim::SimDevice::default();
//! let stream = Stream::new(Direct::new(device.clone()))?;
//! let cache = Cache::new(Platform::new(&device.info().name, "my kernels 1.0"));
//! let tuner = DeviceTuner::new(Tuner::new(cache));
//!
//! let candidates = [Candidate::new("direct", 0), Candidate::new("fft", 1 << 20)];
//! let problem = Problem { key: "3x3, f16", candidates: &candidates, default: 0 };
//! let launch = |index: usize, _workspace| {
//!     device.launch_for(stream.raw(), Duration::from_micros([900, 200][index]));
//!     Ok(())
//! };
//! assert_eq!(tuner.tune(&stream, &Budget::per_operation(1 << 30), problem, launch)?, 1);
//! # Ok::<(), vramkit_tune::Error>(())
//! ```
//!
//! The examples `cudnn` and `cublaslt` tune those libraries through cudarc.
//!
//! # Cost
//!
//! A hit makes no driver call and allocates nothing. On a miss each candidate runs at least twice,
//! and the host waits for every run.
//!
//! # The catch
//!
//! Candidates really run, so give them outputs that may be overwritten. Timed runs take turns on a
//! device, but its other work slows them. Guard bands flank only the workspace.

mod bench;
mod tuner;

pub use tuner::{DeviceTuner, Error, Problem};
