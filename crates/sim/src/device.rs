use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use vramkit_core::{
    Capture, Device, DeviceError, DeviceInfo, DevicePtr, DeviceResult, RawEvent, RawPage, RawStream,
};

use crate::addresses::Span;
use crate::machine::{Machine, State};
use crate::streams::Kind;
use crate::work::{Action, HostPtr, Work};
use crate::{Call, SimBuilder};

/// A simulated GPU. Clones are the same device.
///
/// The default has 80 GiB in granules of 2 MiB, and its work keeps up. A call that breaks the
/// contract of [`Device`] does no harm here: it is reported among the [`faults`](Self::faults).
/// Only the host pointers of `upload` and `download` have to be right, and the host must leave
/// pinned memory alone while work uses it.
#[derive(Clone)]
pub struct SimDevice {
    pub(crate) machine: Arc<Machine>,
    pub(crate) index: usize,
}

impl Default for SimDevice {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl fmt::Debug for SimDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimDevice").field(self.info()).finish()
    }
}

impl SimDevice {
    /// The settings of a new machine.
    pub fn builder() -> SimBuilder {
        SimBuilder::default()
    }

    /// Makes a stream that follows the legacy stream's work, and that the legacy stream follows.
    pub fn create_blocking_stream(&self) -> DeviceResult<RawStream> {
        self.add_stream(Kind::Blocking)
    }

    pub(crate) fn call<T>(
        &self,
        call: Call,
        action: impl FnOnce(&mut State, usize) -> DeviceResult<T>,
    ) -> DeviceResult<T> {
        self.machine.call(self.index, call, |state| action(state, self.index))
    }

    fn add_stream(&self, kind: Kind) -> DeviceResult<RawStream> {
        self.call(Call::CreateStream, |state, device| {
            let stream = state.create_stream(device, kind);
            self.machine.live_handles.set(stream, Some(device));
            Ok(stream)
        })
    }

    #[cold]
    fn capture_under_lock(&self, stream: RawStream) -> DeviceResult<Capture> {
        self.call(Call::Capture, |state, device| state.capture(device, stream))
    }

    fn submit(&self, call: Call, on: RawStream, span: Span, action: Action) -> DeviceResult<()> {
        self.call(call, |state, device| state.submit(on, Work { device, span, action }))
    }
}

// SAFETY: each method does to the simulated memory what the contract says, and a wait applies
// every copy that it covers before it returns.
unsafe impl Device for SimDevice {
    #[inline]
    fn info(&self) -> &DeviceInfo {
        &self.machine.infos[self.index]
    }

    #[inline]
    fn check_process(&self) -> DeviceResult<()> {
        if self.machine.forked.load(Acquire) { Err(DeviceError::forked()) } else { Ok(()) }
    }

    fn available_bytes(&self) -> DeviceResult<u64> {
        self.call(Call::AvailableBytes, |state, device| Ok(state.devices[device].available_bytes()))
    }

    fn synchronize(&self) -> DeviceResult<()> {
        // The contract lets no queued work run after a failure.
        self.call(Call::Synchronize, State::synchronize).inspect_err(|_| self.finish_work())
    }

    fn reserve(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        self.call(Call::Reserve, |state, device| state.reserve(device, bytes))
    }

    unsafe fn unreserve(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()> {
        self.call(Call::Unreserve, |state, device| state.unreserve(device, Span { at, bytes }))
    }

    fn create_page(&self, bytes: u64) -> DeviceResult<RawPage> {
        self.call(Call::CreatePage, |state, device| state.create_page(device, bytes))
    }

    unsafe fn release_page(&self, page: RawPage) -> DeviceResult<()> {
        self.call(Call::ReleasePage, |state, device| state.release_page(device, page))
    }

    unsafe fn map(&self, at: DevicePtr, bytes: u64, page: RawPage) -> DeviceResult<()> {
        self.call(Call::Map, |state, device| state.map(device, Span { at, bytes }, page))
    }

    unsafe fn grant_access(&self, at: DevicePtr, bytes: u64, ordinal: u32) -> DeviceResult<()> {
        let span = Span { at, bytes };
        self.call(Call::GrantAccess, |state, _| state.grant_access(span, ordinal))
    }

    unsafe fn unmap(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()> {
        self.call(Call::Unmap, |state, _| state.unmap(Span { at, bytes }))
    }

    fn allocate_plain(&self, bytes: u64) -> DeviceResult<DevicePtr> {
        self.call(Call::AllocatePlain, |state, device| state.allocate_plain(device, bytes))
    }

    unsafe fn free_plain(&self, at: DevicePtr) -> DeviceResult<()> {
        self.call(Call::FreePlain, |state, device| state.free_plain(device, at))
    }

    fn create_stream(&self) -> DeviceResult<RawStream> {
        self.add_stream(Kind::NonBlocking)
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> DeviceResult<()> {
        self.call(Call::DestroyStream, |state, device| {
            state.destroy_stream(device, stream)?;
            self.machine.live_handles.set(stream, None);
            Ok(())
        })
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> DeviceResult<()> {
        self.call(Call::SynchronizeStream, |state, device| state.synchronize_stream(device, stream))
    }

    fn create_event(&self) -> DeviceResult<RawEvent> {
        self.call(Call::CreateEvent, |state, device| Ok(state.create_event(device)))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> DeviceResult<()> {
        self.call(Call::DestroyEvent, |state, device| state.destroy_event(device, event))
    }

    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> DeviceResult<()> {
        self.call(Call::Record, |state, device| state.record(device, event, stream))
    }

    unsafe fn has_ended(&self, event: RawEvent) -> DeviceResult<bool> {
        self.call(Call::HasEnded, |state, device| state.has_ended(device, event))
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> DeviceResult<()> {
        self.call(Call::SynchronizeEvent, |state, device| state.synchronize_event(device, event))
    }

    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> DeviceResult<()> {
        self.call(Call::Wait, |state, device| state.wait(device, stream, event))
    }

    #[inline]
    unsafe fn capture(&self, stream: RawStream) -> DeviceResult<Capture> {
        if self.machine.is_surely_running(self.index, stream) {
            return Ok(Capture::None);
        }
        self.capture_under_lock(stream)
    }

    unsafe fn on_graph_death(
        &self,
        stream: RawStream,
        notice: Box<dyn FnOnce() + Send>,
    ) -> DeviceResult<()> {
        // After a failure the notice is dropped here, outside the lock.
        let mut notice = Some(notice);
        self.call(Call::OnGraphDeath, |state, device| {
            state.notices(device, stream).map(|notices| notices.extend(notice.take()))
        })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        at: DevicePtr,
        bytes: u64,
        value: u8,
    ) -> DeviceResult<()> {
        self.submit(Call::Fill, stream, Span { at, bytes }, Action::Fill(value))
    }

    unsafe fn upload(
        &self,
        stream: RawStream,
        from: *const u8,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()> {
        let action = Action::Upload(HostPtr(from.cast_mut()));
        self.submit(Call::Upload, stream, Span { at: to, bytes }, action)
    }

    unsafe fn download(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: *mut u8,
        bytes: u64,
    ) -> DeviceResult<()> {
        self.submit(Call::Download, stream, Span { at: from, bytes }, Action::Download(HostPtr(to)))
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()> {
        let action = Action::CopyFrom(Span { at: from, bytes });
        self.submit(Call::Copy, stream, Span { at: to, bytes }, action)
    }
}
