use std::io::Read;

use crate::table::{Cell, read_rows};
use crate::{Limits, ReadError};

/// What another allocator was measured to do on one trace.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerResult {
    /// The trace's name.
    pub trace: String,
    /// The allocator's name.
    pub peer: String,
    /// The trace's peak of live bytes.
    pub peak_live_bytes: u64,
    /// The most it took from the driver by default. An allocator that is given its size has none.
    pub held_bytes: Option<u64>,
    /// The least memory in which it still ran the trace.
    pub smallest_limit_bytes: u64,
    /// The time of its first pass, if that was measured.
    pub first_pass_ms: Option<f64>,
    /// The time of an event in a later pass, if that was measured.
    pub ns_per_event: Option<f64>,
}

/// Reads CSV whose columns are named as the fields of [`PeerResult`]. It may be saved in any way
/// that [`read_trace`](crate::read_trace) accepts.
pub fn read_peers(file: impl Read, limits: Limits) -> Result<Vec<PeerResult>, ReadError> {
    let columns = [
        "trace",
        "peer",
        "peak_live_bytes",
        "held_bytes",
        "smallest_limit_bytes",
        "first_pass_ms",
        "ns_per_event",
    ];
    let mut results = Vec::new();
    read_rows(file, limits, columns, |_, [trace, peer, live, held, limit, first_pass, event]| {
        results.push(PeerResult {
            trace: trace.text()?.into(),
            peer: peer.text()?.into(),
            peak_live_bytes: live.whole_number()?,
            held_bytes: held.optional(Cell::whole_number)?,
            smallest_limit_bytes: limit.whole_number()?,
            first_pass_ms: first_pass.optional(Cell::decimal)?,
            ns_per_event: event.optional(Cell::decimal)?,
        });
        Ok(())
    })?;
    Ok(results)
}
