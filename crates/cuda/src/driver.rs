//! The driver's entry points.
//!
//! cudarc's own functions panic on a missing library or symbol, and return an enum that a newer
//! driver can overflow. So each entry is looked up once, and is called through that pointer. The
//! compiler checks its signature against cudarc's.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, *};
use libloading::Library;
use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult};

use crate::fork;
use crate::status::Status;

const OLDEST_VERSION: c_int = 12_000;

/// The names that a driver is installed under. The first is the one that the CUDA runtime loads;
/// the other may be the toolkit's stub.
const LIBRARY_NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

macro_rules! entry_points {
    (
        as_in_cudarc { $($name:ident($($argument:ty),*);)* }
        our_own { $($own:ident($($own_argument:ty),*);)* }
    ) => {
        $(const _: unsafe fn($($argument),*) -> CUresult = sys::$name;)*
        entry_points!($($name($($argument),*);)* $($own($($own_argument),*);)*);
    };
    ($($name:ident($($argument:ty),*);)*) => {
        #[expect(non_snake_case, reason = "these are the driver's names")]
        #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix shares pages"))]
        pub(crate) struct Driver {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
            _library: Library,
        }

        impl Driver {
            fn resolve(library: Library) -> DeviceResult<Self> {
                Ok(Self {
                    // SAFETY: the field has the entry's signature, and `Self` keeps the library.
                    $($name: unsafe { find(&library, stringify!($name)) }?,)*
                    _library: library,
                })
            }
        }
    };
}

/// # Safety
///
/// `F` is the type of the entry, and is not called once `library` is gone.
unsafe fn find<F: Copy>(library: &Library, name: &str) -> DeviceResult<F> {
    // CUDA 12.8 gave this one a successor with the same signature.
    let successor = (name == "cuEventElapsedTime").then_some("cuEventElapsedTime_v2");
    // SAFETY: the caller's promise.
    let entry = |name| unsafe { library.get::<F>(name) }.ok().map(|symbol| *symbol);
    successor
        .and_then(entry)
        .or_else(|| entry(name))
        .ok_or_else(|| too_old(&format!("it lacks {name}")))
}

entry_points! {
    as_in_cudarc {
        cuInit(c_uint);
        cuDriverGetVersion(*mut c_int);
        cuDeviceGet(*mut CUdevice, c_int);
        cuDeviceGetName(*mut c_char, c_int, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);
        cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
        cuDevicePrimaryCtxRelease_v2(CUdevice);
        cuCtxGetCurrent(*mut CUcontext);
        cuCtxPushCurrent_v2(CUcontext);
        cuCtxPopCurrent_v2(*mut CUcontext);
        cuCtxSynchronize();
        cuMemGetInfo_v2(*mut usize, *mut usize);
        cuMemAlloc_v2(*mut CUdeviceptr, usize);
        cuMemFree_v2(CUdeviceptr);
        cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
        cuMemFreeHost(*mut c_void);
        cuMemGetAllocationGranularity(
            *mut usize, *const CUmemAllocationProp, CUmemAllocationGranularity_flags
        );
        cuMemAddressReserve(*mut CUdeviceptr, usize, usize, CUdeviceptr, u64);
        cuMemAddressFree(CUdeviceptr, usize);
        cuMemCreate(*mut CUmemGenericAllocationHandle, usize, *const CUmemAllocationProp, u64);
        cuMemRelease(CUmemGenericAllocationHandle);
        cuMemMap(CUdeviceptr, usize, usize, CUmemGenericAllocationHandle, u64);
        cuMemSetAccess(CUdeviceptr, usize, *const CUmemAccessDesc, usize);
        cuMemUnmap(CUdeviceptr, usize);
        cuMemExportToShareableHandle(
            *mut c_void, CUmemGenericAllocationHandle, CUmemAllocationHandleType, u64
        );
        cuMemImportFromShareableHandle(
            *mut CUmemGenericAllocationHandle, *mut c_void, CUmemAllocationHandleType
        );
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
        cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream);
        cuStreamCreate(*mut CUstream, c_uint);
        cuStreamDestroy_v2(CUstream);
        cuStreamSynchronize(CUstream);
        cuStreamWaitEvent(CUstream, CUevent, c_uint);
        cuStreamIsCapturing(CUstream, *mut CUstreamCaptureStatus);
        cuEventCreate(*mut CUevent, c_uint);
        cuEventDestroy_v2(CUevent);
        cuEventRecord(CUevent, CUstream);
        cuEventQuery(CUevent);
        cuEventSynchronize(CUevent);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
        cuUserObjectCreate(*mut CUuserObject, *mut c_void, CUhostFn, c_uint, c_uint);
        cuUserObjectRelease(CUuserObject, c_uint);
        cuGraphRetainUserObject(CUgraph, CUuserObject, c_uint, c_uint);
    }
    our_own {
        cuGetErrorString(Status, *mut *const c_char);
        // Every driver has these versions, but cudarc leaves them out from CUDA 13 on.
        cuEventElapsedTime(*mut f32, CUevent, CUevent);
        cuStreamGetCaptureInfo_v2(
            CUstream, *mut CUstreamCaptureStatus, *mut u64, *mut CUgraph, *mut *const CUgraphNode,
            *mut usize
        );
    }
}

/// Calls an entry point, and turns a failure into an error that names it.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $crate::fork::check()
            .and_then(|()| $driver.check(stringify!($name), ($driver.$name)($($argument),*)))
    };
}
pub(crate) use call;

impl Driver {
    /// The process's driver, initialised.
    pub fn get() -> DeviceResult<&'static Self> {
        static DRIVER: OnceLock<DeviceResult<Driver>> = OnceLock::new();
        fork::check()?;
        let driver = DRIVER.get_or_init(Self::load).as_ref().map_err(Clone::clone)?;
        // SAFETY: it takes no pointer, and may be called any number of times.
        unsafe { call!(driver, cuInit(0)) }.map(|()| driver)
    }

    fn load() -> DeviceResult<Self> {
        let driver = Self::resolve(open_library()?)?;
        let mut version = 0;
        // SAFETY: the pointer is valid, and the call needs no initialisation.
        unsafe { call!(driver, cuDriverGetVersion(&mut version)) }?;
        if version < OLDEST_VERSION {
            return Err(too_old(&format!("it supports CUDA {}", version_text(version))));
        }
        fork::watch();
        Ok(driver)
    }
}

fn open_library() -> DeviceResult<Library> {
    let mut reasons = Vec::new();
    for &name in LIBRARY_NAMES {
        // SAFETY: the driver's initialisers are safe to run, on any thread.
        match unsafe { Library::new(name) } {
            Ok(library) => return Ok(library),
            Err(error) => reasons.push(match std::error::Error::source(&error) {
                Some(cause) => cause.to_string(),
                None => format!("{name}: {error}"),
            }),
        }
    }
    let message = format!(
        "no CUDA driver was found; install NVIDIA's driver, or put its folder on the library path ({})",
        reasons.join("; ")
    );
    Err(DeviceError::new(DeviceErrorKind::NoDriver, message))
}

fn too_old(evidence: &str) -> DeviceError {
    let needed = version_text(OLDEST_VERSION);
    let message =
        format!("the CUDA driver is too old: {evidence}; install one for CUDA {needed} or later");
    DeviceError::new(DeviceErrorKind::NoDriver, message)
}

fn version_text(version: c_int) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
