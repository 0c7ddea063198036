//! Whether a stream is capturing, and notice of its graph's death.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use cudarc::driver::sys::{
    CUgraph, CUstream, CUstreamCaptureStatus, CUuserObject_flags, CUuserObjectRetain_flags,
};
use vramkit_core::{Capture, DeviceError, DeviceErrorKind, DeviceResult, RawStream};

use crate::context::Context;
use crate::driver::{Driver, call};
use crate::status::Status;

// The driver's answers are read as numbers, as it may know more of them than the enum does.
const NOT_CAPTURING: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
const ACTIVE: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE as u32;

type Notice = Box<dyn FnOnce() + Send>;

impl Context {
    /// # Safety
    ///
    /// `stream` is alive.
    #[inline]
    pub unsafe fn capture(&self, stream: RawStream) -> DeviceResult<Capture> {
        let (driver, handle) = (self.driver, stream.0 as CUstream);
        let ask = || {
            let mut state = NOT_CAPTURING;
            // SAFETY: the stream is alive, and the pointer has the layout of the C enum.
            (unsafe { (driver.cuStreamIsCapturing)(handle, (&raw mut state).cast()) }, state)
        };
        // Each allocation asks, so the context is entered only where the handle or the driver needs
        // it. The legacy and per-thread handles name streams of whichever context is current.
        let (status, state) = match (stream.0 > RawStream::PER_THREAD.0).then(ask) {
            None | Some((Status::INVALID_CONTEXT, _)) => self.enter(|| Ok(ask()))?,
            Some(answer) => answer,
        };
        if status == Status::SUCCESS && state == NOT_CAPTURING {
            return Ok(Capture::None);
        }
        if status != Status::CAPTURE_IMPLICIT {
            driver.check("cuStreamIsCapturing", status)?;
        }
        // SAFETY: the stream is alive, and its context is current.
        self.enter(|| unsafe { driver.capture_and_graph(handle) }).map(|(capture, _)| capture)
    }
}

impl Driver {
    /// # Safety
    ///
    /// `stream` is alive, and its context is current.
    #[cold]
    unsafe fn capture_and_graph(&self, stream: CUstream) -> DeviceResult<(Capture, CUgraph)> {
        let (mut state, mut id, mut graph) = (NOT_CAPTURING, 0, null_mut());
        // SAFETY: the stream is alive. The first three pointers are valid, the rest optional.
        let status = unsafe {
            let state = (&raw mut state).cast();
            (self.cuStreamGetCaptureInfo_v2)(
                stream,
                state,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )
        };
        let capture = match (status, state) {
            (Status::SUCCESS, NOT_CAPTURING) => Capture::None,
            (Status::SUCCESS, ACTIVE) => Capture::Active(id),
            (Status::SUCCESS | Status::CAPTURE_IMPLICIT, _) => Capture::Blocked,
            _ => return Err(self.error("cuStreamGetCaptureInfo_v2", status)),
        };
        Ok((capture, graph))
    }

    /// Gives the graph a user object whose destructor calls `notice`.
    ///
    /// # Safety
    ///
    /// As for `capture_and_graph`.
    pub unsafe fn on_graph_death(&self, stream: CUstream, notice: Notice) -> DeviceResult<()> {
        const UNSYNCHRONISED: u32 = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
        const MOVE: u32 = CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as u32;

        // SAFETY: the caller's promise is passed on.
        let (Capture::Active(_), graph) = unsafe { self.capture_and_graph(stream) }? else {
            return Err(DeviceError::new(DeviceErrorKind::Other, "the stream is not capturing"));
        };
        let (notice, mut object) = (Box::into_raw(Box::new(notice)), null_mut());
        // SAFETY: the box has one owner at each step: this function until the object exists, and
        // the object after that. The object's one reference moves to the graph or is released.
        unsafe {
            let data = notice.cast();
            call!(self, cuUserObjectCreate(&mut object, data, Some(deliver), 1, UNSYNCHRONISED))
                .inspect_err(|_| drop(Box::from_raw(notice)))?;
            call!(self, cuGraphRetainUserObject(graph, object, 1, MOVE))
                .inspect_err(|_| drop(call!(self, cuUserObjectRelease(object, 1))))
        }
    }
}

unsafe extern "C" fn deliver(notice: *mut c_void) {
    // SAFETY: this is the box of `on_graph_death`, and the driver destroys an object once.
    let notice = unsafe { Box::from_raw(notice.cast::<Notice>()) };
    // A panic must not reach the driver's thread. The panic hook has already reported it.
    let _ = catch_unwind(AssertUnwindSafe(notice));
}
