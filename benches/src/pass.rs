use std::iter;
use std::time::Instant;

use anyhow::Result;
use vramkit::trace::{Event, Slot, Trace};

use crate::Interface;

/// A trace's allocations, uses and frees, then a free of each block that it leaves live.
pub struct Pass {
    events: Vec<Event>,
    slots: usize,
}

impl Pass {
    pub fn new(trace: &Trace) -> Self {
        let mut events = trace.events().to_vec();
        events.retain(|&event| event != Event::Step);
        let mut owners = vec![None; trace.slots()];
        for &event in &events {
            match event {
                Event::Alloc { slot, stream, .. } => owners[slot.index()] = Some(stream),
                Event::Free { slot, .. } => owners[slot.index()] = None,
                Event::Use { .. } | Event::Step => {}
            }
        }
        let left = (0..).map(Slot).zip(owners);
        events.extend(left.filter_map(|(slot, owner)| Some(Event::Free { slot, stream: owner? })));
        Self { events, slots: trace.slots() }
    }

    /// Runs once, and gives the nanoseconds an event.
    #[inline(never)]
    pub fn time<I: Interface>(&self, interface: &mut I) -> Result<f64> {
        const CHECKED: &str = "a trace uses and frees only live blocks";
        let mut live = Vec::from_iter(iter::repeat_with(|| None).take(self.slots));
        let start = Instant::now();
        for &event in &self.events {
            match event {
                Event::Alloc { slot, bytes, stream } => {
                    live[slot.index()] = Some(interface.allocate(stream.index(), bytes)?);
                }
                Event::Use { slot, stream } => {
                    let block = live[slot.index()].as_ref().expect(CHECKED);
                    // SAFETY: the table has only live blocks of this interface.
                    unsafe { interface.record_use(stream.index(), block) }?;
                }
                Event::Free { slot, stream } => {
                    let block = live[slot.index()].take().expect(CHECKED);
                    // SAFETY: the block just left the table, and a pass queues no work.
                    unsafe { interface.free(stream.index(), block) }?;
                }
                Event::Step => {}
            }
        }
        Ok(start.elapsed().as_nanos() as f64 / self.events.len() as f64)
    }
}
