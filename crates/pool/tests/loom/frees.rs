use vramkit_core::{Allocator, DevicePtr, Error, Request};

use crate::scene::{PAGE, Stream, Tenant, assert_all_is_free, model, spawn, streams};

/// A page by its bare address, with work queued on it by its own stream and then by `user`.
fn used_by_both(owner: &Stream, user: &Stream) -> DevicePtr {
    let sim = &owner.allocator().device().sim;
    let ptr = owner.lane().allocate(Request::new(PAGE)).unwrap();
    sim.claim(owner.raw(), ptr, PAGE);
    user.wait_for(owner).unwrap();
    sim.touch(user.raw(), ptr);
    sim.release(ptr);
    ptr
}

/// Says whether `ptr` was a live block.
fn free(stream: &Stream, ptr: DevicePtr) -> bool {
    // SAFETY: in these models a block's work is on its own stream and on those that free it, and
    // no other block gets its address while a second free may follow.
    match unsafe { stream.lane().free(ptr) } {
        Err(Error::UnknownBlock(_)) => false,
        other => other.map(|()| true).unwrap(),
    }
}

#[test]
fn a_free_on_another_thread_against_an_allocation_on_the_same_stream() {
    model(2, |pool| {
        let [stream] = streams(&pool);
        let first = Tenant::new(&stream, 1);
        let freer = spawn(move || drop(first));
        let second = Tenant::new(&stream, 1);
        freer.join().unwrap();
        assert_eq!(pool.usage().live, PAGE);
        drop(second);
        assert_all_is_free(&stream);
    });
}

#[test]
fn a_free_against_another_stream_s_miss() {
    model(1, |pool| {
        let [owner, taker] = streams(&pool);
        let first = Tenant::new(&owner, 1);
        let ptr = first.ptr();
        let freer = spawn(move || drop(first));
        let early = Tenant::try_new(&taker, 1);
        freer.join().unwrap();
        assert_eq!(early.unwrap_or_else(|| Tenant::new(&taker, 1)).ptr(), ptr);
    });
}

#[test]
fn a_free_on_another_stream_against_the_owner_s_allocation() {
    model(1, |pool| {
        let [owner, user] = streams(&pool);
        let ptr = used_by_both(&owner, &user);
        let freer = spawn({
            let user = user.clone();
            move || free(&user, ptr)
        });
        let early = Tenant::try_new(&owner, 1);
        assert!(freer.join().unwrap());
        assert_eq!(early.unwrap_or_else(|| Tenant::new(&owner, 1)).ptr(), ptr);
    });
}

#[test]
fn a_free_with_a_declared_use_against_a_third_stream_s_miss() {
    model(1, |pool| {
        let [owner, user, taker] = streams(&pool);
        let first = Tenant::new(&owner, 1);
        first.use_on(&user);
        let ptr = first.ptr();
        let freer = spawn(move || drop(first));
        let early = Tenant::try_new(&taker, 1);
        freer.join().unwrap();
        assert_eq!(early.unwrap_or_else(|| Tenant::new(&taker, 1)).ptr(), ptr);
    });
}

fn free_twice_at_once(ptr: DevicePtr, one: &Stream, other: &Stream) {
    let other = other.clone();
    let rival = spawn(move || free(&other, ptr));
    assert_ne!(free(one, ptr), rival.join().unwrap(), "exactly one free succeeds");
    assert_all_is_free(one);
}

#[test]
fn two_frees_of_one_pointer_on_its_own_stream() {
    model(1, |pool| {
        let [owner] = streams(&pool);
        free_twice_at_once(used_by_both(&owner, &owner), &owner, &owner);
    });
}

#[test]
fn two_frees_of_one_pointer_on_two_streams() {
    model(1, |pool| {
        let [owner, user] = streams(&pool);
        let ptr = used_by_both(&owner, &user);
        user.lane().record_use(ptr).unwrap();
        free_twice_at_once(ptr, &owner, &user);
    });
}
