use vramkit_core::{Device, DevicePtr, RawStream};
use vramkit_sim::{Fault, Lag, SimDevice};

use crate::gpu::{Gpu, PAGE, past};

#[test]
fn live_blocks_may_touch_but_not_overlap() {
    let gpu = Gpu::lagging();
    let ([stream], base) = (gpu.streams(), gpu.mapped_page());
    gpu.claim(stream, base, 512);
    gpu.claim(stream, past(base, 512), 512);
    gpu.assert_no_faults();
    gpu.claim(stream, past(base, 1023), 8);
    gpu.expect(Fault::SharedBytes { at: past(base, 1023), other: past(base, 512) });
}

#[test]
fn live_blocks_overlap_through_two_mappings_of_a_page() {
    let gpu = Gpu::lagging();
    let ([stream], page) = (gpu.streams(), gpu.page());
    let (first, alias) = (gpu.mapped(&[page]), gpu.mapped(&[page]));
    gpu.claim(stream, first, 256);
    gpu.claim(stream, past(alias, 256), 256);
    gpu.assert_no_faults();
    gpu.claim(stream, alias, 256);
    gpu.expect(Fault::SharedBytes { at: alias, other: first });
}

#[test]
fn a_block_overlaps_itself_where_it_holds_a_page_twice() {
    let gpu = Gpu::lagging();
    let at = gpu.mapped(&[gpu.page(); 2]);
    gpu.claim(RawStream::LEGACY, at, 2 * PAGE);
    gpu.expect(Fault::SharedBytes { at, other: at });
}

#[test]
fn reuse_needs_an_order_or_the_hosts_knowledge() {
    type Between = fn(&Gpu, RawStream, RawStream);
    let cases: [(bool, Between); 8] = [
        (false, |_, _, _| {}),
        (false, |gpu, _, _| gpu.finish_work()),
        (false, |gpu, old, new| gpu.order(new, old)),
        (true, |gpu, old, new| gpu.order(old, new)),
        (true, |gpu, old, _| gpu.synchronize_stream(old).unwrap()),
        (true, |gpu, _, _| gpu.synchronize().unwrap()),
        (true, |gpu, old, _| {
            gpu.finish_work();
            assert!(gpu.has_ended(gpu.event_after(old)).unwrap());
        }),
        (true, |gpu, old, new| {
            let [between] = gpu.streams();
            gpu.order(old, between);
            gpu.order(between, new);
        }),
    ];
    for (case, (ordered, between)) in cases.into_iter().enumerate() {
        let gpu = Gpu::lagging();
        let ([old, new], page) = (gpu.streams(), gpu.page());
        let (first, at) = (gpu.mapped(&[page]), gpu.mapped(&[page]));
        gpu.visit(old, first);
        between(&gpu, old, new);
        gpu.visit(new, at);
        let expected = Vec::from_iter((!ordered).then_some(Fault::ReusedTooEarly { at }));
        assert_eq!(gpu.faults(), expected, "case {case}");
    }
}

#[test]
fn reuse_must_follow_every_user_of_a_block() {
    let uses: [fn(&Gpu, RawStream, DevicePtr); 3] = [
        |gpu, user, at| gpu.touch(user, at),
        |gpu, user, at| gpu.fill(user, past(at, 8), 8, 0).unwrap(),
        |gpu, user, at| gpu.copy(user, at, gpu.mapped_page(), 8).unwrap(),
    ];
    for (use_block, waits) in uses.into_iter().flat_map(|case| [(case, true), (case, false)]) {
        let gpu = Gpu::lagging();
        let ([own, user], at) = (gpu.streams(), gpu.mapped_page());
        gpu.claim(own, at, 256);
        use_block(&gpu, user, at);
        gpu.release(at);
        if waits {
            gpu.order(user, own);
        }
        gpu.visit(own, at);
        assert_eq!(gpu.faults(), Vec::from_iter((!waits).then_some(Fault::ReusedTooEarly { at })));
    }
}

#[test]
fn the_rest_of_a_partly_reused_block_remembers_its_work() {
    let gpu = Gpu::lagging();
    let ([old, new], base) = (gpu.streams(), gpu.mapped_page());
    gpu.claim(old, base, 1024);
    gpu.release(base);
    gpu.visit(old, past(base, 256));
    gpu.visit(new, past(base, 1024));
    gpu.assert_no_faults();
    for at in [base, past(base, 768)] {
        gpu.visit(new, at);
        gpu.expect(Fault::ReusedTooEarly { at });
    }
}

