//! The streams that exist, and which one a handle names.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use vramkit_core::{DeviceResult, RawStream};

use crate::capture::Branch;
use crate::clock::Clock;
use crate::machine::State;
use crate::timeline::Timeline;
use crate::{Fault, Handle};

const FIRST_HANDLE: usize = 0x100;
const LOCK_FREE_HANDLES: usize = 1 << 16;

/// A number for the calling thread. It has no destructor, so it still works as the thread exits.
pub(crate) fn this_thread() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static THREAD: LazyCell<u64> = const { LazyCell::new(|| THREADS.fetch_add(1, Relaxed)) };
    }
    THREAD.with(|thread| **thread)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
    Destroyed,
}

pub(crate) struct Stream {
    pub device: usize,
    pub kind: Kind,
    pub line: usize,
    /// All that its next launch follows.
    pub clock: Clock,
    pub branch: Option<Branch>,
    /// When its queued work ends, in simulated time.
    pub time: Duration,
}

impl Stream {
    pub fn follows_legacy(&self) -> bool {
        matches!(self.kind, Kind::PerThread | Kind::Blocking)
    }
}

/// Streams by index. A device's legacy stream has the device's own index.
#[derive(Default)]
pub(crate) struct Streams {
    all: Vec<Stream>,
    destroyed: Vec<usize>,
    /// By device and thread.
    per_thread: HashMap<(usize, u64), usize>,
    /// How many per-thread streams the last sweep had to keep. The next waits for twice as many.
    kept_by_sweep: usize,
}

impl Streams {
    pub fn new(devices: usize, timeline: &mut Timeline) -> Self {
        let mut streams = Self::default();
        for device in 0..devices {
            streams.add(device, Kind::Legacy, timeline);
        }
        streams
    }

    fn add(&mut self, device: usize, kind: Kind, timeline: &mut Timeline) -> usize {
        let line = timeline.open_line();
        let (clock, branch, time) = Default::default();
        let stream = Stream { device, kind, line, clock, branch, time };
        let index = self.destroyed.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(old) => *old = stream,
            None => self.all.push(stream),
        }
        index
    }

    fn remove(&mut self, index: usize, timeline: &mut Timeline) {
        self[index].kind = Kind::Destroyed;
        timeline.close_line(self[index].line);
        self.destroyed.push(index);
    }

    fn of_this_thread(&mut self, device: usize, timeline: &mut Timeline) -> usize {
        let key = (device, this_thread());
        if let Some(&index) = self.per_thread.get(&key) {
            return index;
        }
        if self.per_thread.len() > 2 * self.kept_by_sweep {
            self.sweep_per_thread(timeline);
        }
        let index = self.add(device, Kind::PerThread, timeline);
        self.per_thread.insert(key, index);
        index
    }

    /// Removes the per-thread streams that could not be told from new ones. A hook at thread exit
    /// would not do: other thread-local destructors may use the stream after it.
    fn sweep_per_thread(&mut self, timeline: &mut Timeline) {
        let is_as_new = |stream: &Stream| {
            let legacy = &self.all[stream.device].clock;
            stream.branch.is_none()
                && stream.clock.entries().all(|(line, launch)| {
                    timeline.can_forget(line, launch) || legacy.includes(line, launch)
                })
        };
        let swept: Vec<_> =
            self.per_thread.extract_if(|_, index| is_as_new(&self.all[*index])).collect();
        for (_, index) in swept {
            self.remove(index, timeline);
        }
        self.kept_by_sweep = self.per_thread.len();
    }
}

impl Index<usize> for Streams {
    type Output = Stream;

    fn index(&self, index: usize) -> &Stream {
        &self.all[index]
    }
}

impl IndexMut<usize> for Streams {
    fn index_mut(&mut self, index: usize) -> &mut Stream {
        &mut self.all[index]
    }
}

impl State {
    pub fn create_stream(&mut self, device: usize, kind: Kind) -> RawStream {
        self.objects(device).streams += 1;
        RawStream(FIRST_HANDLE + self.streams.add(device, kind, &mut self.timeline))
    }

    pub fn destroy_stream(&mut self, device: usize, handle: RawStream) -> DeviceResult<()> {
        let index = self.find_created_stream(device, handle)?;
        self.leave_capture(index);
        self.streams.remove(index, &mut self.timeline);
        self.objects(device).streams -= 1;
        Ok(())
    }

    pub fn find_stream(&mut self, device: usize, handle: RawStream) -> DeviceResult<usize> {
        match handle {
            _ if handle.is_legacy() => Ok(device),
            RawStream::PER_THREAD => Ok(self.streams.of_this_thread(device, &mut self.timeline)),
            _ => self.find_created_stream(device, handle),
        }
    }

    fn find_created_stream(&mut self, device: usize, handle: RawStream) -> DeviceResult<usize> {
        let index = handle.0.wrapping_sub(FIRST_HANDLE);
        match self.streams.all.get(index).map(|stream| (stream.kind, stream.device)) {
            Some((Kind::Blocking | Kind::NonBlocking, owner)) if owner == device => Ok(index),
            Some((Kind::Destroyed, _)) => Err(self.faults.refuse(Fault::DestroyedStream(handle))),
            _ => Err(self.faults.unknown(Handle::Stream(handle))),
        }
    }
}

/// The device of each live stream, plus one, by handle. It is read without the lock.
pub(crate) struct LiveHandles(Box<[AtomicU8]>);

impl Default for LiveHandles {
    fn default() -> Self {
        Self((0..LOCK_FREE_HANDLES).map(|_| AtomicU8::new(0)).collect())
    }
}

impl LiveHandles {
    pub fn set(&self, stream: RawStream, device: Option<usize>) {
        if let Some(owner) = self.0.get(stream.0) {
            owner.store(device.map_or(0, |device| device as u8 + 1), Release);
        }
    }

    #[inline]
    pub fn contains(&self, device: usize, stream: RawStream) -> bool {
        stream.0 <= RawStream::PER_THREAD.0
            || self.0.get(stream.0).is_some_and(|owner| owner.load(Acquire) == device as u8 + 1)
    }
}
