//! Memory that passes between streams, and streams that come and go.

use std::sync::Barrier;
use std::thread;

use vramkit_core::{Device, RawStream};
use vramkit_sim::Lag;

use crate::rig::{GIB, KIB, MIB, Rig, stalled};

#[test]
fn a_declared_use_reads_the_original_data() {
    let rig = Rig::limited(256 * MIB);
    let (owner, reader) = (rig.stream(), rig.stream());
    let copy = reader.zeroed::<u8>(4).unwrap();
    let mut original = owner.unspecified::<u8>(64 << 20).unwrap();
    original.fill_bytes(7).unwrap();
    let source = original.use_on(&reader).unwrap();
    // SAFETY: both buffers may be used by `reader`.
    unsafe { rig.device.copy(reader.raw(), source, copy.ptr(), 4) }.unwrap();
    drop(original);

    let overwritten = owner.zeroed::<u8>(64 << 20).unwrap();
    owner.synchronize().unwrap();
    assert_ne!(overwritten.ptr(), source);
    assert_eq!(copy.to_vec().unwrap(), [7; 4]);
    rig.finish((owner, reader, copy, overwritten));
}

#[test]
fn finished_memory_passes_on_and_unfinished_memory_does_not() {
    let rig = Rig::new();
    let streams = [(); 3].map(|()| rig.stream());
    rig.cycle(&streams[0], 100 * MIB);
    rig.cycle(&streams[1], 100 * MIB);
    assert_eq!(rig.held(), 200 * MIB);
    rig.cycle(&streams[0], 100 * MIB);
    rig.device.finish_work();
    rig.cycle(&streams[2], 200 * MIB);
    assert_eq!((rig.held(), rig.waits()), (200 * MIB, (0, 0)));
    rig.finish(streams);
}

#[test]
fn a_busy_streams_idle_memory_reaches_others() {
    let rig = Rig::with(stalled().lag(Lag::Launches(50)).build(), |pool| pool);
    let (busy, growing) = (rig.stream(), rig.stream());
    rig.cycle(&busy, GIB);
    let _kept = Vec::from_iter((0..200).map(|_| {
        rig.cycle(&busy, 8 * MIB);
        rig.take(&growing, 4 * MIB)
    }));
    assert!(rig.held() < GIB + 100 * MIB, "{}", rig.held());
    rig.finish((busy, growing));
}

#[test]
fn at_the_limit_a_stream_waits_and_the_host_does_not() {
    let rig = Rig::limited(128 * MIB);
    let (first, second, user) = (rig.stream(), rig.stream(), rig.stream());
    let shared = rig.take(&first, 64 * MIB);
    rig.share(&shared, &user);
    rig.cycle(&first, 64 * MIB);
    rig.free(&first, shared);
    let block = rig.take(&second, 128 * MIB);
    assert!(matches!(rig.waits(), (0, 1..)));
    rig.assert_intact(&block);
    rig.finish((first, second, user));
}

#[test]
fn a_host_that_runs_ahead_leaves_room_for_other_libraries() {
    let rig = Rig::with(stalled().memory(8 * GIB).build(), |pool| pool);
    let (producer, consumer) = (rig.stream(), rig.stream());
    for _ in 0..500 {
        let block = rig.take(&producer, 32 * MIB);
        rig.share(&block, &consumer);
        rig.free(&producer, block);
    }
    assert!(rig.device.available_bytes().unwrap() >= 128 * MIB);
    assert_eq!(rig.waits().0, 0);
    let _all = rig.take(&producer, 8 * GIB);
    rig.finish((producer, consumer));
}

#[test]
fn running_ahead_can_be_bounded() {
    let rig = Rig::with(stalled().build(), |pool| pool.run_ahead(64 * MIB));
    let streams = Vec::from_iter((0..20).map(|_| rig.stream()));
    for stream in &streams {
        rig.cycle(stream, 32 * MIB);
    }
    assert_eq!(rig.held(), 96 * MIB);
    rig.finish(streams);
}

