use vramkit_core::Allocator;

use crate::scene::{PAGE, Stream, Tenant, assert_all_is_free, leave_holes, model, spawn, streams};

/// Asks for `pages` on both streams at once, and gives the blocks that were granted.
fn miss_at_once(one: &Stream, other: &Stream, pages: u64) -> Vec<Tenant> {
    let other = other.clone();
    let rival = spawn(move || Tenant::try_new(&other, pages));
    [Tenant::try_new(one, pages), rival.join().unwrap()].into_iter().flatten().collect()
}

#[test]
fn two_streams_grow_the_pool_at_once() {
    model(4, |pool| {
        let [one, other] = streams(&pool);
        let granted = miss_at_once(&one, &other, 1);
        assert_eq!(granted.len(), 2);
        let usage = pool.usage();
        assert_eq!((usage.live, usage.held), (2 * PAGE, 2 * PAGE));
    });
}

#[test]
fn two_streams_want_the_last_page_of_the_limit() {
    model(1, |pool| {
        let [one, other] = streams(&pool);
        assert_eq!(miss_at_once(&one, &other, 1).len(), 1);
        assert_all_is_free(&one);
    });
}

#[test]
fn two_streams_share_out_a_third_s_pages_at_the_limit() {
    model(2, |pool| {
        let [donor, one, other] = streams(&pool);
        drop(Tenant::new(&donor, 2));
        assert_eq!(miss_at_once(&one, &other, 1).len(), 2);
        assert_all_is_free(&donor);
    });
}

#[test]
fn two_streams_stitch_a_third_s_pages_at_once() {
    model(8, |pool| {
        let [donor, one, other] = streams(&pool);
        let pins = leave_holes(&donor, 4);
        let granted = miss_at_once(&one, &other, 2);
        assert_eq!(granted.len(), 2);
        let objects = pool.device().sim.counters().objects;
        assert_eq!((objects.pages, objects.mappings), (8, 12));
        drop((pins, granted));
        assert_all_is_free(&donor);
    });
}

#[test]
fn a_stitched_block_s_free_against_a_miss_that_wants_its_view() {
    model(4, |pool| {
        let [owner, taker] = streams(&pool);
        let _pins = leave_holes(&owner, 2);
        let stitched = Tenant::new(&owner, 2);
        let ptr = stitched.ptr();
        let freer = spawn(move || drop(stitched));
        let early = Tenant::try_new(&taker, 2);
        freer.join().unwrap();
        assert_eq!(early.unwrap_or_else(|| Tenant::new(&taker, 2)).ptr(), ptr);
    });
}

#[test]
fn a_hit_against_a_miss_that_wants_the_same_page() {
    model(1, |pool| {
        let [owner, taker] = streams(&pool);
        drop(Tenant::new(&owner, 1));
        assert_eq!(miss_at_once(&owner, &taker, 1).len(), 1);
        assert_all_is_free(&owner);
    });
}

/// The owner's second block is queued after any fence that the taker made too early.
#[test]
fn a_hit_and_its_free_against_a_miss_that_wants_the_same_page() {
    model(1, |pool| {
        let [owner, taker] = streams(&pool);
        drop(Tenant::new(&owner, 1));
        let rival = spawn(move || (Tenant::try_new(&owner, 1).is_some(), owner));
        let taken = Tenant::try_new(&taker, 1).is_some();
        let (hit, owner) = rival.join().unwrap();
        assert!(hit || taken, "the page served neither");
        assert_all_is_free(&owner);
    });
}

#[test]
fn a_stream_s_close_against_a_miss_that_wants_its_page() {
    model(1, |pool| {
        let [closing, taker] = streams(&pool);
        let ptr = Tenant::new(&closing, 1).ptr();
        let closer = spawn(move || drop(closing));
        assert_eq!(Tenant::new(&taker, 1).ptr(), ptr);
        closer.join().unwrap();
    });
}

/// The free fences the user without the pool's lock, so only the timeline's keeps its handle alive.
#[test]
fn a_declared_user_s_close_against_the_free_and_the_next_miss() {
    model(1, |pool| {
        let [owner, closing] = streams(&pool);
        let first = Tenant::new(&owner, 1);
        first.use_on(&closing);
        let closer = spawn(move || drop(closing));
        drop(first);
        assert_all_is_free(&owner);
        closer.join().unwrap();
    });
}
