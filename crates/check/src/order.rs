//! Who uses a block, and learning when their work ends without ruining a capture.

use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use vramkit_core::{Allocator, Device, DeviceResult, GraphWatch, RawEvent, RawStream};
use vramkit_sync::Mutex;

trait OnDevice: Send + Sync {
    fn any_device(&self) -> &dyn Device;
}

impl<A: Allocator> OnDevice for A {
    fn any_device(&self) -> &dyn Device {
        self.device()
    }
}

/// An allocator's device, for values that must keep it alive but need not know its type.
#[derive(Clone)]
pub struct Driver(Arc<dyn OnDevice>);

impl Deref for Driver {
    type Target = dyn Device;

    fn deref(&self) -> &dyn Device {
        self.0.any_device()
    }
}

impl Driver {
    pub fn of<A: Allocator>(allocator: Arc<A>) -> Self {
        Self(allocator)
    }

    /// An event after the work queued so far, unless the stream takes part in a capture.
    ///
    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn mark(&self, stream: RawStream) -> DeviceResult<Option<Arc<Event>>> {
        let event = Event { raw: self.create_event()?, driver: self.clone() };
        // SAFETY: the event is new, and the stream is alive.
        let recorded = unsafe { self.record_outside_capture(event.raw, stream) }?;
        Ok(recorded.then(|| Arc::new(event)))
    }
}

/// A recorded event that is part of no capture.
pub struct Event {
    raw: RawEvent,
    driver: Driver,
}

impl Event {
    pub fn synchronize(&self) -> DeviceResult<()> {
        // SAFETY: the event lives as long as this value.
        unsafe { self.driver.synchronize_event(self.raw) }
    }

    /// # Safety
    ///
    /// `stream` is alive.
    pub unsafe fn precede(&self, stream: RawStream) -> DeviceResult<()> {
        // SAFETY: the caller's promise, and the event lives as long as this value.
        unsafe { self.driver.wait(stream, self.raw) }
    }

    fn has_ended(&self) -> bool {
        // SAFETY: the event lives as long as this value.
        unsafe { self.driver.has_ended(self.raw) }.unwrap_or(false)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.driver.check_process().is_ok() {
            // SAFETY: the event has no other owner.
            let _ = unsafe { self.driver.destroy_event(self.raw) };
        }
    }
}

/// The work of one lane. It outlives the stream, whose handle it forgets at the close.
pub struct Timeline(Mutex<Source>);

enum Source {
    Open(RawStream),
    /// With the event after its last work, if one could be had.
    Closed(Option<Arc<Event>>),
}

impl Timeline {
    /// # Safety
    ///
    /// `stream` is alive until [`close`](Self::close).
    pub unsafe fn open(stream: RawStream) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Source::Open(stream))))
    }

    pub fn close(&self, driver: &Driver) {
        let mut source = self.0.lock();
        if let Source::Open(stream) = *source {
            // SAFETY: the stream is alive until this returns.
            *source = Source::Closed(unsafe { driver.mark(stream) }.ok().flatten());
        }
    }
}

/// A source of work on a block.
#[derive(Clone)]
pub enum User {
    Stream(Arc<Timeline>),
    /// The per-thread stream of this thread.
    Thread(ThreadId),
    /// The graph of the capture with this id.
    Graph(u64, GraphWatch),
}

impl PartialEq for User {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stream(this), Self::Stream(other)) => Arc::ptr_eq(this, other),
            (Self::Thread(this), Self::Thread(other)) => this == other,
            (Self::Graph(this, _), Self::Graph(other, _)) => this == other,
            _ => false,
        }
    }
}

/// When the work that a user has queued so far ends.
pub enum Fence {
    Ended,
    At(Arc<Event>),
    /// It cannot be told now, but a later try may succeed.
    Later,
    /// It cannot be told at all, or only by making other streams wait.
    Unknown,
}

impl User {
    pub fn fence(&self, driver: &Driver) -> Fence {
        // SAFETY: a timeline's lock keeps its stream open, and the per-thread stream never dies.
        let mark = |stream| unsafe { driver.mark(stream) }.ok().flatten();
        match self {
            Self::Stream(timeline) => match &*timeline.0.lock() {
                Source::Open(stream) => mark(*stream).map_or(Fence::Later, Fence::At),
                Source::Closed(event) => event.clone().map_or(Fence::Unknown, Fence::At),
            },
            Self::Thread(owner) if *owner == thread::current().id() => {
                mark(RawStream::PER_THREAD).map_or(Fence::Later, Fence::At)
            }
            Self::Thread(_) => Fence::Unknown,
            Self::Graph(_, graph) if graph.is_dead() => Fence::Ended,
            Self::Graph(..) => Fence::Later,
        }
    }

    /// Whether it has no work left and will never have more.
    pub fn is_gone(&self) -> bool {
        match self {
            Self::Stream(timeline) => {
                matches!(&*timeline.0.lock(), Source::Closed(Some(event)) if event.has_ended())
            }
            Self::Thread(_) => false,
            Self::Graph(_, graph) => graph.is_dead(),
        }
    }
}

/// The work that some users have queued so far.
#[derive(Default)]
pub struct Work {
    pub events: Vec<Arc<Event>>,
    /// The users that have no event yet.
    unmarked: Vec<User>,
    has_unknown: bool,
}

impl Work {
    pub fn of(users: Vec<User>, driver: &Driver) -> Self {
        let mut work = Self { unmarked: users, ..Self::default() };
        work.mark(driver);
        work
    }

    /// Tries again for the missing events. A late one covers the same work, and more.
    pub fn mark(&mut self, driver: &Driver) {
        for user in std::mem::take(&mut self.unmarked) {
            match user.fence(driver) {
                Fence::Ended => {}
                Fence::At(event) => self.events.push(event),
                Fence::Later => self.unmarked.push(user),
                Fence::Unknown => self.has_unknown = true,
            }
        }
    }

    /// Whether nothing more can be learned.
    pub fn is_marked(&self) -> bool {
        self.unmarked.is_empty()
    }

    /// Whether the events cover all of it.
    pub fn is_covered(&self) -> bool {
        self.is_marked() && !self.has_unknown
    }

    /// Waits for the part that the events cover.
    pub fn synchronize(&self) -> DeviceResult<()> {
        self.events.iter().try_for_each(|event| event.synchronize())
    }
}
