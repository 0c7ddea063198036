//! The native part of the Python package `vramkit`. `python/vramkit/_native.pyi` gives its types.
#![cfg(target_os = "linux")]

mod bridge;
mod buffers;
mod candidates;
mod cupy;
mod detached;
mod errors;
mod pool;
mod recording;
mod tags;
mod timings;

use std::ffi::OsString;
use std::sync::LazyLock;

use pyo3::prelude::*;
use vramkit_adapter::Adapter;
use vramkit_cuda::CudaDevice;

/// The pools that Python, PyTorch and CuPy share. They are never dropped, as tensors die late.
static ADAPTER: LazyLock<Adapter<CudaDevice>> = LazyLock::new(|| Adapter::new(CudaDevice::new));

/// Runs the `vramkit` program, and gives its exit code.
#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>, python: OsString) -> u8 {
    py.detach(|| vramkit_cli::main(words, Some(&python)))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::buffers::{Buffer, Growable, Import};
    #[pymodule_export]
    use super::cupy::CupyShortcut;
    #[pymodule_export]
    use super::errors::{Error, OutOfMemoryError};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::pool::{Pool, Statistics, Stream, Usage, parse_size, set_every_limit};
    #[pymodule_export]
    use super::recording::Recording;
    #[pymodule_export]
    use super::tags::Tag;
    #[pymodule_export]
    use super::timings::{Choice, TimingCache, Unsupported};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
