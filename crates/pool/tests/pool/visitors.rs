//! Visitors see every mapping come and go, whatever they do in return.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use vramkit_core::{
    Allocator, Direct, Error, RawStream, Refusal, Region, RegionVisitor, Request, Stream,
};
use vramkit_sim::{Call, CaptureMode};

use crate::placement::comb;
use crate::rig::{Filled, KIB, MIB, Rig, assert_clean, stalled};

type Log = Arc<Mutex<Vec<String>>>;
type Reaction = Box<dyn FnMut(usize) -> Result<(), Refusal> + Send>;

#[derive(Default)]
struct Watcher {
    name: &'static str,
    log: Log,
    regions: Mutex<BTreeSet<Region>>,
    /// Runs before a region is accepted, with the number that are known.
    reaction: Mutex<Option<Reaction>>,
}

impl Watcher {
    fn named(name: &'static str, log: &Log) -> Arc<Self> {
        Arc::new(Self { name, log: log.clone(), ..Self::default() })
    }

    fn reacting(reaction: impl FnMut(usize) -> Result<(), Refusal> + Send + 'static) -> Arc<Self> {
        Arc::new(Self { reaction: Mutex::new(Some(Box::new(reaction))), ..Self::default() })
    }

    fn count(&self) -> u64 {
        self.regions.lock().unwrap().len() as u64
    }

    fn calls(&self) -> String {
        std::mem::take(&mut *self.log.lock().unwrap()).join(" ")
    }

    /// How many regions the block has, which must cover it with no gap or overlap.
    #[track_caller]
    fn pieces_of(&self, block: &Filled) -> usize {
        let (start, end) = (block.ptr.0, block.ptr.0 + block.bytes);
        let regions = self.regions.lock().unwrap();
        let spans = regions.iter().map(|region| (region.ptr.0, region.ptr.0 + region.bytes));
        let spans = Vec::from_iter(spans.filter(|&(from, to)| from < end && start < to));
        assert!(spans[0].0 <= start && end <= spans[spans.len() - 1].1);
        assert!(spans.windows(2).all(|pair| pair[0].1 == pair[1].0));
        spans.len()
    }
}

impl RegionVisitor for Watcher {
    fn mapped(&self, region: Region) -> Result<(), Refusal> {
        let mut reaction = self.reaction.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        reaction.as_mut().map_or(Ok(()), |react| react(self.count() as usize))?;
        let new = self.regions.lock().unwrap().insert(region);
        self.log.lock().unwrap().push(format!("{}{}", if new { "+" } else { "twice " }, self.name));
        Ok(())
    }

    fn unmapping(&self, region: Region) {
        let known = self.regions.lock().unwrap().remove(&region);
        self.log.lock().unwrap().push(format!(
            "{}{}",
            if known { "-" } else { "unknown " },
            self.name
        ));
    }
}

#[test]
fn reuse_calls_nothing_and_the_order_is_that_of_a_stack() {
    let (rig, log) = (Rig::new(), Log::default());
    let stream = rig.stream();
    let [first, second] = ["V", "W"].map(|name| Watcher::named(name, &log));
    rig.pool.add_visitor(first.clone()).unwrap();
    rig.pool.add_visitor(second).unwrap();
    for _ in 0..1000 {
        rig.cycle(&stream, KIB);
    }
    assert_eq!(first.calls(), "+V +W");
    rig.held_after_trim();
    assert_eq!(first.calls(), "-W -V");
    rig.finish(stream);
}

#[test]
fn a_late_visitor_catches_up_and_hears_of_the_pools_end() {
    let (rig, watcher) = (Rig::new(), Watcher::named("V", &Log::default()));
    let stream = rig.stream();
    let _early = [(); 2].map(|()| rig.take(&stream, 2 * MIB));
    rig.pool.add_visitor(watcher.clone()).unwrap();
    let _late = rig.take(&stream, 2 * MIB);
    rig.finish(stream);
    assert_eq!(watcher.calls(), "+V +V +V -V -V -V");
}

