//! What a replay found.

use vramkit_trace::Summary;

use crate::bundled::Recorded;

/// A trace that ran to its end.
pub struct Outcome {
    pub name: String,
    pub summary: Summary,
    pub peak_held_bytes: u64,
    pub recorded: Vec<Recorded>,
}

impl Outcome {
    /// What holding this much wastes, as a share of the live peak. Nothing live gives no share.
    pub fn waste(&self, held_bytes: u64) -> Option<f64> {
        let live = self.summary.peak_live_bytes;
        (live > 0).then(|| held_bytes.saturating_sub(live) as f64 / live as f64)
    }
}
