use vramkit_check::Side::{Inside, Left, Right};
use vramkit_check::{Checked, Finding, POISON_BYTE};
use vramkit_core::{Allocator, Block, Error, Label, Pinned, PinnedBuffer, Request};
use vramkit_pool::Pool;

use crate::rig::{MIB, Rig, listening, peek, places, poke};

#[test]
fn damage_names_the_block_the_side_and_the_offset_once() {
    let rig = Rig::new();
    let stream = rig.stream();
    let len = (1 << 25) + 1;
    let buffer = Label::scope("conv", || Label::scope(3, || stream.zeroed::<u8>(len))).unwrap();
    let end = len as i64;
    for (at, side, offset) in
        [(end, Right, 0), (end + 511, Right, 511), (-1, Left, 511), (-512, Left, 0)]
    {
        poke(&stream, buffer.ptr(), at);
        let damage = rig.checked.check().unwrap();
        assert_eq!(places(&damage), [(side, offset)]);
        let block = &damage[0].block;
        assert_eq!((block.id, block.ptr, block.bytes), (1, buffer.ptr(), len as u64));
        assert_eq!(block.label.as_str(), "conv/3");
        assert_eq!(rig.findings.try_recv(), Ok(Finding::Damage(damage[0].clone())));
        assert_eq!(rig.check(), []);
    }
    drop((buffer, stream));
    assert_eq!(rig.finish(), []);
}

#[test]
fn damage_to_a_block_that_has_left_the_quarantine_is_not_lost() {
    let rig = Rig::with(|builder| builder.quarantine(0).band(4096));
    let (own, user) = (rig.stream(), rig.stream());
    let buffer = own.zeroed::<u8>(10).unwrap();
    poke(&user, buffer.use_on(&user).unwrap(), 10 + 4000);
    drop(user);
    drop(buffer);
    assert_eq!(rig.checked.inner().usage().live, 0);
    let text = rig.findings.try_recv().unwrap().to_string();
    assert!(text.contains("past its end, at offset 4000 of the right guard band"), "{text}");
    assert_eq!(rig.check(), [(Right, 4000)]);
}

#[test]
fn a_freed_block_reads_as_poison_and_a_write_to_it_is_found() {
    let rig = Rig::with(|builder| builder.scan(1000));
    let stream = rig.stream();
    let stale = stream.zeroed::<u8>(4 * MIB).unwrap().ptr();
    assert_eq!(peek(&stream, stale), POISON_BYTE);
    assert_ne!(stream.zeroed::<u8>(4 * MIB).unwrap().ptr(), stale);
    for offset in [0, 999, 4 * MIB as u64 - 1] {
        poke(&stream, stale, offset as i64);
        stream.synchronize().unwrap();
        assert_eq!(rig.check(), [(Inside, offset)]);
    }
}

#[test]
fn a_stale_or_foreign_block_is_an_error_that_changes_nothing() {
    let (rig, foreign) = (Rig::with(|builder| builder.quarantine(0)), Rig::new().stream());
    let (checked, stream) = (&rig.checked, rig.stream());
    let allocate = || checked.allocate(stream.lane(), Request::new(100)).unwrap();
    // SAFETY: no work uses any block, and the checking mode refuses those that are not live.
    unsafe {
        let stale = allocate();
        checked.free(stream.lane(), stale).unwrap();
        checked.inner().trim().unwrap();
        let live = allocate();
        let at_a_reused_address = Block { ptr: live.ptr, ..stale };
        let unchecked = checked.inner().allocate(stream.lane().inner(), Request::new(1)).unwrap();
        for block in [stale, at_a_reused_address, unchecked] {
            for result in
                [checked.free(stream.lane(), block), checked.record_use(stream.lane(), block)]
            {
                assert!(matches!(result, Err(Error::UnknownBlock(at)) if at == block.ptr));
            }
        }
        assert!(matches!(checked.free(foreign.lane(), live), Err(Error::Invalid(_))));
        checked.free(stream.lane(), live).unwrap();
    }
    drop(stream);
    assert_eq!(rig.finish(), []);
}

#[test]
fn leaks_are_listed_with_the_label_of_their_own_thread() {
    let rig = Rig::new();
    let stream = rig.stream();
    Label::scope("optimizer", || {
        std::mem::forget(stream.zeroed::<u8>(1).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| std::mem::forget(stream.zeroed::<u8>(2).unwrap()));
        });
        drop(stream.zeroed::<u8>(3).unwrap());
    });
    let leaks = rig.checked.leaks().unwrap();
    let listed = Vec::from_iter(leaks.iter().map(|leak| (leak.bytes, leak.label.to_string())));
    assert_eq!(listed, [(1, "optimizer".into()), (2, "no label".into())]);
}

#[test]
fn the_last_handle_reports_damage_and_leaks() {
    let rig = Rig::new();
    let stream = rig.stream();
    let leaked = Label::scope("cache", || rig.checked.allocate(stream.lane(), Request::new(8)));
    poke(&stream, leaked.unwrap().ptr, -1);
    poke(&stream, stream.zeroed::<u8>(5).unwrap().ptr(), 5);
    drop(stream);
    let texts = Vec::from_iter(rig.finish().iter().map(Finding::to_string));
    let expected = [
        ["block 1 (cache, 8 bytes", "before its start"],
        ["block 2 (no label, 5 bytes", "past its end"],
        ["block 1 (cache, 8 bytes", "never freed"],
    ];
    assert_eq!(texts.len(), expected.len(), "{texts:?}");
    for (text, words) in texts.iter().zip(expected) {
        assert!(words.iter().all(|words| text.contains(words)), "{text}");
    }
}

#[test]
fn an_overrun_by_the_host_is_found_in_pinned_memory() {
    let rig = Rig::new();
    let (checked, _) =
        listening(Checked::builder(Pool::new(Pinned::new(rig.gpu.clone())).unwrap()));
    let buffer = PinnedBuffer::<u8, _>::zeroed(&checked.stream().unwrap(), 10).unwrap();
    // SAFETY: the byte lies in the right band, on which no work is queued.
    unsafe { buffer.ptr().on_host().add(12).write(0) };
    drop(buffer);
    assert_eq!(places(&checked.check().unwrap()), [(Right, 2)]);
}
