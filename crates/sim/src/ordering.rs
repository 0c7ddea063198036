//! Events, and the waits of streams and of the host.

use std::mem::take;
use std::time::Duration;

use vramkit_core::{DeviceResult, RawEvent, RawStream};

use crate::Handle;
use crate::capture::Branch;
use crate::clock::Clock;
use crate::machine::State;
use crate::streams::Kind;
use crate::timeline::Launch;

pub(crate) struct Event {
    device: usize,
    point: Point,
    pub is_timed: bool,
    /// The simulated time of its stream when it was last recorded.
    pub time: Option<Duration>,
}

/// What an event stands for.
#[derive(Clone)]
enum Point {
    After(Clock),
    InCapture(Branch),
}

impl State {
    pub fn create_event(&mut self, device: usize) -> RawEvent {
        let event = RawEvent(self.new_id() as usize);
        let point = Point::After(Clock::default());
        self.events.insert(event, Event { device, point, is_timed: false, time: None });
        self.objects(device).events += 1;
        event
    }

    pub fn destroy_event(&mut self, device: usize, event: RawEvent) -> DeviceResult<()> {
        self.own_event(device, event)?;
        self.events.remove(&event);
        self.objects(device).events -= 1;
        Ok(())
    }

    pub fn record(&mut self, device: usize, event: RawEvent, on: RawStream) -> DeviceResult<()> {
        let index = self.usable_stream(device, on)?;
        let point = match self.streams[index].branch.clone() {
            Some(branch) => Point::InCapture(branch),
            None => Point::After(self.queued_on(index)),
        };
        let time = Some(self.streams[index].time);
        let event = self.own_event(device, event)?;
        (event.point, event.time) = (point, time);
        Ok(())
    }

    pub fn wait(&mut self, device: usize, stream: RawStream, event: RawEvent) -> DeviceResult<()> {
        let index = self.usable_stream(device, stream)?;
        match (self.point_of(event)?, self.capture_of(index)) {
            (Point::After(work), None) => {
                self.follow_implicitly(index);
                let clock = &self.streams[index].clock;
                let stalls = work.entries().any(|(line, launch)| {
                    !self.timeline.has_ended(line, launch) && !clock.includes(line, launch)
                });
                self.devices[device].counters.stream_waits += u64::from(stalls);
                self.follow(index, &work);
                let time = self.events[&event].time.unwrap_or_default();
                self.streams[index].time = self.streams[index].time.max(time);
                Ok(())
            }
            (Point::InCapture(branch), own) if own.is_none_or(|own| own == branch.capture) => {
                self.join_capture(index, &branch)
            }
            (_, own) => Err(self.ruin(own, "its stream waited for an event from outside it")),
        }
    }

    pub fn has_ended(&mut self, device: usize, event: RawEvent) -> DeviceResult<bool> {
        let work = self.work_of(event)?;
        let ended = self.timeline.have_ended(&work);
        if ended {
            self.wait_for(device, &work);
        }
        Ok(ended)
    }

    pub fn synchronize_event(&mut self, device: usize, event: RawEvent) -> DeviceResult<()> {
        let work = self.work_of(event)?;
        self.wait_for(device, &work);
        Ok(())
    }

    pub fn synchronize_stream(&mut self, device: usize, stream: RawStream) -> DeviceResult<()> {
        let index = self.usable_stream(device, stream)?;
        if let Some(capture) = self.capture_of(index) {
            return Err(self.ruin([capture], "the host waited for its stream"));
        }
        let work = self.queued_on(index);
        self.wait_for(device, &work);
        Ok(())
    }

    pub fn synchronize(&mut self, device: usize) -> DeviceResult<()> {
        self.forbid_captures("the host waited for the whole device", |recording| {
            recording.device == device
        })?;
        self.wait_for_device(device);
        Ok(())
    }

    pub fn wait_for_device(&mut self, device: usize) {
        let work = take(&mut self.devices[device].all_work);
        self.wait_for(device, &work);
    }

    /// Takes the stream's next place in the order of all work.
    pub fn begin_launch(&mut self, index: usize) -> Launch {
        self.follow_implicitly(index);
        let stream = &mut self.streams[index];
        let launch = self.timeline.launch(stream.line);
        stream.clock.include(stream.line, launch.number);
        let device = &mut self.devices[stream.device];
        device.all_work.include(stream.line, launch.number);
        if stream.follows_legacy() {
            device.blocking_work.include(stream.line, launch.number);
        }
        launch
    }

    /// Makes the stream's later work follow `work`, and so too whatever follows the stream.
    pub fn follow(&mut self, index: usize, work: &Clock) {
        let stream = &mut self.streams[index];
        stream.clock.join(work);
        self.timeline.prune(&mut stream.clock);
        let device = &mut self.devices[stream.device];
        device.all_work.join(work);
        if stream.follows_legacy() {
            device.blocking_work.join(work);
        }
    }

    /// All the work that ends before the stream is idle.
    pub fn queued_on(&mut self, index: usize) -> Clock {
        self.follow_implicitly(index);
        self.timeline.prune(&mut self.streams[index].clock);
        self.streams[index].clock.clone()
    }

    /// The legacy stream and the blocking streams follow each other.
    pub fn follow_implicitly(&mut self, index: usize) {
        let device = self.streams[index].device;
        if self.streams[index].kind == Kind::Legacy {
            self.streams[index].clock.join(&take(&mut self.devices[device].blocking_work));
        } else if self.streams[index].follows_legacy() {
            let mut legacy = take(&mut self.streams[device].clock);
            self.timeline.prune(&mut legacy);
            self.streams[index].clock.join(&legacy);
            self.streams[device].clock = legacy;
        }
    }

    fn wait_for(&mut self, device: usize, work: &Clock) {
        self.devices[device].counters.host_waits += u64::from(!self.timeline.have_ended(work));
        let ended = self.timeline.learn(work);
        self.apply(ended);
    }

    pub fn own_event(&mut self, device: usize, event: RawEvent) -> DeviceResult<&mut Event> {
        let found = self.events.get_mut(&event).filter(|found| found.device == device);
        found.ok_or_else(|| self.faults.unknown(Handle::Event(event)))
    }

    fn point_of(&mut self, event: RawEvent) -> DeviceResult<Point> {
        match self.events.get(&event).map(|event| event.point.clone()) {
            None => Err(self.faults.unknown(Handle::Event(event))),
            Some(Point::InCapture(branch)) if !self.recordings.contains_key(&branch.capture) => {
                let why = format!("{event:?} was last recorded in a capture that has ended");
                Err(self.faults.invalid(why))
            }
            Some(point) => Ok(point),
        }
    }

    fn work_of(&mut self, event: RawEvent) -> DeviceResult<Clock> {
        match self.point_of(event)? {
            Point::After(work) => Ok(work),
            Point::InCapture(branch) => {
                Err(self.ruin([branch.capture], "the host asked about an event recorded in it"))
            }
        }
    }
}
