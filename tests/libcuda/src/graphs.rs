//! Capture, graphs and user objects.
//!
//! While a graph is captured, its handle is that of its stream. Afterwards it is an `Arc`, which
//! its executables share.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::CUstreamCaptureStatus::{self, *};
use vramkit_core::{Capture, Device};
use vramkit_sim::{CaptureMode, Graph, SimDevice};

use crate::Out;
use crate::handles::Handle;
use crate::status::{Result, require};

thread_local!(static THREAD_MODE: Cell<u32> = const { Cell::new(0) });

fn mode_of(number: u32) -> Result<CaptureMode> {
    let modes = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
    Ok(*modes.get(number as usize).ok_or(CUDA_ERROR_INVALID_VALUE)?)
}

/// Comes before each allocation, query and wait, which the simulation would run as if relaxed.
pub fn check_capture_modes(device: &SimDevice) -> Result {
    let allowed = device.potentially_unsafe_call(mode_of(THREAD_MODE.get())?).is_ok();
    require(allowed, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
}

/// The status of a stream, and the id and the graph of its active capture.
fn capture_of(stream: Handle) -> Result<(CUstreamCaptureStatus, Option<(u64, Handle)>)> {
    let (device, stream) = stream.stream()?;
    // SAFETY: the simulation checks every handle.
    match unsafe { device.capture(stream) }? {
        Capture::None => Ok((CU_STREAM_CAPTURE_STATUS_NONE, None)),
        Capture::Active(id) => {
            Ok((CU_STREAM_CAPTURE_STATUS_ACTIVE, Some((id, Handle::new(device, stream.0)))))
        }
        Capture::Blocked if stream.is_legacy() => Err(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT.into()),
        Capture::Blocked => Ok((CU_STREAM_CAPTURE_STATUS_INVALIDATED, None)),
    }
}

type Destructor = unsafe extern "C" fn(*mut c_void);

struct UserObject {
    data: *mut c_void,
    destroy: Destructor,
}

// SAFETY: the driver may destroy a user object on any thread, and does nothing else with it.
unsafe impl Send for UserObject {}
// SAFETY: as above.
unsafe impl Sync for UserObject {}

impl Drop for UserObject {
    fn drop(&mut self) {
        // SAFETY: the object's maker gave this destructor for this data.
        unsafe { (self.destroy)(self.data) };
    }
}

driver_calls! {
    fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) {
        mode_of(*mode)?;
        *mode = THREAD_MODE.replace(*mode);
    }

    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) {
        let (device, stream) = stream.stream()?;
        device.begin_capture(stream, mode_of(mode)?)?;
    }

    fn cuStreamEndCapture(stream: Handle, out: Out<*const Graph>) {
        let (device, stream) = stream.stream()?;
        out.write(std::ptr::null());
        let graph = device.end_capture(stream).or(Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))?;
        out.write(Arc::into_raw(Arc::new(graph)));
    }

    fn cuStreamIsCapturing(stream: Handle, status: Out<CUstreamCaptureStatus>) {
        status.write(capture_of(stream)?.0);
    }

    fn cuStreamGetCaptureInfo_v2(
        stream: Handle,
        status_out: Out<CUstreamCaptureStatus>,
        id_out: Out<u64>,
        graph_out: Out<Handle>,
        nodes: usize,
        node_count: usize,
    ) {
        require(nodes == 0 && node_count == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        let (status, active) = capture_of(stream)?;
        status_out.write(status);
        if let Some((id, graph)) = active {
            id_out.write(id);
            graph_out.write(graph);
        }
    }

    fn cuGraphInstantiateWithFlags(out: Out<*const Graph>, graph: *const Graph, _flags: u64) {
        // SAFETY: the caller holds a reference.
        unsafe { Arc::increment_strong_count(graph) };
        out.write(graph);
    }

    fn cuGraphLaunch(executable: &Graph, stream: Handle) {
        executable.launch(stream.stream()?.1)?;
    }

    fn cuGraphDestroy(graph: *const Graph) {
        // SAFETY: the caller gives up its reference.
        unsafe { Arc::decrement_strong_count(graph) };
    }

    fn cuGraphExecDestroy(executable: *const Graph) {
        // SAFETY: the caller gives up its reference.
        unsafe { Arc::decrement_strong_count(executable) };
    }

    fn cuUserObjectCreate(
        out: Out<*const UserObject>,
        data: *mut c_void,
        destroy: Destructor,
        references: u32,
        unsynchronised: u32,
    ) {
        require(unsynchronised == 1, CUDA_ERROR_INVALID_VALUE)?;
        require(references == 1, CUDA_ERROR_NOT_SUPPORTED)?;
        out.write(Arc::into_raw(Arc::new(UserObject { data, destroy })));
    }

    fn cuUserObjectRelease(object: *const UserObject, references: u32) {
        require(references == 1, CUDA_ERROR_NOT_SUPPORTED)?;
        // SAFETY: the caller gives up its reference.
        unsafe { Arc::decrement_strong_count(object) };
    }

    fn cuGraphRetainUserObject(graph: Handle, object: *const UserObject, count: u32, moves: u32) {
        require(count == 1 && moves == 1, CUDA_ERROR_NOT_SUPPORTED)?;
        let (device, stream) = graph.stream()?;
        // SAFETY: the graph gets a reference of its own, and only then is the caller's given up.
        unsafe {
            Arc::increment_strong_count(object);
            let retained = Arc::from_raw(object);
            device.on_graph_death(stream, Box::new(move || drop(retained)))?;
            Arc::decrement_strong_count(object);
        }
    }
}
