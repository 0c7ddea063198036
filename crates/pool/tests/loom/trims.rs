use crate::scene::{PAGE, Pool, Stream, Tenant, leave_holes, model, spawn, streams};

/// Allocates `pages` while another thread trims.
fn allocate_during_trim(stream: &Stream, pages: u64) -> Tenant {
    let pool = stream.allocator().clone();
    let trimmer = spawn(move || pool.trim().unwrap());
    let tenant = Tenant::new(stream, pages);
    trimmer.join().unwrap();
    tenant
}

fn assert_trims_to(pool: &Pool, streams: &[&Stream], pages: u64) {
    streams.iter().for_each(|stream| stream.synchronize().unwrap());
    pool.trim().unwrap();
    let usage = pool.usage();
    assert_eq!((usage.live, usage.held), (pages * PAGE, pages * PAGE));
}

#[test]
fn a_trim_against_a_hit() {
    model(2, |pool| {
        let [stream] = streams(&pool);
        drop(Tenant::new(&stream, 2));
        let _tenant = allocate_during_trim(&stream, 1);
        assert_trims_to(&pool, &[&stream], 1);
    });
}

#[test]
fn a_trim_against_a_miss() {
    model(2, |pool| {
        let [donor, taker] = streams(&pool);
        drop(Tenant::new(&donor, 2));
        let _tenant = allocate_during_trim(&taker, 1);
        assert_trims_to(&pool, &[&donor, &taker], 1);
    });
}

#[test]
fn a_trim_against_the_reuse_of_a_view() {
    model(4, |pool| {
        let [stream] = streams(&pool);
        let _pins = leave_holes(&stream, 2);
        drop(Tenant::new(&stream, 2));
        drop(allocate_during_trim(&stream, 2));
        assert_trims_to(&pool, &[&stream], 2);
    });
}

#[test]
fn a_trim_against_a_hit_and_its_free() {
    model(1, |pool| {
        let [stream] = streams(&pool);
        drop(Tenant::new(&stream, 1));
        stream.synchronize().unwrap();
        let user = spawn({
            let stream = stream.clone();
            move || drop(Tenant::new(&stream, 1))
        });
        pool.trim().unwrap();
        user.join().unwrap();
        assert_trims_to(&pool, &[&stream], 0);
    });
}

#[test]
fn a_lower_limit_against_an_allocation_that_needs_the_old_one() {
    model(2, |pool| {
        let [stream] = streams(&pool);
        drop(Tenant::new(&stream, 2));
        let user = spawn(move || Tenant::try_new(&stream, 2));
        let lowered = pool.set_limit(Some(PAGE)).is_ok();
        let tenant = user.join().unwrap();
        assert_ne!(lowered, tenant.is_some(), "exactly one succeeds");
        let usage = pool.usage();
        assert!(Some(usage.held) <= usage.limit, "{usage:?}");
    });
}
