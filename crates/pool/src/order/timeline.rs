use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::{self, ThreadId};

use smallvec::{Array, SmallVec};
use vramkit_core::{Capture, Device, DeviceResult, RawEvent, RawStream};
use vramkit_sync::Mutex;
use vramkit_sync::atomic::AtomicBool;
use vramkit_sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::event::{Driver, Event};
use crate::lane::{Lane, LaneId};

/// Where a timeline's work is queued.
pub enum Source {
    /// An open stream.
    Stream(RawStream),
    /// The per-thread stream of this thread.
    Thread(ThreadId),
    /// Graphs, which may run until the flag is set.
    Graph(Arc<AtomicBool>),
    /// A closed stream, and the event after its last work.
    Closed(Event),
    /// A stream that was closed while no event could be recorded on it.
    Lost,
    /// Nothing will run any more.
    Ended,
}

/// How far the pool may go to learn about a timeline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// No stream may be made to follow another.
    Gentle,
    /// Another thread's stream may be fenced through the legacy stream, which orders all blocking
    /// streams.
    Forceful,
}

/// A sequence of device work. It outlives its stream, whose handle it forgets at the close.
pub struct Timeline {
    pub id: LaneId,
    driver: Arc<Driver>,
    /// Held while a handle is used, so that the stream cannot be closed and destroyed meanwhile.
    source: Mutex<Source>,
    graph: bool,
    /// Set by [`end`](Self::end) or by the death of its graphs, to be read without the lock.
    ended: Arc<AtomicBool>,
}

impl Timeline {
    /// # Safety
    ///
    /// A [`Source::Stream`] stays alive until [`close`](Self::close).
    pub unsafe fn new(driver: Arc<Driver>, source: Source) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let ended = if let Source::Graph(dead) = &source { dead.clone() } else { Arc::default() };
        Self {
            id: LAST_ID.fetch_add(1, Relaxed),
            driver,
            graph: matches!(source, Source::Graph(_)),
            source: Mutex::new(source),
            ended,
        }
    }

    pub fn is_graph(&self) -> bool {
        self.graph
    }

    /// Whether this stands for graphs that may still run.
    pub fn is_live_graph(&self) -> bool {
        self.graph && matches!(&*self.source.lock(), Source::Graph(dead) if !dead.load(Acquire))
    }

    /// Whether this is an open stream that is not known to be outside a capture.
    pub fn is_capturing(&self) -> bool {
        let source = self.source.lock();
        // SAFETY: the lock keeps the stream open.
        handle(&source, Reach::Forceful).is_some_and(|stream| !unsafe { self.driver.runs(stream) })
    }

    /// Whether this is an open stream that is known to be part of this capture.
    pub fn is_in(&self, capture: u64) -> bool {
        let source = self.source.lock();
        let Source::Stream(stream) = *source else { return false };
        // SAFETY: the lock keeps the stream open.
        unsafe { self.driver.device.capture(stream) }
            .is_ok_and(|its| its == Capture::Active(capture))
    }

    /// Whether `asker`, or else the host, can follow the work queued so far.
    pub fn can_be_awaited(&self, asker: Option<&Arc<Lane>>) -> bool {
        asker.is_some_and(|asker| asker.id() == self.id)
            || !(self.is_live_graph() || self.is_lost() || self.is_capturing())
    }

    /// False in the child of a fork, where nothing else may be called.
    pub fn is_in_own_process(&self) -> bool {
        self.driver.device.check_process().is_ok()
    }

    pub fn is_lost(&self) -> bool {
        matches!(*self.source.lock(), Source::Lost)
    }

    /// Notes that the timeline is closed and all its work has ended.
    pub fn end(&self) {
        *self.source.lock() = Source::Ended;
        self.ended.store(true, Release);
    }

    /// Marks the end of the stream's work. If that fails, a stream that is never destroyed stays
    /// reachable.
    pub fn close(&self) {
        let mut source = self.source.lock();
        let Some(stream) = handle(&source, Reach::Gentle) else { return };
        // SAFETY: the stream is alive until this returns, and is not waited for while it captures.
        *source = unsafe {
            // This is the last chance, so one failure of the driver does not decide.
            match (0..3).find_map(|_| self.driver.record(stream)) {
                Some(event) => Source::Closed(event),
                None if [RawStream::LEGACY, RawStream::PER_THREAD].contains(&stream) => return,
                None if self.driver.runs(stream)
                    && self.driver.device.synchronize_stream(stream).is_ok() =>
                {
                    Source::Ended
                }
                None => Source::Lost,
            }
        };
    }

    /// A fence after the work queued so far.
    pub fn fence(self: &Arc<Self>, reach: Reach) -> Fence {
        Fence { event: self.record(&self.source.lock(), reach), timeline: self.clone() }
    }

    fn record(&self, source: &Source, reach: Reach) -> Option<Event> {
        // SAFETY: `source` is borrowed from the lock, which keeps the stream open.
        unsafe { self.driver.record(handle(source, reach)?) }
    }
}

