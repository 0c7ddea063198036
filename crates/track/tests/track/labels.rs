//! The figures of each label, and their place in the out-of-memory error.

use std::thread;

use vramkit_core::{Error, Holding, Label};

use crate::rig::{Blocks, MIB, pooled, scripted, total_peak_live};

#[test]
fn a_scope_s_peak_covers_the_scopes_within_it_but_is_not_their_sum() {
    let (tracker, stream) = scripted(0);
    Label::scope("model", || {
        stream.take(1).unwrap();
        for (layer, bytes) in [("layer 1", 10), ("layer 2", 20)] {
            stream.give(Label::scope(layer, || stream.take(bytes)).unwrap()).unwrap();
        }
    });
    stream.take(100).unwrap();
    let labels = tracker.labels();
    let found = labels.iter().map(|(label, &totals)| (label.as_str(), total_peak_live(totals)));
    let expected = [
        ("", [100, 100, 100]),
        ("model", [31, 21, 1]),
        ("model/layer 1", [10, 10, 0]),
        ("model/layer 2", [20, 20, 0]),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(tracker.label("never used").total, 0);

    tracker.reset_peaks();
    assert_eq!([tracker.totals().peak, tracker.label("model").peak], [101, 1]);
}

#[test]
fn a_block_keeps_its_label_whoever_frees_it() {
    let (tracker, stream) = scripted(0);
    let block = Label::scope("loader", || stream.take(8)).unwrap();
    thread::spawn(move || Label::scope("trainer", || stream.give(block))).join().unwrap().unwrap();
    assert_eq!(total_peak_live(tracker.label("loader")), [8, 8, 0]);
    assert_eq!(tracker.labels().len(), 1);
}

#[test]
fn labels_past_the_bound_count_as_the_scope_around_them() {
    let (tracker, stream) = scripted(0);
    Label::scope("server", || {
        for request in 0..70_000 {
            stream.give(Label::scope(request, || stream.take(1)).unwrap()).unwrap();
        }
        Label::scope("late", || stream.take(1)).unwrap();
    });
    assert_eq!(tracker.labels().len(), 65_536);
    assert_eq!(tracker.label("server").total, 70_001);
    assert_eq!(tracker.live_blocks()[0].label.as_str(), "server");
}

#[test]
fn the_out_of_memory_error_names_the_largest_holders() {
    let stream = pooled().stream().unwrap();
    let blocks = [("a", 2), ("b", 2), ("c", 4), ("d", 6), ("e", 8), ("cache", 20), ("cache", 10)];
    for (label, mebibytes) in blocks {
        Label::scope(label, || stream.take(mebibytes * MIB)).unwrap();
    }
    let Err(Error::OutOfMemory(report)) = stream.take(32 * MIB) else { panic!("it cannot fit") };
    let label = Label::scope("cache", Label::current);
    assert_eq!(
        report.holdings[0],
        Holding { label, blocks: 2, bytes: 30 * MIB, largest: 20 * MIB }
    );
    let labels = Vec::from_iter(report.holdings.iter().map(|holding| holding.label.as_str()));
    assert_eq!(labels, ["cache", "e", "d", "c", "a"]);
    assert!(report.to_string().contains("\n  cache: 30.0 MiB in 2 blocks of up to 20.0 MiB\n"));
}