#[test]
fn unclaimed_bytes_may_be_read_by_many_but_written_only_in_order() {
    let gpu = Gpu::lagging();
    let ([first, second], at, out) = (gpu.streams(), gpu.mapped_page(), gpu.mapped_page());
    gpu.copy(first, at, out, 8).unwrap();
    gpu.copy(second, at, past(out, 8), 8).unwrap();
    gpu.assert_no_faults();
    gpu.fill(second, at, 8, 0).unwrap();
    gpu.expect(Fault::ReusedTooEarly { at });
}

#[test]
fn a_block_must_be_mapped_with_access_throughout() {
    let gpu = Gpu::lagging();
    let ([stream], at) = (gpu.streams(), gpu.reserve(2 * PAGE).unwrap());
    let (second, bytes) = (past(at, PAGE), PAGE + 1);
    let steps: [&dyn Fn(); 3] = [
        &|| gpu.map(at, PAGE, gpu.page()).unwrap(),
        &|| gpu.grant_access(at, PAGE, 0).unwrap(),
        &|| gpu.map(second, PAGE, gpu.page()).unwrap(),
    ];
    for step in steps {
        step();
        gpu.claim(stream, at, bytes);
        gpu.release(at);
        gpu.expect(Fault::NotMapped { at, bytes });
        assert!(gpu.fill(stream, at, bytes, 0).is_err());
        gpu.expect(Fault::NotMapped { at, bytes });
    }
    gpu.grant_access(second, PAGE, 0).unwrap();
    gpu.claim(stream, at, bytes);
    gpu.assert_no_faults();
}

#[test]
fn a_plain_allocation_ends_at_its_last_byte() {
    let gpu = Gpu::lagging();
    let at = gpu.allocate_plain(100).unwrap();
    for bytes in [101, u64::MAX] {
        assert!(gpu.fill(RawStream::LEGACY, at, bytes, 0).is_err());
        gpu.expect(Fault::NotMapped { at, bytes });
    }
}

#[test]
fn unmapping_needs_the_host_to_know_that_work_has_ended() {
    let uses: [fn(&Gpu, RawStream, DevicePtr); 2] =
        [Gpu::visit, |gpu, stream, at| gpu.fill(stream, at, 8, 0).unwrap()];
    for (use_page, lag) in uses.into_iter().zip([Lag::KeepsUp, Lag::UntilWaitedFor]) {
        let gpu = Gpu(SimDevice::builder().lag(lag).build());
        let ([stream], page) = (gpu.streams(), gpu.page());
        let (early, late) = (gpu.mapped(&[page]), gpu.mapped(&[page]));
        use_page(&gpu, stream, late);
        let event = gpu.event_after(stream);
        use_page(&gpu, stream, early);
        // SAFETY: the event is alive.
        unsafe { gpu.synchronize_event(event) }.unwrap();
        gpu.unmap(late, PAGE).unwrap();
        gpu.assert_no_faults();
        gpu.unmap(early, PAGE).unwrap();
        gpu.expect(Fault::UnmappedTooEarly { at: early });
        gpu.synchronize().unwrap();
    }
}

#[test]
fn a_live_block_must_stay_mapped() {
    let gpu = Gpu::lagging();
    let (at, plain) = (gpu.mapped(&[gpu.page(), gpu.page()]), gpu.allocate_plain(256).unwrap());
    gpu.claim(RawStream::LEGACY, at, PAGE + 1);
    gpu.claim(RawStream::LEGACY, plain, 256);
    gpu.free_plain(plain).unwrap();
    gpu.expect(Fault::LiveBlockUnmapped { at: plain });
    gpu.unmap(past(at, PAGE), PAGE).unwrap();
    gpu.expect(Fault::LiveBlockUnmapped { at });
}

#[test]
fn peers_need_access_and_an_order() {
    let devices = SimDevice::builder().lag(Lag::UntilWaitedFor).build_several(2);
    let [owner, peer] = [0, 1].map(|ordinal| Gpu(devices[ordinal].clone()));
    let (at, stream) = (owner.mapped_page(), RawStream::LEGACY);
    peer.visit(stream, at);
    owner.expect(Fault::NotMapped { at, bytes: 256 });

    owner.grant_access(at, PAGE, 1).unwrap();
    owner.fill(stream, at, 8, 3).unwrap();
    peer.wait(stream, owner.event_after(stream)).unwrap();
    assert_eq!(peer.read(stream, at, 8), [3; 8]);
    peer.visit(stream, at);
    owner.assert_no_faults();

    owner.synchronize().unwrap();
    owner.unmap(at, PAGE).unwrap();
    owner.expect(Fault::UnmappedTooEarly { at });
    assert_eq!([&owner, &peer].map(|gpu| gpu.counters().held_bytes), [PAGE, 0]);
}
