//! Drivers that fail, and devices with little to give.

use vramkit_core::{DeviceErrorKind, Error, Request, Shortage};
use vramkit_pool::Pool;
use vramkit_sim::Call;

use crate::placement::comb;
use crate::rig::{GIB, KIB, MIB, Rig, stalled};

/// Runs `scene` once for each driver call that it makes after it arms the failure, failing that one.
fn fail_each_call(scene: impl Fn(&Rig, &dyn Fn())) -> u64 {
    (1..)
        .take_while(|&nth| {
            let rig = Rig::limited(64 * MIB);
            scene(&rig, &|| rig.device.fail_nth_of(Call::ALL, nth));
            let failed = rig.device.counters().injected_failures > 0;
            assert_eq!(rig.held_after_trim(), 0, "failure {nth}");
            rig.finish(());
            failed
        })
        .count() as u64
}

#[test]
fn a_request_survives_the_failure_of_any_call() {
    // New pages, a new view, and a wait for another stream.
    for (bytes, least_calls) in [(16 * MIB, 17), (44 * MIB, 20), (52 * MIB, 20)] {
        let calls = fail_each_call(|rig, arm| {
            let (stream, other) = (rig.stream(), rig.stream());
            let kept = comb(rig, &stream, 6, 4 * MIB, 2);
            rig.cycle(&other, 8 * MIB);
            arm();
            let attempt = stream.lane().allocate(Request::new(bytes));
            rig.device.stop_failing();
            if let Ok(ptr) = attempt {
                rig.device.claim(stream.raw(), ptr, bytes);
                rig.free(&stream, crate::rig::Filled { ptr, bytes, value: 0 });
            }
            assert_eq!(rig.pool.usage().live, 12 * MIB);
            assert!(rig.held() <= 64 * MIB);
            let retried = rig.take(&stream, bytes);
            for block in kept.into_iter().chain([retried]) {
                rig.assert_intact(&block);
                rig.free(&stream, block);
            }
        });
        assert!(calls >= least_calls, "{calls} calls for {bytes}");
    }
}

#[test]
fn failed_growth_is_an_error_and_takes_nothing() {
    for (call, nth) in
        [(Call::CreatePage, 1), (Call::CreatePage, 8), (Call::Map, 5), (Call::GrantAccess, 1)]
    {
        let rig = Rig::limited(64 * MIB);
        let stream = rig.stream();
        rig.device.fail_nth(call, nth);
        assert_eq!(rig.refusal(&stream, 16 * MIB).shortage, Shortage::Driver);
        assert_eq!((rig.held(), rig.device.counters().objects.mappings), (0, 0));
        rig.cycle(&stream, 16 * MIB);
        rig.finish(stream);
    }
}

#[test]
fn a_trim_survives_the_failure_of_any_call() {
    let calls = fail_each_call(|rig, arm| {
        let stream = rig.stream();
        let kept = comb(rig, &stream, 8, 4 * MIB, 2);
        rig.cycle(&stream, 16 * MIB);
        rig.device.finish_work();
        arm();
        let _either = rig.pool.trim();
        rig.device.stop_failing();
        rig.held();
        let again = rig.take(&stream, 16 * MIB);
        for block in kept.into_iter().chain([again]) {
            rig.assert_intact(&block);
            rig.free(&stream, block);
        }
    });
    assert!(calls >= 24, "{calls}");
}

#[test]
fn frees_and_closes_survive_the_failure_of_any_call() {
    let calls = fail_each_call(|rig, arm| {
        let handles = [(); 2].map(|()| vramkit_core::Device::create_stream(&rig.device).unwrap());
        let [owner, user] = handles.map(|raw| rig.adopt(raw));
        let buffer = owner.zeroed::<u8>(40 << 20).unwrap();
        rig.device.claim(user.raw(), buffer.use_on(&user).unwrap(), buffer.bytes());
        rig.device.release(buffer.ptr());
        arm();
        drop((buffer, owner, user));
        rig.device.stop_failing();
        for raw in handles {
            // SAFETY: the pool has closed the stream.
            unsafe { vramkit_core::Device::destroy_stream(&rig.device, raw) }.unwrap();
        }
        rig.cycle(&rig.stream(), 64 * MIB);
    });
    assert!(calls >= 10, "{calls}");
}

