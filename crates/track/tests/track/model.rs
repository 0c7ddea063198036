//! Random calls against a model that only lists what happened.

use proptest::prelude::*;
use proptest::sample::Index;
use vramkit_core::{Block, Label};
use vramkit_trace::{Limits, read_trace};
use vramkit_track::{Totals, Tracker};

use crate::rig::{Blocks, Scripted};

const LABELS: [&str; 5] = ["", "a", "a/x", "a/y", "ab"];

#[derive(Clone, Debug)]
enum Call {
    Take {
        bytes: u64,
        label: &'static str,
        fails: bool,
    },
    /// Of any block so far, live or not.
    Give {
        block: Index,
        fails: bool,
    },
    ReplaceStream,
}

fn call() -> impl Strategy<Value = Call> {
    let fails = || prop::bool::weighted(0.15);
    prop_oneof![
        4 => (1..1000u64, prop::sample::select(&LABELS[..]), fails())
            .prop_map(|(bytes, label, fails)| Call::Take { bytes, label, fails }),
        6 => (any::<Index>(), fails()).prop_map(|(block, fails)| Call::Give { block, fails }),
        1 => Just(Call::ReplaceStream),
    ]
}

struct Taken {
    block: Block,
    label: &'static str,
    is_live: bool,
}

/// The counters that these changes in size add up to.
fn totals_of(changes: impl Iterator<Item = i64>) -> Totals {
    changes.fold(Totals::default(), |sum, change| {
        let live = sum.live.checked_add_signed(change).unwrap();
        Totals {
            total: sum.total + change.max(0) as u64,
            peak: sum.peak.max(live),
            live,
            allocations: sum.allocations + u64::from(change > 0),
        }
    })
}

proptest! {
    #[test]
    fn the_tracker_agrees_with_the_model(
        capacity in 1..80usize,
        calls in prop::collection::vec(call(), 0..120),
    ) {
        let inner = Scripted::new(16);
        let tracker = Tracker::builder(inner.clone()).log(capacity).build();
        let (mut stream, recording) = (tracker.stream()?, tracker.record(Vec::new())?);
        let (mut taken, mut changes) = (Vec::<Taken>::new(), Vec::<(u64, i64)>::new());
        for call in calls {
            match call {
                Call::Take { bytes, label, fails } => {
                    fails.then(|| inner.fail_next_call());
                    let outcome = Label::scope(label, || stream.take(bytes));
                    prop_assert_eq!(outcome.is_err(), fails);
                    if let Ok(block) = outcome {
                        taken.push(Taken { block, label, is_live: true });
                        changes.push((taken.len() as u64, bytes.next_multiple_of(16) as i64));
                    }
                }
                Call::Give { block, fails } if !taken.is_empty() => {
                    let index = block.index(taken.len());
                    let Taken { block, is_live, .. } = &mut taken[index];
                    (fails && *is_live).then(|| inner.fail_next_call());
                    let is_freed = stream.give(*block).is_ok();
                    prop_assert_eq!(is_freed, *is_live && !fails);
                    *is_live &= !is_freed;
                    changes.extend(is_freed.then_some((index as u64 + 1, -(block.bytes as i64))));
                }
                _ => stream = tracker.stream()?,
            }
            prop_assert_eq!(tracker.totals(), totals_of(changes.iter().map(|change| change.1)));
        }

        for scope in LABELS {
            let within = |label: &str| label == scope || label.starts_with(&format!("{scope}/"));
            let own = changes.iter().filter(|(id, _)| within(taken[*id as usize - 1].label));
            prop_assert_eq!(tracker.label(scope), totals_of(own.map(|change| change.1)));
        }
        let live = (1..).zip(&taken).filter(|(_, taken)| taken.is_live);
        let live = Vec::from_iter(live.map(|(id, taken)| (id, taken.block.ptr)));
        let found = tracker.live_blocks();
        prop_assert_eq!(&Vec::from_iter(found.iter().map(|block| (block.id, block.ptr))), &live);
        prop_assert_eq!(inner.script().freed.len(), taken.len() - live.len());

        let (log, dropped) = (tracker.log(), changes.len().saturating_sub(capacity));
        let records = Vec::from_iter(log.records.iter().map(|record| (record.id, record.bytes)));
        prop_assert_eq!((&records[..], log.dropped), (&changes[dropped..], dropped as u64));

        let trace = read_trace(&recording.finish()?[..], Limits::default())?;
        let events = trace.events().iter();
        let is_change = |event: &&_| !matches!(event, vramkit_trace::Event::Use { .. });
        prop_assert_eq!(events.filter(is_change).count(), changes.len());
    }
}
