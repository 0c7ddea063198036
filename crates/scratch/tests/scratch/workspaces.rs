use vramkit_core::{Direct, Error, Stream};
use vramkit_scratch::Budget;
use vramkit_sim::{CaptureMode, SimDevice};

use crate::{MIB, fill, refusal, rig};

#[test]
fn only_the_largest_size_counts_and_a_failure_keeps_the_buffer() {
    let (_, pool, stream) = rig(16 * MIB);
    let budget = Budget::shared(32 * MIB);
    let mut workspace = budget.workspace(&stream);
    workspace.reserve(MIB).unwrap();
    let at = workspace.reserve(4 * MIB).unwrap();
    assert_eq!((budget.in_use(), pool.usage().live), (Some(4 * MIB), 4 * MIB));

    let mut rival = budget.scratch(&stream);
    rival.allocate(2 * MIB).unwrap();
    let over = refusal(workspace.reserve(31 * MIB));
    assert_eq!((over.requested, over.remaining), (31 * MIB, workspace.available()));
    assert!(matches!(workspace.reserve(30 * MIB), Err(Error::OutOfMemory(_))));
    assert_eq!((workspace.reserve(1).unwrap(), workspace.capacity()), (at, 4 * MIB));

    drop((rival, workspace));
    assert_eq!((budget.in_use(), pool.usage().live), (Some(0), 0));
}

#[test]
fn an_outgrown_buffer_is_kept_for_its_queued_work() {
    let (gpu, pool, stream) = rig(12 * MIB);
    let mut workspace = Budget::per_operation(8 * MIB).workspace(&stream);
    let old = workspace.reserve(4 * MIB).unwrap();
    gpu.claim(stream.raw(), old, 4 * MIB);
    gpu.release(old);
    workspace.reserve(8 * MIB).unwrap();
    assert_eq!(gpu.counters().host_waits, 0);

    let other = pool.stream().unwrap();
    let tenant = other.unspecified::<u8>(4 << 20).unwrap();
    gpu.claim(other.raw(), tenant.ptr(), 4 * MIB);
    gpu.assert_no_faults();
}

#[test]
fn a_captured_address_outlasts_growth_until_its_graph_dies() {
    for warm_up in [0, 4 * MIB] {
        let (gpu, pool, stream) = rig(64 * MIB);
        let mut workspace = Budget::per_operation(32 * MIB).workspace(&stream);
        workspace.reserve(warm_up).unwrap();
        gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
        let captured = [4 * MIB, 6 * MIB].map(|bytes| {
            let at = workspace.reserve(bytes).unwrap();
            fill(&gpu, &stream, at, bytes, 7);
            at
        });
        let graph = gpu.end_capture(stream.raw()).unwrap();

        // What a capture allocated is not used outside it, even where it is large enough.
        assert!(!captured.contains(&workspace.reserve(MIB).unwrap()));
        workspace.reserve(8 * MIB).unwrap();
        drop(workspace);
        let tenants = Vec::from_iter(std::iter::from_fn(|| stream.zeroed::<u64>(1 << 18).ok()));
        graph.launch(stream.raw()).unwrap();
        for tenant in &tenants {
            assert!(tenant.to_vec().unwrap().iter().all(|&word| word == 0));
        }

        drop((graph, tenants));
        stream.unspecified::<u8>(64 << 20).unwrap();
        assert_eq!(pool.usage().kept_for_graphs, 0);
        gpu.assert_no_faults();
    }
}

#[test]
fn every_graph_that_captured_the_buffer_keeps_it() {
    let gpu = SimDevice::default();
    let stream = Stream::new(Direct::new(gpu.clone())).unwrap();
    let mut workspace = Budget::per_operation(MIB).workspace(&stream);
    let at = workspace.reserve(4096).unwrap();
    let [first, second] = [(); 2].map(|()| {
        gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
        assert_eq!(workspace.reserve(4096).unwrap(), at);
        gpu.end_capture(stream.raw()).unwrap()
    });
    drop(first);
    workspace.reserve(8192).unwrap();
    assert_eq!(gpu.counters().objects.plain_allocations, 2);
    drop((second, workspace));
    assert_eq!(gpu.counters().objects.plain_allocations, 0);
}