#[test]
fn destroyed_streams_strand_nothing() {
    let rig = Rig::limited(256 * MIB);
    let handles = Vec::from_iter((0..100).map(|_| {
        let stream = rig.stream();
        rig.cycle(&stream, 128 * MIB);
        stream.raw()
    }));
    assert_eq!(handles[0], handles[1], "the handle was not recycled");
    rig.cycle(&rig.stream(), 256 * MIB);
    rig.finish(());
}

#[test]
fn streams_that_are_gone_leave_no_events_behind() {
    let rig = Rig::with(stalled().lag(Lag::Launches(20)).build(), |pool| pool);
    let keeper = rig.stream();
    let long_lived = rig.take(&keeper, KIB);
    for round in 0..5000 {
        let stream = rig.stream();
        rig.share(&long_lived, &stream);
        if round % 2 == 0 {
            rig.cycle(&stream, 3 * MIB);
        }
    }
    assert!(rig.device.counters().objects.events < 50 && rig.held() < 64 * MIB);
    rig.free(&keeper, long_lived);
    rig.finish(keeper);
}

#[test]
fn another_stream_frees_the_blocks_of_a_closed_one() {
    let rig = Rig::limited(64 * MIB);
    let (owner, heir) = (rig.stream(), rig.stream());
    let blocks = [KIB, 40 * MIB].map(|bytes| rig.take(&owner, bytes));
    drop(owner);
    blocks.into_iter().for_each(|block| rig.free(&heir, block));
    rig.cycle(&rig.stream(), 64 * MIB);
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(heir);
}

#[test]
fn a_stream_that_is_open_twice_is_one_stream() {
    let rig = Rig::new();
    let (zero, one) = (rig.adopt(RawStream(0)), rig.adopt(RawStream::LEGACY));
    let first = rig.cycle(&zero, 10 * MIB);
    drop(zero);
    assert_eq!(rig.cycle(&one, 10 * MIB), first);
    rig.finish(one);
}

#[test]
fn each_thread_has_its_own_stream_two() {
    let rig = Rig::limited(64 * MIB);
    let stream = rig.adopt(RawStream::PER_THREAD);
    let (freed, done) = (Barrier::new(2), Barrier::new(2));
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            let ptr = rig.cycle(&stream, 32 * MIB);
            freed.wait();
            done.wait();
            ptr
        });
        freed.wait();
        let mine = rig.cycle(&stream, 32 * MIB);
        assert_eq!(rig.waits(), (0, 0));
        // Only the limit makes this thread take the other's memory.
        rig.cycle(&stream, 64 * MIB);
        done.wait();
        assert_ne!(other.join().unwrap(), mine);
    });
    rig.finish(stream);
}

#[test]
fn threads_that_exit_strand_nothing() {
    let rig = Rig::with(stalled().lag(Lag::Launches(10)).build(), |pool| pool);
    let stream = rig.adopt(RawStream::PER_THREAD);
    for _ in 0..100 {
        let work = || {
            rig.cycle(&stream, 32 * MIB);
            rig.take(&stream, 8 * MIB)
        };
        let block = thread::scope(|scope| scope.spawn(work).join().unwrap());
        rig.free(&stream, block);
    }
    assert!(rig.held() <= 128 * MIB && rig.device.counters().objects.events < 20);
    assert_eq!(rig.held_after_trim(), 0);
    rig.finish(stream);
}

#[test]
fn a_peer_reaches_present_and_future_blocks() {
    let [device, peer] = stalled().build_several(2).try_into().unwrap();
    let rig = Rig::with(device, |pool| pool.limit(64 * MIB));
    assert!(rig.pool.grant_peer(7).is_err());
    rig.device.take_faults();
    let stream = rig.stream();
    let mut blocks = crate::placement::comb(&rig, &stream, 8, 4 * MIB, 2);
    blocks.push(rig.take(&stream, 8 * MIB));
    rig.pool.grant_peer(1).unwrap();
    blocks.extend([rig.take(&stream, 8 * MIB), rig.take(&stream, 20 * MIB)]);
    blocks.iter().for_each(|block| peer.touch(RawStream::LEGACY, block.ptr));
    peer.synchronize().unwrap();
    rig.device.assert_no_faults();
    blocks.into_iter().for_each(|block| rig.free(&stream, block));
    rig.finish(stream);
}
