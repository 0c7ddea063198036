use crate::{Alignment, DevicePtr, DeviceResult, RawEvent, RawPage, RawStream};

/// What never changes about a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// Its index among the devices of this process.
    pub ordinal: u32,
    /// Its model.
    pub name: String,
    /// Its memory.
    pub total_bytes: u64,
    /// The unit of physical memory. Pages, mappings and reservations are multiples of it.
    pub granularity: Alignment,
    /// Whether it has pages and mappings. Without them there are only plain allocations.
    pub virtual_memory: bool,
    /// Whether its memory is pinned memory of the host, which the host may use without a stream.
    pub host_memory: bool,
}

/// Whether a stream's work runs or is captured into a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// Work runs.
    None,
    /// Work goes into the capture with this id, which no other capture of the process ever has.
    /// Streams forked into a capture share its id.
    Active(u64),
    /// The stream can be given nothing for now: its capture has failed and not yet ended, or it is
    /// the legacy stream while a blocking stream captures.
    Blocked,
}

/// One GPU, as its driver offers it.
///
/// Every call works from any thread and leaves that thread's current context as it was. A failed
/// call changes nothing. No call ruins a graph capture unless its own documentation says so.
///
/// Each `unsafe` method requires that its handles came from this device and have not been
/// destroyed, released or freed. What more it requires is under its own heading.
///
/// # Safety
///
/// An implementation does what each method says: allocators rely on it to keep live blocks apart,
/// and [`Buffer`](crate::Buffer) relies on copies having ended after a synchronisation.
#[expect(clippy::missing_safety_doc, reason = "the rule that all methods share is stated above")]
pub unsafe trait Device: Send + Sync + 'static {
    /// What never changes about this device. Clones of a device return the same reference, and
    /// devices that do so accept each other's streams and events.
    fn info(&self) -> &DeviceInfo;

    /// Fails in the child of a `fork`, where no other method may be called and no lock taken.
    /// It costs one load and never reaches the driver.
    fn check_process(&self) -> DeviceResult<()>;

    /// The memory that no program holds now.
    fn available_bytes(&self) -> DeviceResult<u64>;

    /// Waits for all work on the device. It ruins every capture in progress.
    ///
    /// Even after a failure, no work that was queued before the call runs any more: it has ended,
    /// or the device is lost. A caller whose memory a copy borrows has no wider wait to try.
    fn synchronize(&self) -> DeviceResult<()>;

    /// Reserves addresses with no memory behind them, aligned to the granularity.
    fn reserve(&self, bytes: u64) -> DeviceResult<DevicePtr>;

    /// Gives back one whole reservation. Fails while any of it is mapped.
    unsafe fn unreserve(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()>;

    /// Takes one page of physical memory.
    fn create_page(&self, bytes: u64) -> DeviceResult<RawPage>;

    /// Gives up a page. Its memory goes back once it is mapped nowhere.
    unsafe fn release_page(&self, page: RawPage) -> DeviceResult<()>;

    /// Maps the whole of a page, `bytes` long, at reserved addresses. A page may be mapped at
    /// several. Nothing can use a mapping before [`grant_access`](Self::grant_access).
    unsafe fn map(&self, at: DevicePtr, bytes: u64, page: RawPage) -> DeviceResult<()>;

    /// Lets the device with this ordinal, this one or a peer, read and write whole mappings.
    unsafe fn grant_access(&self, at: DevicePtr, bytes: u64, ordinal: u32) -> DeviceResult<()>;

    /// Removes whole mappings, without waiting for any work.
    ///
    /// # Safety
    ///
    /// All work that uses these addresses is known to have ended.
    unsafe fn unmap(&self, at: DevicePtr, bytes: u64) -> DeviceResult<()>;

    /// Takes memory in one physical piece, aligned to at least 256. Zero bytes is an error.
    fn allocate_plain(&self, bytes: u64) -> DeviceResult<DevicePtr>;

    /// Waits for all running work, then gives back a plain allocation.
    unsafe fn free_plain(&self, at: DevicePtr) -> DeviceResult<()>;

    /// Makes a stream that is not ordered with the legacy stream.
    fn create_stream(&self) -> DeviceResult<RawStream>;

    /// Destroys a stream. Its queued work goes on, and events recorded on it stay valid.
    unsafe fn destroy_stream(&self, stream: RawStream) -> DeviceResult<()>;

    /// Waits for the work queued so far. It ruins a capture of that stream.
    unsafe fn synchronize_stream(&self, stream: RawStream) -> DeviceResult<()>;

    /// Makes an event, which counts as ended until it is first recorded.
    fn create_event(&self) -> DeviceResult<RawEvent>;

    /// Destroys an event. Waits that were queued on it still hold.
    unsafe fn destroy_event(&self, event: RawEvent) -> DeviceResult<()>;

    /// Makes `event` stand for the work queued so far on `stream`.
    ///
    /// On a capturing stream the event joins the capture, which asking about it then ruins.
    /// Recording on a [`Capture::Blocked`] legacy stream ruins the capture that blocks it.
    unsafe fn record(&self, event: RawEvent, stream: RawStream) -> DeviceResult<()>;

    /// Records `event` unless `stream` is capturing, and says whether the event is outside any
    /// capture that is going on. If not, it must be recorded again before it is asked about.
    unsafe fn record_outside_capture(
        &self,
        event: RawEvent,
        stream: RawStream,
    ) -> DeviceResult<bool> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.capture(stream)? != Capture::None {
                return Ok(false);
            }
            self.record(event, stream)?;
            // Another thread may have begun a capture meanwhile.
            Ok(self.capture(stream)? == Capture::None)
        }
    }

    /// Whether the event's work has ended.
    unsafe fn has_ended(&self, event: RawEvent) -> DeviceResult<bool>;

    /// Waits for the event's work.
    unsafe fn synchronize_event(&self, event: RawEvent) -> DeviceResult<()>;

    /// Makes later work on `stream` follow the event's work. The host does not wait.
    ///
    /// It ruins a capture of `stream` that the event is not part of.
    unsafe fn wait(&self, stream: RawStream, event: RawEvent) -> DeviceResult<()>;

    /// Whether `stream` is capturing. It is cheap enough to ask at every allocation.
    unsafe fn capture(&self, stream: RawStream) -> DeviceResult<Capture>;

    /// Calls `notice` once the graph that `stream` is capturing can never run again: it and its
    /// executables are destroyed and their launches have ended, or the capture has failed.
    ///
    /// `notice` runs on any thread, and must neither call the device nor wait for a thread that
    /// does. If this call fails, `notice` is dropped or called.
    unsafe fn on_graph_death(
        &self,
        stream: RawStream,
        notice: Box<dyn FnOnce() + Send>,
    ) -> DeviceResult<()>;

    /// Queues a fill of `bytes` bytes with `value`.
    ///
    /// # Safety
    ///
    /// The range is the caller's until the fill has ended.
    unsafe fn fill(
        &self,
        stream: RawStream,
        at: DevicePtr,
        bytes: u64,
        value: u8,
    ) -> DeviceResult<()>;

    /// Queues a copy from the host.
    ///
    /// # Safety
    ///
    /// Both ranges are the caller's, and `from` stays unchanged, until the copy has ended.
    unsafe fn upload(
        &self,
        stream: RawStream,
        from: *const u8,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()>;

    /// Queues a copy to the host.
    ///
    /// # Safety
    ///
    /// Both ranges are the caller's, and nothing else touches `to`, until the copy has ended.
    unsafe fn download(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: *mut u8,
        bytes: u64,
    ) -> DeviceResult<()>;

    /// Queues a copy within device memory.
    ///
    /// # Safety
    ///
    /// Both ranges are the caller's until the copy has ended, and they do not overlap.
    unsafe fn copy(
        &self,
        stream: RawStream,
        from: DevicePtr,
        to: DevicePtr,
        bytes: u64,
    ) -> DeviceResult<()>;
}