#[test]
fn a_removed_visitor_is_told_of_each_region_and_then_of_nothing() {
    let (rig, watcher) = (Rig::new(), Watcher::named("V", &Log::default()));
    let stream = rig.stream();
    let id = rig.pool.add_visitor(watcher.clone()).unwrap();
    let _blocks = [(); 2].map(|()| rig.take(&stream, 2 * MIB));
    rig.pool.remove_visitor(id).unwrap();
    assert!(rig.pool.remove_visitor(id).is_err());
    rig.cycle(&stream, 2 * MIB);
    rig.finish(stream);
    assert_eq!(watcher.calls(), "+V +V -V -V");
}

#[test]
fn the_pieces_of_a_stitched_block_are_announced_before_it_is_returned() {
    let (rig, watcher) = (Rig::limited(128 * MIB), Arc::<Watcher>::default());
    let stream = rig.stream();
    rig.pool.add_visitor(watcher.clone()).unwrap();
    let _kept = comb(&rig, &stream, 8, 8 * MIB, 2);
    let before = rig.device.counters();
    let block = rig.take(&stream, 50 * MIB);
    let after = rig.device.counters();
    assert_eq!(
        after.held_bytes - before.held_bytes,
        18 * MIB,
        "it has both new pages and old ones"
    );
    assert_eq!((watcher.pieces_of(&block), watcher.count()), (25, after.objects.mappings));
    rig.free(&stream, block);
    rig.held_after_trim();
    assert_eq!(watcher.count(), rig.device.counters().objects.mappings);
    rig.finish(stream);
    assert_eq!(watcher.count(), 0);
}

#[test]
fn a_block_can_be_had_in_one_piece() {
    let (rig, watcher) = (Rig::limited(64 * MIB), Arc::<Watcher>::default());
    let stream = rig.stream();
    rig.pool.add_visitor(watcher.clone()).unwrap();
    rig.cycle(&stream, 60 * MIB);
    let take = |bytes| rig.try_take(&stream, Request::new(bytes).in_one_piece());
    for bytes in [50 * MIB, 50 * MIB, 3 * MIB, KIB] {
        let block = take(bytes).unwrap();
        assert_eq!(watcher.pieces_of(&block), 1);
        rig.free(&stream, block);
    }
    assert_eq!(rig.held(), 50 * MIB);
    let _pins_the_page = take(MIB).unwrap();
    let Err(Error::OutOfMemory(report)) = take(55 * MIB) else { panic!("it cannot fit") };
    assert_eq!(report.largest_fit, 49 * MIB);
    rig.finish(stream);
}

#[test]
fn a_refusal_or_a_panic_undoes_the_request() {
    // The first size needs new pages, the second a view.
    for (bytes, panics) in [(40 * MIB, false), (40 * MIB, true), (16 * MIB, false)] {
        let (rig, earlier) = (Rig::limited(128 * MIB), Arc::<Watcher>::default());
        let stream = rig.stream();
        let _kept = comb(&rig, &stream, 8, 4 * MIB, 2);
        let refuse = move |known| match known {
            19 if panics => panic!("no room to register"),
            19 => Err("no room to register".into()),
            _ => Ok(()),
        };
        let picky = Watcher::reacting(refuse);
        rig.pool.add_visitor(earlier.clone()).unwrap();
        let id = rig.pool.add_visitor(picky.clone()).unwrap();

        let error = rig.try_take(&stream, Request::new(bytes)).unwrap_err();
        assert!(
            matches!(&error, Error::Refused(why) if why.ends_with(if panics { "panicked" } else { "register" }))
        );
        assert_eq!(
            (earlier.count(), picky.count(), rig.device.counters().objects.mappings),
            (16, 16, 16)
        );
        assert_eq!((rig.held(), rig.pool.usage().live), (32 * MIB, 16 * MIB));
        rig.pool.remove_visitor(id).unwrap();
        rig.cycle(&stream, bytes);

        assert!(rig.pool.add_visitor(picky.clone()).is_err());
        assert_eq!(picky.count(), 0);
        rig.finish(stream);
        assert!(!picky.calls().contains("unknown"));
    }
}

