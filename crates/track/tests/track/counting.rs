//! Totals, ids, the log and what passes through.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

use vramkit_core::{
    Alignment, Allocator, Block, Direct, Label, Refusal, Region, RegionVisitor, Request, Stream,
};
use vramkit_sim::SimDevice;
use vramkit_track::{Aligning, Log, Totals, Tracker};

use crate::rig::{Blocks, Scripted, logged, pooled, scripted, total_peak_live};

#[test]
fn a_block_that_is_freed_before_the_next_adds_to_the_total_alone() {
    for (first, second, figures) in [(4, 12, [16, 12, 12]), (12, 4, [16, 12, 4])] {
        let (tracker, stream) = scripted(8);
        stream.give(stream.take(first).unwrap()).unwrap();
        stream.take(second).unwrap();
        assert_eq!(total_peak_live(tracker.totals()), figures);
        assert_eq!(logged(&tracker), [first as i64, -(first as i64), second as i64]);
        assert_eq!(Vec::from_iter(tracker.log().records.iter().map(|record| record.id)), [1, 1, 2]);
    }
}

#[test]
fn failed_requests_and_empty_blocks_count_nothing_and_take_no_id() {
    let (tracker, stream) = scripted(8);
    tracker.inner().fail_next_call();
    assert!(stream.take(12).is_err());
    assert_eq!(stream.take(0).unwrap(), Block::EMPTY);
    stream.declare(Block::EMPTY).unwrap();
    stream.give(Block::EMPTY).unwrap();
    assert_eq!((tracker.totals(), tracker.log()), (Totals::default(), Log::default()));
    stream.take(1).unwrap();
    assert_eq!(tracker.live_blocks()[0].id, 1);
}

#[test]
fn the_granted_size_is_counted_and_both_are_reported() {
    let tracker = pooled();
    let buffer = tracker.stream().unwrap().unspecified::<u8>(1000).unwrap();
    let live = tracker.live_blocks();
    let block = live.at(buffer.ptr()).unwrap();
    assert_eq!((block.id, block.requested, block.granted), (1, 1000, 1024));
    assert_eq!(total_peak_live(tracker.totals()), [1024; 3]);
}

#[test]
fn trackers_count_only_their_own_traffic_and_may_stack() {
    let whole = pooled();
    let part = Tracker::new(whole.clone());
    let _untracked = whole.inner().stream().unwrap().unspecified::<u8>(512).unwrap();
    let _outside = whole.stream().unwrap().unspecified::<u8>(1024).unwrap();
    let inside = part.stream().unwrap().unspecified::<u8>(2048).unwrap();
    assert_eq!([whole.totals().live, part.totals().live], [3072, 2048]);
    drop(inside);
    assert_eq!([whole.totals().live, part.totals().live], [1024, 0]);
}

#[test]
fn a_full_log_keeps_the_newest_and_reading_it_changes_nothing() {
    let (tracker, stream) = scripted(3);
    (1..=5).for_each(|bytes| stream.give(stream.take(bytes).unwrap()).unwrap());
    let log = tracker.log();
    assert_eq!((logged(&tracker), log.dropped), (vec![-4, 5, -5], 7));
    assert!(!log.records[2].at.is_zero());
    assert_eq!(tracker.log(), log);
    assert_eq!(total_peak_live(tracker.totals()), [15, 5, 0]);
}

#[test]
fn the_total_stops_at_its_largest_value() {
    let (tracker, stream) = scripted(0);
    for _ in 0..5 {
        tracker.inner().script().next = 1;
        stream.give(stream.take(1 << 62).unwrap()).unwrap();
    }
    assert_eq!(total_peak_live(tracker.totals()), [u64::MAX, 1 << 62, 0]);
}

#[test]
fn threads_get_distinct_ids_an_exact_peak_and_a_log_in_order() {
    let (tracker, stream) = scripted(usize::MAX);
    let all_taken = Barrier::new(4);
    let work = || {
        let blocks = Vec::from_iter((0..500).map(|_| stream.take(10).unwrap()));
        all_taken.wait();
        blocks.into_iter().for_each(|block| stream.give(block).unwrap());
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(total_peak_live(tracker.totals()), [20_000, 20_000, 0]);
    let records = tracker.log().records;
    assert!(records.iter().filter(|record| record.bytes > 0).map(|record| record.id).eq(1..=2000));
    assert!(records.is_sorted_by_key(|record| record.at));
}

#[test]
fn a_buffer_outlives_every_handle_and_the_last_drop_reports_the_leaks() {
    let (send, reports) = mpsc::channel();
    let inner = Scripted::new(1);
    let report = move |leaks| send.send(leaks).unwrap();
    let stream = Stream::new(Tracker::builder(inner.clone()).on_leaks(report).build()).unwrap();
    let buffer = stream.unspecified::<u8>(100).unwrap();
    Label::scope("cache", || (1..=6).for_each(|n| drop(stream.take(n))));
    stream.take(30).unwrap();
    drop(stream);
    assert!(reports.try_recv().is_err());
    drop(buffer);
    assert_eq!(inner.script().freed.len(), 1);
    assert_eq!(
        reports.try_recv().unwrap().to_string(),
        "51 B is live\n  no label: 30 B in 1 block (#8)\n  \
         cache: 21 B in 6 blocks of up to 6 B (#2, #3, #4, #5, #6, …)"
    );
}

#[test]
fn a_tracker_without_leaks_reports_none() {
    let (send, reports) = mpsc::channel();
    let tracker = Tracker::builder(Scripted::new(1)).on_leaks(move |all| send.send(all).unwrap());
    drop(tracker.build().stream().unwrap().unspecified::<u8>(1).unwrap());
    assert_eq!(reports.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn the_inner_allocator_gets_the_whole_request_and_its_own_block() {
    let (tracker, stream) = scripted(0);
    let request = Request::new(7).aligned(Alignment::of_bytes::<4096>()).in_one_piece();
    let block = tracker.allocate(stream.lane(), request).unwrap();
    stream.declare(block).unwrap();
    stream.give(block).unwrap();
    let (script, own) = (tracker.inner().script(), [Block { token: !block.ptr.0, ..block }]);
    assert_eq!(script.requests, [request]);
    assert_eq!([&script.used, &script.freed], [&own, &own]);
}

#[derive(Default)]
struct Regions(Mutex<Vec<Region>>);

impl RegionVisitor for Regions {
    fn mapped(&self, region: Region) -> Result<(), Refusal> {
        self.0.lock().unwrap().push(region);
        Ok(())
    }

    fn unmapping(&self, region: Region) {
        self.0.lock().unwrap().retain(|known| *known != region);
    }
}

#[test]
fn visitors_come_and_go_through_the_wrappers() {
    fn check(tracker: Tracker<impl Allocator>) {
        let (adapter, regions) = (Aligning::new(tracker).unwrap(), Arc::new(Regions::default()));
        let id = adapter.inner().add_visitor(regions.clone()).unwrap();
        let ptr = adapter.allocate(100, 0, 0).0;
        let covers = |region: &Region| (region.ptr.0..region.ptr.0 + region.bytes).contains(&ptr);
        assert!(regions.0.lock().unwrap().iter().any(covers));
        adapter.inner().remove_visitor(id).unwrap();
        assert_eq!(*regions.0.lock().unwrap(), []);
    }
    check(pooled());
    check(Tracker::new(Direct::new(SimDevice::default())));
}
