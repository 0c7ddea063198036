use vramkit_check::{POISON_BYTE, Side};
use vramkit_core::{Device, RawStream, Stream};
use vramkit_sim::CaptureMode;

use crate::correct::pipeline;
use crate::rig::{MIB, Rig, peek, poke};

#[test]
fn a_graph_computes_the_same_at_each_launch_and_poisons_only_its_scratch() {
    for mode in [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed] {
        let rig = Rig::with(|builder| builder.quarantine(0));
        let (gpu, stream) = (&rig.gpu, rig.stream());
        let (weights, mut output) = (stream.upload(&[7u8]).unwrap(), stream.zeroed(1).unwrap());
        gpu.begin_capture(stream.raw(), mode).unwrap();
        let scratch = stream.unspecified::<u8>(1).unwrap();
        let stale = scratch.ptr();
        // SAFETY: each buffer has one byte, and the graph keeps those that are dropped.
        unsafe {
            gpu.copy(stream.raw(), weights.ptr(), scratch.ptr(), 1).unwrap();
            gpu.copy(stream.raw(), scratch.ptr(), output.ptr(), 1).unwrap();
        }
        drop((weights, scratch));
        assert_eq!((pipeline(&rig.checked, 3).unwrap(), rig.check()), (vec![0, 1, 2], vec![]));
        let graph = gpu.end_capture(stream.raw()).unwrap();
        for _ in 0..2 {
            output.fill_bytes(0).unwrap();
            graph.launch(stream.raw()).unwrap();
            assert_eq!((output.to_vec().unwrap(), peek(&stream, stale)), (vec![7u8], POISON_BYTE));
            rig.checked.flush().unwrap();
        }
        drop((graph, output, stream));
        assert_eq!(rig.finish(), []);
    }
}

#[test]
fn a_graphs_overrun_of_a_block_freed_in_its_capture_is_found() {
    let rig = Rig::with(|builder| builder.quarantine(0));
    let stream = rig.stream();
    let buffer = stream.zeroed::<u8>(8).unwrap();
    rig.gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    poke(&stream, buffer.ptr(), 9);
    drop(buffer);
    let graph = rig.gpu.end_capture(stream.raw()).unwrap();
    rig.checked.flush().unwrap();
    graph.launch(stream.raw()).unwrap();
    drop(graph);
    stream.synchronize().unwrap();
    rig.checked.flush().unwrap();
    assert_eq!((rig.checked.inner().usage().live, rig.check()), (0, vec![(Side::Right, 1)]));
}

#[test]
fn a_block_whose_user_is_capturing_is_inspected_after_the_capture() {
    let rig = Rig::with(|builder| builder.quarantine(0));
    let (own, user) = (rig.stream(), rig.stream());
    let buffer = own.zeroed::<u8>(8).unwrap();
    poke(&user, buffer.use_on(&user).unwrap(), 8);
    rig.gpu.begin_capture(user.raw(), CaptureMode::Global).unwrap();
    drop(buffer);
    assert!(rig.gpu.end_capture(user.raw()).is_ok());
    drop(own.zeroed::<u8>(1).unwrap());
    assert_eq!((rig.checked.inner().usage().live, rig.check()), (0, vec![(Side::Right, 0)]));
}

#[test]
fn a_capture_reuses_its_own_blocks_and_takes_what_the_quarantine_holds() {
    let rig = Rig::with(|builder| builder.quarantine(u64::MAX));
    let stream = rig.stream();
    drop(rig.stream().zeroed::<u8>(40 * MIB).unwrap());
    rig.gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    (0..4).for_each(|_| drop(stream.zeroed::<u8>(40 * MIB).unwrap()));
    rig.gpu.end_capture(stream.raw()).unwrap().launch(stream.raw()).unwrap();
    stream.synchronize().unwrap();
    drop(stream);
    assert_eq!(rig.finish(), []);
}

#[test]
fn the_legacy_stream_is_given_nothing_while_a_blocking_stream_captures() {
    let rig = Rig::with(|builder| builder.quarantine(0));
    let legacy = Stream::legacy(rig.checked.clone()).unwrap();
    let (earlier, blocking) = (legacy.zeroed::<u8>(1), rig.gpu.create_blocking_stream().unwrap());
    rig.gpu.begin_capture(blocking, CaptureMode::Global).unwrap();
    drop((earlier.unwrap(), legacy.unspecified::<u8>(1).unwrap()));
    assert_eq!(rig.check(), []);
    assert!(rig.gpu.end_capture(blocking).is_ok());
}

#[test]
fn a_graph_may_outlive_the_allocator() {
    let Rig { gpu, checked, findings } = Rig::new();
    let stream = checked.stream().unwrap();
    let mut buffer = stream.zeroed::<u8>(8).unwrap();
    gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    buffer.fill_bytes(1).unwrap();
    drop(buffer);
    let graph = gpu.end_capture(stream.raw()).unwrap();
    drop((stream, checked));
    graph.launch(RawStream::LEGACY).unwrap();
    drop(graph);
    gpu.finish_work();
    gpu.assert_no_faults();
    assert_eq!(findings.try_iter().count(), 0);
}
