//! The timed log.

use std::collections::VecDeque;
use std::time::Duration;

/// One allocation or free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// The time from the tracker's making to the call. It is never less than in the record before.
    pub at: Duration,
    /// The block's id.
    pub id: u64,
    /// The granted size: positive for an allocation and negative for a free.
    pub bytes: i64,
}

/// A copy of a tracker's log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// The newest records, oldest first.
    pub records: Vec<Record>,
    /// How many older ones had to make room for them.
    pub dropped: u64,
}

/// Reads the processor's counter where that is steady, at half the cost of the system's clock.
pub struct Clock {
    source: quanta::Clock,
    start: u64,
}

impl Clock {
    pub fn start() -> Self {
        let source = quanta::Clock::new();
        Self { start: source.raw(), source }
    }

    #[inline]
    pub fn ticks(&self) -> u64 {
        self.source.raw()
    }
}

/// A [`Record`] whose time is still in ticks.
#[derive(Clone, Copy)]
pub struct Line {
    pub ticks: u64,
    pub id: u64,
    pub bytes: i64,
}

#[derive(Clone, Default)]
pub struct LogBook {
    /// Holds one too many, so that taking back the newest loses none.
    lines: VecDeque<Line>,
    capacity: usize,
    written: u64,
}

impl LogBook {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, line: Line) {
        if self.lines.len() > self.capacity {
            self.lines.pop_front();
        }
        self.lines.push_back(line);
        self.written += 1;
    }

    /// Takes back the record of a free that failed.
    pub fn retract_free(&mut self, id: u64) {
        if let Some(index) = self.lines.iter().rposition(|line| line.id == id && line.bytes < 0) {
            self.lines.remove(index);
        }
        // With no log at all, nothing was written.
        self.written = self.written.saturating_sub(1);
    }

    pub fn read(&self, clock: &Clock) -> Log {
        let spare = self.lines.len().saturating_sub(self.capacity);
        let mut latest = clock.start;
        let records = Vec::from_iter(self.lines.iter().skip(spare).map(|line| {
            // Threads read the clock before they take the lock, so one may overtake another.
            latest = latest.max(line.ticks);
            Record { at: clock.source.delta(clock.start, latest), id: line.id, bytes: line.bytes }
        }));
        Log { dropped: self.written - records.len() as u64, records }
    }
}