#[test]
fn the_pool_lives_on_what_it_has_when_another_program_fills_the_device() {
    let rig = Rig::with(stalled().memory(GIB).build(), |pool| pool);
    let (stream, other) = (rig.stream(), rig.stream());
    let _kept = comb(&rig, &other, 8, 32 * MIB, 2);
    rig.device.set_foreign_bytes(GIB - 266 * MIB);
    let report = rig.refusal(&stream, 200 * MIB);
    assert_eq!((report.shortage, report.room), (Shortage::Device, 10 * MIB));
    assert!(report.largest_fit >= 128 * MIB && report.to_string().contains("only 10.0 MiB left"));
    rig.cycle(&stream, report.largest_fit);
    rig.device.set_foreign_bytes(0);
    rig.cycle(&stream, 800 * MIB);
    rig.finish((stream, other));
}

#[test]
fn reservations_shrink_to_what_the_driver_grants() {
    let rig =
        Rig::with(stalled().memory(8 * GIB).largest_reservation(4 * GIB).build(), |pool| pool);
    let stream = rig.stream();
    let _blocks = [64 * MIB, 3 * GIB, 3 * GIB, KIB].map(|bytes| rig.take(&stream, bytes));
    assert_eq!(rig.device.counters().objects.plain_allocations, 0);
    rig.finish(stream);
}

#[test]
fn a_request_longer_than_any_reservation_names_address_space() {
    let rig = Rig::with(stalled().largest_reservation(GIB).build(), |pool| pool);
    let stream = rig.stream();
    let error = rig.try_take(&stream, Request::new(2 * GIB)).unwrap_err();
    assert!(
        matches!(&error, Error::Device(error) if error.kind() == DeviceErrorKind::OutOfAddresses)
    );
    assert!(error.to_string().contains("address space"), "{error}");
    rig.finish(stream);
}

#[test]
fn few_addresses_are_enough_for_a_host_that_runs_ahead() {
    let rig = Rig::with(stalled().address_space(400 * MIB).build(), |pool| pool.limit(128 * MIB));
    let stream = rig.stream();
    for round in 0..100 {
        let kept = comb(&rig, &stream, 16, (4 + round % 5) * MIB, 2);
        rig.cycle(&stream, (40 + round % 7) * MIB);
        rig.cycle(&stream, KIB);
        kept.into_iter().for_each(|block| rig.free(&stream, block));
    }
    rig.finish(stream);
}

#[test]
fn there_is_no_built_in_ceiling_and_the_reservation_can_be_set() {
    let rig = Rig::with(stalled().memory(96 * GIB).build(), |pool| pool.reservation(GIB));
    let stream = rig.stream();
    rig.cycle(&stream, 512 * MIB);
    assert_eq!(rig.device.counters().objects.reservations, 1);
    rig.cycle(&stream, 80 * GIB);
    assert!(rig.device.counters().objects.reservations > 1);
    rig.finish(stream);
}

#[test]
fn plain_allocations_serve_where_pages_cannot_or_must_not() {
    type Settings = fn(
        vramkit_pool::PoolBuilder<vramkit_sim::SimDevice>,
    ) -> vramkit_pool::PoolBuilder<vramkit_sim::SimDevice>;
    let cases: [(_, Settings); 3] = [
        (stalled().without_virtual_memory(), |pool| pool),
        (stalled().largest_reservation(0), |pool| pool),
        (stalled(), |pool| pool.plain_allocations()),
    ];
    for (device, settings) in cases {
        let rig = Rig::with(device.build(), |pool| settings(pool).limit(64 * MIB));
        let stream = rig.stream();
        let kept = comb(&rig, &stream, 8, 8 * MIB, 4);
        // Idle allocations lie side by side, but only giving them back makes room for a longer one.
        let large = rig.take(&stream, 48 * MIB);
        assert_eq!(
            (
                rig.device.counters().objects.plain_allocations,
                rig.device.counters().calls(Call::Map)
            ),
            (3, 0)
        );
        for block in kept.into_iter().chain([large]) {
            rig.assert_intact(&block);
            rig.free(&stream, block);
        }
        rig.finish(stream);
    }
}

#[test]
fn a_failure_at_the_start_is_passed_on() {
    let device = stalled().build();
    device.shut_down();
    assert!(
        matches!(Pool::new(device), Err(Error::Device(error)) if error.kind() == DeviceErrorKind::ShutDown)
    );
}
