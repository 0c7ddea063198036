//! Device memory that Python objects own. Each has `__cuda_array_interface__`, as bytes.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramkit_adapter::{AdapterStream, GrowableBlock};
use vramkit_core::{Allocator, DevicePtr, Result};
use vramkit_cuda::CudaDevice;

use crate::ADAPTER;
use crate::detached::Detached;
use crate::errors::raise;
use crate::pool::Stream;

fn array_interface(py: Python<'_>, ptr: DevicePtr, bytes: u64) -> PyResult<Bound<'_, PyDict>> {
    let interface = PyDict::new(py);
    interface.set_item("version", 3)?;
    interface.set_item("shape", (bytes,))?;
    interface.set_item("typestr", "|u1")?;
    interface.set_item("data", (if bytes == 0 { 0 } else { ptr.0 }, false))?;
    Ok(interface)
}

/// A block of a pool. It is freed in stream order when the last reference to it goes.
#[pyclass(frozen, module = "vramkit")]
pub struct Buffer {
    ptr: DevicePtr,
    /// Its size as asked for.
    #[pyo3(get)]
    nbytes: u64,
}

impl Buffer {
    pub fn allocate(stream: &AdapterStream<CudaDevice>, nbytes: u64) -> Result<Self> {
        ADAPTER.allocate(stream, nbytes).map(|ptr| Self { ptr, nbytes })
    }
}

#[pymethods]
impl Buffer {
    /// Its first byte, or 0 if it is empty.
    #[getter]
    fn ptr(&self) -> u64 {
        self.ptr.0
    }

    /// Declares that another stream uses it too, so that it is not reused before that work ends.
    fn record_use(&self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        if self.nbytes == 0 {
            Ok(())
        } else {
            py.detach(|| ADAPTER.record_use(self.ptr, &stream.0)).map_err(raise)
        }
    }

    /// A ticket for `Pool.open_ticket` in another process, valid while this buffer lives.
    fn export(&self, py: Python<'_>) -> PyResult<String> {
        if self.nbytes == 0 {
            return Err(raise(vramkit_core::Error::invalid("an empty buffer cannot be exported")));
        }
        py.detach(|| ADAPTER.export(self.ptr)).map_err(raise)
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        array_interface(py, self.ptr, self.nbytes)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the block is this value's, and whoever queues work on it keeps this value or has
        // declared the use.
        unsafe { free(self.ptr) }
    }
}

/// Frees a block without Python's lock. It does nothing for null, or in the child of a fork.
///
/// # Safety
///
/// The block is the caller's, and no undeclared work uses it.
#[inline]
pub unsafe fn free(ptr: DevicePtr) {
    // SAFETY: the caller's promise.
    Python::try_attach(|py| py.detach(|| _ = unsafe { ADAPTER.free(ptr) }));
}

/// Memory that grows and shrinks in place. Get one from `Pool.growable`.
#[pyclass(module = "vramkit")]
pub struct Growable(pub Detached<GrowableBlock<CudaDevice>>);

#[pymethods]
impl Growable {
    /// Its first byte, which never moves.
    #[getter]
    fn ptr(&self) -> u64 {
        self.0.memory().ptr().0
    }

    /// Its present size.
    #[getter]
    fn nbytes(&self) -> u64 {
        self.0.memory().bytes()
    }

    /// The most that it can grow to.
    #[getter]
    fn max_bytes(&self) -> u64 {
        self.0.memory().max_bytes()
    }

    /// Gives it a new size for the work queued on `stream` from now on. Nothing is copied.
    ///
    /// An array that was made of it keeps its own size, and must not be used beyond the new one.
    fn resize(&mut self, py: Python<'_>, stream: &Stream, nbytes: u64) -> PyResult<()> {
        py.detach(|| self.0.resize(&stream.0, nbytes)).map_err(raise)
    }

    /// Declares that another stream uses it too, so that no page goes before that work ends.
    fn record_use(&mut self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        py.detach(|| self.0.record_use(&stream.0)).map_err(raise)
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        array_interface(py, self.0.memory().ptr(), self.nbytes())
    }
}

pub fn open_import(device: u32, ticket: &[u8]) -> Result<vramkit_share::Import<CudaDevice>> {
    vramkit_share::Import::open(ADAPTER.gpu(device)?.pool()?.device().clone(), ticket)
}

/// Another process's buffer, mapped here. Get one from `Pool.open_ticket`.
#[pyclass(frozen, module = "vramkit")]
pub struct Import(Detached<vramkit_share::Import<CudaDevice>>);

impl Import {
    pub fn open(device: u32, ticket: &str) -> Result<Self> {
        open_import(device, ticket.as_bytes()).map(|import| Self(import.into()))
    }
}

#[pymethods]
impl Import {
    /// Its first byte.
    #[getter]
    fn ptr(&self) -> u64 {
        self.0.ptr().0
    }

    /// The buffer's size, rounded up to a multiple of 512.
    #[getter]
    fn nbytes(&self) -> u64 {
        self.0.bytes()
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        array_interface(py, self.0.ptr(), self.0.bytes())
    }
}
