//! CuPy's usual request, served without running Python code.

mod interface;

use std::ffi::{c_int, c_void};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramkit_core::DevicePtr;

use self::interface::Interface;
use crate::pool::Stream;
use crate::{ADAPTER, buffers};

/// An allocator for CuPy that serves the open streams in `streams[device][handle]`, and leaves
/// other streams and all failures to `general`.
///
/// Making one raises `Error` if CuPy's interface for Cython modules is not the expected one.
#[pyclass(frozen, module = "vramkit")]
pub struct CupyShortcut {
    cupy: Interface,
    streams: Py<PyDict>,
    general: Py<PyAny>,
}

#[pymethods]
impl CupyShortcut {
    #[new]
    fn new(py: Python<'_>, streams: Py<PyDict>, general: Py<PyAny>) -> PyResult<Self> {
        Ok(Self { cupy: Interface::import(py, free)?, streams, general })
    }

    #[pyo3(signature = (size, /))]
    fn allocate<'py>(&self, py: Python<'py>, size: u64) -> PyResult<Bound<'py, PyAny>> {
        let (device, handle) = self.cupy.current_stream(py)?;
        if let Some(on_device) = self.streams.bind(py).get_item(device)?
            && let Some(stream) = on_device.cast::<PyDict>()?.get_item(handle)?
        {
            let stream = &stream.cast_exact::<Stream>()?.get().0;
            if let Ok(ptr) = py.detach(|| ADAPTER.allocate(stream, size)) {
                // SAFETY: the block is new, and `free` takes the adapter's blocks.
                return unsafe { self.cupy.pointer_owning(py, ptr, size, device) };
            }
        }
        self.general.bind(py).call1((size,))
    }
}

unsafe extern "C" fn free(_context: *mut c_void, ptr: *mut c_void, _device: c_int) {
    // SAFETY: CuPy calls this once for each block, when no array has it any more.
    unsafe { buffers::free(DevicePtr(ptr.addr() as u64)) }
}
