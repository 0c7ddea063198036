use std::collections::{BTreeMap, BTreeSet};

use crate::lane::LaneId;

/// The lanes that have memory to spare, by the longest free range that each has reported.
#[derive(Default)]
pub struct Donors {
    ranked: BTreeSet<(u64, LaneId)>,
    offers: BTreeMap<LaneId, u64>,
}

impl Donors {
    pub fn offer(&mut self, lane: LaneId, len: u64) {
        if let Some(former) = self.offers.insert(lane, len) {
            self.ranked.remove(&(former, lane));
        }
        self.ranked.insert((len, lane));
    }

    pub fn withdraw(&mut self, lane: LaneId) {
        if let Some(len) = self.offers.remove(&lane) {
            self.ranked.remove(&(len, lane));
        }
    }

    /// The best offer that is not `asker`'s own.
    pub fn best(&self, asker: LaneId) -> Option<(u64, LaneId)> {
        self.ranked.iter().rev().copied().find(|&(_, lane)| lane != asker)
    }
}
