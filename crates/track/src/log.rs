//! The timed log.

use std::collections::VecDeque;
use std::time::Instant;

/// One allocation or free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// When the host made the call. It is never earlier than the record before.
    pub at: Instant,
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

pub struct LogBook {
    /// Holds one record too many, so that taking back the newest loses none.
    records: VecDeque<Record>,
    capacity: usize,
    written: u64,
}

impl LogBook {
    pub fn new(capacity: usize) -> Self {
        Self { records: VecDeque::new(), capacity, written: 0 }
    }

    #[inline]
    pub fn push(&mut self, record: Record) {
        if self.records.len() > self.capacity {
            self.records.pop_front();
        }
        self.records.push_back(record);
        self.written += 1;
    }

    /// Takes back the record of a free that failed.
    pub fn retract_free(&mut self, id: u64) {
        let is_its_free = |record: &Record| record.id == id && record.bytes < 0;
        if let Some(index) = self.records.iter().rposition(is_its_free) {
            self.records.remove(index);
        }
        // With no log at all, nothing was written.
        self.written = self.written.saturating_sub(1);
    }

    pub fn copy(&self) -> Log {
        let spare = self.records.len().saturating_sub(self.capacity);
        // Threads read the clock before they take the lock, so one may overtake another.
        let records = self.records.iter().skip(spare).scan(None, |latest, &record| {
            *latest = Some(record.at).max(*latest);
            latest.map(|at| Record { at, ..record })
        });
        let records = Vec::from_iter(records);
        Log { dropped: self.written - records.len() as u64, records }
    }
}
