use crate::lane::LaneId;

/// The lanes that have memory to spare, sorted by the longest free range that each has reported.
#[derive(Default)]
pub struct Donors(Vec<(u64, LaneId)>);

impl Donors {
    pub fn offer(&mut self, lane: LaneId, len: u64) {
        self.withdraw(lane);
        self.0.insert(self.0.partition_point(|&other| other < (len, lane)), (len, lane));
    }

    pub fn withdraw(&mut self, lane: LaneId) {
        if let Some(index) = self.0.iter().rposition(|&(_, other)| other == lane) {
            self.0.remove(index);
        }
    }

    /// The best offer that is not `asker`'s own.
    pub fn best(&self, asker: LaneId) -> Option<(u64, LaneId)> {
        self.0.iter().rev().copied().find(|&(_, lane)| lane != asker)
    }
}
