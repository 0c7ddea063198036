//! What an application does with the driver beside vramkit, through cudarc. It works on the test
//! driver and on a real one, and panics if a call fails.
//!
//! The handles that it is given must be alive.

use std::ffi::c_int;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult, CUstream, CUstreamCaptureMode};
use vramkit_core::RawStream;
use vramkit_sim::CaptureMode;

/// Makes a driver call that must succeed.
macro_rules! succeed {
    ($call:expr) => {{
        // SAFETY: each call here gives pointers to locals, and handles that are alive.
        let result = unsafe { $call };
        assert_eq!(result, CUresult::CUDA_SUCCESS, stringify!($call));
    }};
}
pub(crate) use succeed;

/// A context's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(usize);

impl Context {
    /// No context.
    pub const NONE: Self = Self(0);

    /// The primary context of device 0, retained for good.
    pub fn primary() -> Self {
        Self::primary_of(0)
    }

    /// The primary context of a device, retained for good.
    pub fn primary_of(ordinal: i32) -> Self {
        let (mut device, mut context) = (0, null_mut());
        succeed!(sys::cuInit(0));
        succeed!(sys::cuDeviceGet(&mut device, ordinal));
        succeed!(sys::cuDevicePrimaryCtxRetain(&mut context, device));
        Self(context as usize)
    }

    /// A context of device 0 other than the primary one. It is not left current.
    pub fn other() -> Self {
        // cudarc has no version of this call that every version of CUDA shares.
        type Create = unsafe extern "C" fn(*mut sys::CUcontext, u32, c_int) -> CUresult;
        let mut context = null_mut();
        succeed!(sys::cuInit(0));
        succeed!(sys::culib().get::<Create>("cuCtxCreate_v2").expect("it exists")(
            &mut context,
            0,
            0
        ));
        succeed!(sys::cuCtxPopCurrent_v2(&mut context));
        Self(context as usize)
    }

    /// The calling thread's context.
    pub fn current() -> Self {
        let mut context = null_mut();
        succeed!(sys::cuCtxGetCurrent(&mut context));
        Self(context as usize)
    }

    /// Makes this the calling thread's context.
    pub fn make_current(self) {
        succeed!(sys::cuCtxSetCurrent(self.0 as sys::CUcontext));
    }

    /// Runs `action` with this as the calling thread's context.
    pub fn enter<T>(self, action: impl FnOnce() -> T) -> T {
        succeed!(sys::cuCtxPushCurrent_v2(self.0 as sys::CUcontext));
        let result = action();
        succeed!(sys::cuCtxPopCurrent_v2(&mut null_mut()));
        result
    }
}

/// Whether a real driver has a second device that can use the memory of the first.
pub fn has_peer() -> bool {
    let (mut count, mut can_access) = (0, 0);
    succeed!(sys::cuDeviceGetCount(&mut count));
    if count > 1 {
        succeed!(sys::cuDeviceCanAccessPeer(&mut can_access, 1, 0));
    }
    can_access != 0
}

/// A stream of the current context that is ordered with the legacy stream.
pub fn create_blocking_stream() -> RawStream {
    let mut stream = null_mut();
    succeed!(sys::cuStreamCreate(&mut stream, 0));
    RawStream(stream as usize)
}

/// Waits for a stream in the thread's own capture mode, and says whether the driver allowed it.
pub fn try_synchronize(stream: RawStream) -> bool {
    // SAFETY: the stream is alive.
    unsafe { sys::cuStreamSynchronize(stream.0 as CUstream) == CUresult::CUDA_SUCCESS }
}

/// Every capture mode.
pub fn capture_modes() -> [CaptureMode; 3] {
    MODES.map(|pair| pair.0)
}

const MODES: [(CaptureMode, CUstreamCaptureMode); 3] = [
    (CaptureMode::Global, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL),
    (CaptureMode::ThreadLocal, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
    (CaptureMode::Relaxed, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED),
];

fn driver_mode(mode: CaptureMode) -> CUstreamCaptureMode {
    MODES.iter().find(|pair| pair.0 == mode).expect("every mode is listed").1
}

/// Sets the calling thread's capture mode, and gives the one that it had.
pub fn exchange_capture_mode(mode: CaptureMode) -> CaptureMode {
    let mut mode = driver_mode(mode);
    succeed!(sys::cuThreadExchangeStreamCaptureMode(&mut mode));
    MODES.iter().find(|pair| pair.1 == mode).expect("every mode is listed").0
}

/// Begins to capture a stream.
pub fn begin_capture(stream: RawStream, mode: CaptureMode) {
    succeed!(sys::cuStreamBeginCapture_v2(stream.0 as CUstream, driver_mode(mode)));
}

/// Ends a capture and instantiates it, which on a real driver needs a current context. It gives
/// `None` if the capture was ruined.
pub fn end_capture(stream: RawStream) -> Option<Graph> {
    let (mut graph, mut executable) = (null_mut(), null_mut());
    // SAFETY: the stream is alive, and the pointer is valid.
    match unsafe { sys::cuStreamEndCapture(stream.0 as CUstream, &mut graph) } {
        CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED => return None,
        result => assert_eq!(result, CUresult::CUDA_SUCCESS, "cuStreamEndCapture"),
    }
    succeed!(sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0));
    succeed!(sys::cuGraphDestroy(graph));
    Some(Graph(executable))
}

/// An executable graph, the only thing left of its capture. Dropping it destroys it.
#[derive(Debug)]
pub struct Graph(sys::CUgraphExec);

impl Graph {
    /// Queues one run.
    pub fn launch(&self, stream: RawStream) {
        succeed!(sys::cuGraphLaunch(self.0, stream.0 as CUstream));
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // It fails only after the driver has shut down, which some tests bring about.
        // SAFETY: the executable is destroyed only here.
        let _ = unsafe { sys::cuGraphExecDestroy(self.0) };
    }
}