/// The stream on which an event covers the source's work, for the calling thread.
fn handle(source: &Source, reach: Reach) -> Option<RawStream> {
    match *source {
        Source::Stream(stream) => Some(stream),
        Source::Thread(owner) if owner == thread::current().id() => Some(RawStream::PER_THREAD),
        Source::Thread(_) if reach == Reach::Forceful => Some(RawStream::LEGACY),
        _ => None,
    }
}

/// Adds to a set of timelines, and drops from it those that have ended.
pub fn add_user<A: Array<Item = Arc<Timeline>>>(users: &mut SmallVec<A>, timeline: &Arc<Timeline>) {
    if !users.iter().any(|user| user.id == timeline.id) {
        users.retain(|user| !user.ended.load(Acquire));
        users.push(timeline.clone());
    }
}

/// A point on a timeline. If no event could be recorded at first, a later one stands in.
pub struct Fence {
    pub timeline: Arc<Timeline>,
    event: Option<Event>,
}

impl Fence {
    pub fn is_recorded(&self) -> bool {
        self.event.is_some()
    }

    /// Whether the work is known to have ended. A failure of the driver counts as not yet.
    pub fn has_ended(&mut self, reach: Reach) -> bool {
        // SAFETY: `with_event` gives a live event.
        self.with_event(reach, |device, event| unsafe { device.has_ended(event) }).unwrap_or(false)
    }

    /// Makes the host wait for the work, and says whether that was possible.
    pub fn synchronize(&mut self) -> DeviceResult<bool> {
        self.with_event(Reach::Forceful, |device, event| {
            // SAFETY: `with_event` gives a live event.
            unsafe { device.synchronize_event(event) }.map(|()| true)
        })
    }

    /// Makes later work on `waiter` follow this work, and says whether that was possible.
    pub fn precede(&mut self, waiter: &Timeline) -> DeviceResult<bool> {
        // What a graph has declared stays its own, whichever of its streams asks.
        if (self.timeline.id == waiter.id && !waiter.graph) || self.has_ended(Reach::Forceful) {
            return Ok(true);
        }
        // Only the holder of the pool's lock gets here, so two sources are never locked crosswise.
        let source = waiter.source.lock();
        // SAFETY: the lock keeps the stream open.
        let Some(stream) =
            handle(&source, Reach::Gentle).filter(|&stream| unsafe { waiter.driver.runs(stream) })
        else {
            return Ok(false);
        };
        self.with_event(Reach::Forceful, |device, event| {
            // SAFETY: the lock keeps the stream open, and `with_event` gives a live event.
            unsafe { device.wait(stream, event) }.map(|()| true)
        })
    }

    /// Gives what `action` says of the event. Without one, gives whether there is no work left.
    fn with_event(
        &mut self,
        reach: Reach,
        action: impl Fn(&dyn Device, RawEvent) -> DeviceResult<bool>,
    ) -> DeviceResult<bool> {
        self.try_event(reach, &action).or_else(|_| {
            // A capture that began and ended around the recording has spoiled the event for good.
            self.event = None;
            self.try_event(reach, &action)
        })
    }

    fn try_event(
        &mut self,
        reach: Reach,
        action: impl Fn(&dyn Device, RawEvent) -> DeviceResult<bool>,
    ) -> DeviceResult<bool> {
        let device = &*self.timeline.driver.device;
        if self.event.is_none() {
            let source = self.timeline.source.lock();
            match &*source {
                Source::Closed(event) => return action(device, event.raw),
                Source::Graph(dead) => return Ok(dead.load(Acquire)),
                Source::Ended => return Ok(true),
                _ => self.event = self.timeline.record(&source, reach),
            }
        }
        self.event.as_ref().map_or(Ok(false), |event| action(device, event.raw))
    }
}
