//! A cache of autotuning results, so that a fleet tunes each problem once.
//!
//! It keeps each candidate's time and workspace, or why it failed, so one tuning run also answers
//! for every smaller workspace budget. It knows no GPU: you say how to time a candidate.
//!
//! ```
//! use std::time::Duration;
//! use vramkit_timing::{Cache, CacheFile, Candidate, Platform, Tuner};
//!
//! # let folder = tempfile::tempdir()?;
//! // `CacheFile::named("conv")?` is in the user's cache folder.
//! let file = CacheFile::at(folder.path().join("conv.timings"));
//! let platform = Platform::new("NVIDIA H100", "cuDNN 9.14");
//! let tuner = Tuner::new(Cache::open(platform.clone(), &file));
//!
//! let candidates = [Candidate::new("direct", 0), Candidate::new("fft", 64 << 20)];
//! let run = |index: usize| Ok(Duration::from_micros([900, 200][index]));
//! assert_eq!(tuner.tune("3x3, f16", 1 << 30, &candidates, run)?, 1);
//! tuner.cache().save(&file)?;
//!
//! // Another process, with less room, times nothing.
//! let cache = Cache::open(platform, &file);
//! assert_eq!(cache.best("3x3, f16", 1 << 20).unwrap().id, "direct");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Type | Job |
//! |---|---|
//! | [`Timings`] | Results as a plain value, for any number of platforms. It merges in any order. |
//! | [`Cache`] | The results of one platform, shared among threads. |
//! | [`Tuner`] | Times what a cache lacks. |
//! | [`CacheFile`] | A file that any number of processes load, merge and save. |
//! | [`Registry`] | Timings by name, and caches of other libraries as opaque bytes. |
//! | [`Votes`] | Settles on a winner over repeated tunings. |
//!
//! # Cost
//!
//! A hit hashes the key and takes a read lock that other threads seldom touch. It allocates
//! nothing. A save reads and writes the whole file, so save after a batch of problems.
//!
//! # The catch
//!
//! The key and the [`Platform`] must name all that changes a result. A merge keeps the lower time
//! and any failure, so a wrong result stays until it is pruned. Warnings go to the `log` crate.
//!
//! Its locks are ordinary ones. The child of a `fork` can go on using a cache, a tuner or a
//! registry, unless another thread was in it at the fork.

mod cache;
mod file;
mod format;
mod opaque;
mod outcome;
mod platform;
mod race;
mod read_mostly;
mod registry;
mod results;
mod store;
mod timings;
mod trial;
mod tuner;
mod votes;

pub use cache::Cache;
pub use file::{CacheFile, FileError, Saved};
pub use format::{FORMAT_VERSION, FormatError, MAX_BYTES};
pub use outcome::{CandidateId, Outcome};
pub use platform::{Miss, Platform};
pub use race::Effort;
pub use registry::Registry;
pub use results::{Choice, Results};
pub use timings::Timings;
pub use tuner::{Candidate, Failure, TuneError, Tuner};
pub use votes::{Standing, Votes};
