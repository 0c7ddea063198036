//! The functions and objects that CuPy's `.pxd` files declare for other Cython modules.
//!
//! Reaching them through Python costs more than CuPy's whole pool. Each signature and each layout
//! is checked against the loaded CuPy before it is used.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyTuple, PyType};
use vramkit_core::DevicePtr;

use crate::errors::Error;

/// Gets a context, a block and its device, on a thread that has Python's lock.
pub type Free = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int);

type GetDevice = unsafe extern "C" fn(c_int) -> c_int;
type GetStream = unsafe extern "C" fn(c_int) -> isize;

/// `BaseMemory`.
#[repr(C)]
struct BaseFields {
    header: ffi::PyObject,
    ptr: usize,
    size: usize,
    device: c_int,
}

/// `CFunctionAllocatorMemory`, whose death calls `free` unless its address is 0.
#[repr(C)]
struct MemoryFields {
    base: BaseFields,
    context: usize,
    free: usize,
}

/// `MemoryPointer`.
#[repr(C)]
struct PointerFields {
    header: ffi::PyObject,
    methods: *const c_void,
    ptr: usize,
    device: c_int,
    memory: *mut ffi::PyObject,
}

pub struct Interface {
    get_device: GetDevice,
    get_stream: GetStream,
    memory: Class,
    pointer: Class,
    free: Free,
}

impl Interface {
    /// `free` ends the blocks of [`pointer_owning`](Self::pointer_owning).
    pub fn import(py: Python<'_>, free: Free) -> PyResult<Self> {
        Self::read(py, free).map_err(|cause| {
            Error::new_err(format!("this CuPy has another interface for Cython modules: {cause}"))
        })
    }

    fn read(py: Python<'_>, free: Free) -> PyResult<Self> {
        let function = |module, name, signature: &CStr| {
            let capsule = py.import(module)?.getattr("__pyx_capi__")?.get_item(name)?;
            capsule.cast::<PyCapsule>()?.pointer_checked(Some(signature)).map(|it| it.as_ptr())
        };
        let device =
            function("cupy.cuda.device", "get_device_id", c"int (int __pyx_skip_dispatch)")?;
        let stream = function("cupy_backends.cuda.stream", "get_stream_ptr", c"intptr_t (int)")?;
        let this = Self {
            // SAFETY: Cython names each capsule by the signature of its function.
            get_device: unsafe { transmute::<*mut c_void, GetDevice>(device) },
            // SAFETY: as above.
            get_stream: unsafe { transmute::<*mut c_void, GetStream>(stream) },
            memory: Class::import::<MemoryFields>(py, "CFunctionAllocatorMemory")?,
            pointer: Class::import::<PointerFields>(py, "MemoryPointer")?,
            free,
        };
        this.check_fields(py).map(|()| this)
    }

    /// Has CuPy fill one object of each class, and looks for the values.
    fn check_fields(&self, py: Python<'_>) -> PyResult<()> {
        unsafe extern "C" fn ignore(_: *mut c_void, _: *mut c_void, _: c_int) {}

        let (ptr, size, device, context, free) = (11, 12, 13, 14, ignore as Free as usize);
        // For a size of 0 it calls no function to allocate. The names keep a CuPy with another order
        // from taking a number for a function.
        let named = [("size", 0), ("param", context), ("malloc_func", 0), ("free_func", free)];
        let named = named.into_py_dict(py)?;
        named.set_item("device_id", device)?;
        let memory = self.memory.object.bind(py).call((), Some(&named))?;
        memory.setattr("ptr", ptr)?;
        memory.setattr("size", size)?;
        let pointer = self.pointer.object.bind(py).call1((&memory, 0))?;
        // SAFETY: each object has its struct's size, and any bits are valid for the fields.
        let (ours, outer) = unsafe {
            (&*memory.as_ptr().cast::<MemoryFields>(), &*pointer.as_ptr().cast::<PointerFields>())
        };
        let agree = (ours.base.ptr, ours.base.size, ours.base.device) == (ptr, size, device)
            && (ours.context, ours.free) == (context, free)
            && (outer.ptr, outer.device, outer.memory) == (ptr, device, memory.as_ptr());
        agree.then_some(()).ok_or_else(|| Error::new_err("the fields of its memory have moved"))
    }

    /// This thread's device, and the handle of its stream there.
    #[inline]
    pub fn current_stream(&self, py: Python<'_>) -> PyResult<(c_int, isize)> {
        let failure = |result: isize| (result == -1).then(|| PyErr::take(py)).flatten();
        // SAFETY: the thread has Python's lock.
        let device = unsafe { (self.get_device)(0) };
        failure(device as isize).map_or(Ok(()), Err)?;
        // SAFETY: as above.
        let handle = unsafe { (self.get_stream)(device) };
        failure(handle).map_or(Ok((device, handle)), Err)
    }

    /// A `MemoryPointer` whose memory frees the block when it dies. A failure frees it at once.
    ///
    /// # Safety
    ///
    /// The block is null, or the caller gives it up and `free` takes it.
    #[inline]
    pub unsafe fn pointer_owning<'py>(
        &self,
        py: Python<'py>,
        ptr: DevicePtr,
        size: u64,
        device: c_int,
    ) -> PyResult<Bound<'py, PyAny>> {
        let ptr = ptr.0 as usize;
        // SAFETY: `check_fields` has confirmed both layouts, and nothing else has the new objects.
        unsafe {
            let give_up = |_: &_| (self.free)(null_mut(), ptr as *mut c_void, device);
            let memory = self.memory.blank(py).inspect_err(give_up)?;
            let fields = &mut *memory.as_ptr().cast::<MemoryFields>();
            (fields.base.ptr, fields.base.size, fields.base.device) = (ptr, size as usize, device);
            fields.free = self.free as usize;

            let pointer = self.pointer.blank(py)?;
            let fields = &mut *pointer.as_ptr().cast::<PointerFields>();
            (fields.ptr, fields.device) = (ptr, device);
            // A blank pointer has a reference to None.
            ffi::Py_DecRef(std::mem::replace(&mut fields.memory, memory.into_ptr()));
            Ok(pointer)
        }
    }
}

/// A class of `cupy.cuda.memory`.
struct Class {
    object: Py<PyType>,
    new: ffi::newfunc,
    no_arguments: Py<PyTuple>,
}

impl Class {
    /// Fails unless its objects have the size of `Fields`.
    fn import<Fields>(py: Python<'_>, name: &str) -> PyResult<Self> {
        let object = py.import("cupy.cuda.memory")?.getattr(name)?.cast_into::<PyType>()?;
        let size: usize = object.getattr("__basicsize__")?.extract()?;
        // SAFETY: the type is alive, and that slot holds null or a `newfunc`.
        let new = unsafe {
            let slot = ffi::PyType_GetSlot(object.as_type_ptr(), ffi::Py_tp_new);
            transmute::<*mut c_void, Option<ffi::newfunc>>(slot)
        };
        let new = new.filter(|_| size == size_of::<Fields>());
        let new = new.ok_or_else(|| Error::new_err(format!("a {name} has {size} bytes")))?;
        Ok(Self { object: object.unbind(), new, no_arguments: PyTuple::empty(py).unbind() })
    }

    /// An object whose `__init__` has not run.
    #[inline]
    fn blank<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: this is the call that `__new__` makes. It gives a new reference, or null.
        unsafe {
            let (class, arguments) = (self.object.as_ptr().cast(), self.no_arguments.as_ptr());
            Bound::from_owned_ptr_or_err(py, (self.new)(class, arguments, null_mut()))
        }
    }
}
