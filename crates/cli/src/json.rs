//! A replay's outcome for programs.

use serde_json::{Map, Value, json};

use crate::arguments::ReplayArguments;
use crate::outcome::Outcome;

pub fn object(outcome: &Outcome, arguments: &ReplayArguments) -> Value {
    let recorded: Map<_, _> =
        outcome.recorded.iter().map(|peer| (peer.peer.clone(), peer.held_bytes.into())).collect();
    json!({
        "trace": outcome.name,
        "device": arguments.device.to_string(),
        "limit_bytes": arguments.limit,
        "events": outcome.summary.events,
        "peak_live_bytes": outcome.summary.peak_live_bytes,
        "peak_held_bytes": outcome.peak_held_bytes,
        "waste": outcome.waste(outcome.peak_held_bytes),
        "recorded_h100_held_bytes": recorded,
    })
}
