use vramkit_core::Allocator;

use crate::device::Stepped;
use crate::scene::{Tenant, model, spawn, streams};

/// Drops each value on a thread of its own, and checks that the last gave all memory back.
///
/// loom cannot see the reference counts of `Arc`, so a step comes first to make it try each order.
fn drop_at_once<const N: usize>(device: Stepped, values: [Box<dyn Send>; N]) {
    assert!(device.sim.counters().held_bytes > 0);
    let threads = values.map(|value| {
        let device = device.clone();
        spawn(move || {
            device.step();
            drop(value);
        })
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(device.sim.counters().held_bytes, 0);
}

#[test]
fn a_pool_a_stream_and_a_buffer_in_each_order() {
    model(1, |pool| {
        let [stream] = streams(&pool);
        let buffer = Tenant::new(&stream, 1);
        drop_at_once(pool.device().clone(), [Box::new(pool), Box::new(stream), Box::new(buffer)]);
    });
}

#[test]
fn a_buffer_and_its_declared_user_that_each_keep_the_pool() {
    model(1, |pool| {
        let [owner, user] = streams(&pool);
        let buffer = Tenant::new(&owner, 1);
        buffer.use_on(&user);
        let device = pool.device().clone();
        drop((pool, owner));
        drop_at_once(device, [Box::new(user), Box::new(buffer)]);
    });
}

#[test]
fn two_buffers_that_each_keep_a_stream_and_the_pool() {
    model(2, |pool| {
        let [one, other] = streams(&pool).map(|stream| Tenant::new(&stream, 1));
        let device = pool.device().clone();
        drop(pool);
        drop_at_once(device, [Box::new(one), Box::new(other)]);
    });
}