#[test]
fn a_visitor_may_call_back_into_the_pool() {
    let rig = Rig::new();
    let (stream, pool, inner) = (rig.stream(), rig.pool.clone(), rig.stream());
    let mut doomed = Some(rig.stream().zeroed::<u8>(1 << 20).unwrap());
    let visitor = Watcher::reacting(move |_| {
        // This is the last reference to that buffer's stream, so it closes too.
        doomed.take();
        let errors = [pool.trim(), pool.stream().map(drop), inner.zeroed::<u8>(64 << 20).map(drop)];
        errors
            .into_iter()
            .all(|error| error.is_err_and(|error| error.to_string().contains("visitor")))
            .then_some(())
            .ok_or("a call got through".into())
    });
    let id = rig.pool.add_visitor(visitor).unwrap();
    rig.cycle(&stream, 8 * MIB);
    rig.pool.remove_visitor(id).unwrap();
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(stream);
}

#[test]
fn a_visitor_may_free_in_a_capture_and_on_a_threads_own_stream() {
    let rig = Rig::new();
    let (stream, own) = (rig.stream(), rig.adopt(RawStream::PER_THREAD));
    let captured = stream.zeroed::<u8>(4 << 20).unwrap();
    let foreign = std::thread::scope(|scope| scope.spawn(|| own.zeroed::<u8>(2 << 20)).join());

    rig.device.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    let armed = Arc::new(Mutex::new(None));
    let trigger = armed.clone();
    let id = rig.pool.add_visitor(Watcher::reacting(move |_| {
        trigger.lock().unwrap().take();
        Ok(())
    }));
    *armed.lock().unwrap() = Some((captured, foreign));
    rig.cycle(&stream, 8 * MIB);
    let graph = rig.device.end_capture(stream.raw()).unwrap();

    assert_eq!((rig.pool.usage().live, rig.held_after_trim()), (0, 12 * MIB));
    drop(graph);
    assert_eq!(rig.held_after_trim(), 0);
    rig.pool.remove_visitor(id.unwrap()).unwrap();
    rig.finish((stream, own));
}

#[test]
fn a_pool_can_be_told_to_map_each_page_once() {
    let rig = Rig::with(stalled().build(), |pool| pool.limit(64 * MIB).without_stitching());
    let stream = rig.stream();
    let _kept = comb(&rig, &stream, 16, 4 * MIB, 2);
    let block = rig.take(&stream, 32 * MIB);
    rig.assert_intact(&block);
    let counters = rig.device.counters();
    assert_eq!(counters.calls(Call::Map), counters.calls(Call::CreatePage));
    rig.finish(stream);
}

#[test]
fn plain_allocations_are_regions_too() {
    fn check(allocator: impl Allocator + Clone) {
        let watcher = Watcher::named("V", &Log::default());
        let stream = Stream::new(allocator.clone()).unwrap();
        let early = stream.zeroed::<u8>(4 << 20).unwrap();
        allocator.add_visitor(watcher.clone()).unwrap();
        let late = stream.zeroed::<u8>(8 << 20).unwrap();
        assert_eq!(
            watcher.pieces_of(&Filled { ptr: late.ptr(), bytes: late.bytes(), value: 0 }),
            1
        );
        allocator
            .add_visitor(Watcher::reacting(
                |known| if known < 2 { Ok(()) } else { Err("full".into()) },
            ))
            .unwrap();
        assert!(matches!(stream.zeroed::<u8>(4 << 20), Err(Error::Refused(_))));
        drop((early, late, stream, allocator));
        assert_eq!(watcher.calls(), "+V +V +V -V -V -V");
    }
    let device = stalled().without_virtual_memory().build();
    check(Direct::new(device.clone()));
    check(vramkit_pool::Pool::new(device.clone()).unwrap());
    assert_clean(&device);
}
