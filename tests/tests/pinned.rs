//! Pinned buffers from a pool, on the simulated device and on the CUDA device.

use std::thread;

use vramkit_check::Checked;
use vramkit_core::{
    Allocator, Device, DeviceErrorKind, Direct, Error, PinHost, Pinned, PinnedBuffer, Result,
    Stream,
};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;
use vramkit_sim::{Call, CaptureMode, Lag, Objects, SimDevice};
use vramkit_tests::{cuda, holds_in_forked_child, on_driver};

const MIB: usize = 1 << 20;

type GpuStream<D = SimDevice> = Stream<Pool<D>>;
type HostStream<D = SimDevice> = Stream<Pool<Pinned<D>>>;

fn lagging() -> SimDevice {
    SimDevice::builder().lag(Lag::UntilWaitedFor).build()
}

/// One stream, for the device's memory and for up to 8 MiB of the host's.
fn streams<D: PinHost + Clone>(gpu: &D) -> (GpuStream<D>, HostStream<D>) {
    let stream = Pool::new(gpu.clone()).unwrap().stream().unwrap();
    let pool = Pool::builder(Pinned::new(gpu.clone())).limit(8 * MIB as u64).build().unwrap();
    let host = stream.pinned(pool).unwrap();
    (stream, host)
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert!(matches!(&result, Err(Error::Invalid(why)) if why.contains(words)), "{result:?}");
}

#[track_caller]
fn assert_clean(gpu: &SimDevice) {
    gpu.assert_no_faults();
    assert_eq!(gpu.counters().objects, Objects::default());
}

/// Sends batches through short-lived staging buffers, on `host`'s own stream and on another.
/// `on_new` sees each staging buffer before the host writes it.
fn stage_batches<D: PinHost, A: Allocator<Device = Pinned<D>>>(
    stream: &GpuStream<D>,
    host: &Stream<A>,
    on_new: impl Fn(&PinnedBuffer<u32, A>),
) {
    let other = stream.allocator().stream().unwrap();
    let batches = Vec::from_iter((0..24).map(|step| {
        let len = (1 + step as usize % 5) * 100_000;
        let mut staging = PinnedBuffer::unspecified(host, len).unwrap();
        on_new(&staging);
        staging.as_mut_slice().unwrap().fill(step);
        let mut batch = [stream, &other][step as usize % 2].unspecified(len).unwrap();
        staging.upload_to(&mut batch).unwrap();
        batch
    }));
    for (step, batch) in (0..).zip(batches) {
        let mut result = PinnedBuffer::zeroed(host, batch.len()).unwrap();
        result.download_from(&batch).unwrap();
        assert!(result.as_slice().unwrap().iter().all(|&value| value == step), "batch {step}");
    }
}

#[test]
fn staging_memory_is_reused_only_after_its_copy_under_any_allocator() {
    fn run<A: Allocator<Device = Pinned<SimDevice>>>(gpu: &SimDevice, allocator: A) {
        let stream = Pool::new(gpu.clone()).unwrap().stream().unwrap();
        stage_batches(&stream, &stream.pinned(allocator).unwrap(), |staging| {
            gpu.touch_on_host(staging.ptr(), 4 * staging.len() as u64);
        });
    }
    for lag in [Lag::KeepsUp, Lag::Launches(3), Lag::UntilWaitedFor] {
        let gpu = SimDevice::builder().lag(lag).pinnable_memory(8 * MIB as u64).build();
        let host = || Pinned::new(gpu.clone());
        run(&gpu, Pool::new(host()).unwrap());
        run(&gpu, Direct::new(host()));
        let checked = Checked::new(Pool::new(host()).unwrap()).unwrap();
        run(&gpu, checked.clone());
        assert_eq!((checked.check().unwrap(), checked.leaks().unwrap()), (vec![], vec![]));
        drop(checked);
        assert_clean(&gpu);
    }
}

#[test]
fn only_a_slice_makes_the_host_wait() {
    let gpu = lagging();
    let (stream, host) = streams(&gpu);
    let mut buffer = stream.unspecified(3).unwrap();
    PinnedBuffer::from_slice(&host, &[1u16, 2, 3]).unwrap().upload_to(&mut buffer).unwrap();
    let mut result = PinnedBuffer::zeroed(&host, 3).unwrap();
    assert_eq!(result.as_slice().unwrap(), [0; 3]);
    result.download_from(&buffer).unwrap();
    drop(buffer);
    assert!(!result.is_ready().unwrap());
    assert_eq!(gpu.counters().host_waits, 0);
    assert_eq!(result.as_slice().unwrap(), [1, 2, 3]);
    assert!(result.is_ready().unwrap());
    assert_eq!(gpu.counters().host_waits, 1);
}

#[test]
fn a_change_waits_for_the_upload_before_it() {
    let gpu = lagging();
    let (stream, host) = streams(&gpu);
    let mut buffer = stream.unspecified(1).unwrap();
    let mut staging = PinnedBuffer::from_slice(&host, &[1u8]).unwrap();
    staging.upload_to(&mut buffer).unwrap();
    staging.as_mut_slice().unwrap()[0] = 2;
    assert_eq!(buffer.to_vec().unwrap(), [1]);
}

#[test]
fn copies_on_different_streams_run_in_turn() {
    let gpu = lagging();
    let (stream, host) = streams(&gpu);
    let source = stream.upload(&[5u8; 4]).unwrap();
    let mut target = stream.allocator().stream().unwrap().unspecified(4).unwrap();
    let mut staging = PinnedBuffer::zeroed(&host, 4).unwrap();
    staging.download_from(&source).unwrap();
    staging.upload_to(&mut target).unwrap();
    assert_eq!(target.to_vec().unwrap(), [5; 4]);
    gpu.assert_no_faults();
}

#[test]
fn memory_is_pinned_once_and_then_pooled() {
    let gpu = SimDevice::default();
    let (stream, host) = streams(&gpu);
    let mut buffer = stream.unspecified::<u8>(4 * MIB).unwrap();
    for _ in 0..20 {
        PinnedBuffer::zeroed(&host, 4 * MIB).unwrap().upload_to(&mut buffer).unwrap();
    }
    assert_eq!(gpu.counters().calls(Call::AllocatePinned), 1);
    host.allocator().trim().unwrap();
    assert_eq!(gpu.counters().pinned_bytes, 0);
    let too_much = PinnedBuffer::<u8, _>::zeroed(&host, 9 * MIB);
    assert!(matches!(too_much, Err(Error::OutOfMemory(_))), "{too_much:?}");
}

#[test]
fn a_pinned_buffer_keeps_the_shared_stream_alive_and_crosses_threads() {
    let gpu = lagging();
    let (stream, host) = streams(&gpu);
    assert_eq!(stream.raw(), host.raw());
    let mut result = PinnedBuffer::zeroed(&host, 1).unwrap();
    result.download_from(&stream.upload(&[7u64]).unwrap()).unwrap();
    drop((stream, host));
    assert_eq!(gpu.counters().objects.streams, 1);
    assert_eq!(thread::spawn(move || result.as_slice().unwrap()[0]).join().unwrap(), 7);
    assert_clean(&gpu);
}

#[test]
fn empty_buffers_work_and_mismatches_are_errors() {
    let ((stream, host), (foreign, _)) = (streams(&lagging()), streams(&lagging()));
    let mut empty = PinnedBuffer::<u64, _>::zeroed(&host, 0).unwrap();
    empty.upload_to(&mut stream.unspecified(0).unwrap()).unwrap();
    assert!(empty.is_empty() && empty.as_slice().unwrap().is_empty());
    assert_eq!(PinnedBuffer::<(), _>::zeroed(&host, 3).unwrap().as_slice().unwrap().len(), 3);
    assert_invalid(empty.download_from(&stream.zeroed(1).unwrap()), "has 0 elements");
    assert_invalid(empty.download_from(&foreign.zeroed(0).unwrap()), "different devices");
    assert_invalid(foreign.pinned(host.allocator().clone()), "different devices");
}

#[test]
fn no_slice_shows_memory_that_a_graph_may_write() {
    let gpu = lagging();
    let (stream, host) = streams(&gpu);
    let mut buffer = stream.zeroed::<u8>(1).unwrap();
    let mut staging = PinnedBuffer::zeroed(&host, 1).unwrap();
    let mut filled = host.unspecified::<u8>(4 * MIB).unwrap();
    gpu.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    assert_invalid(staging.upload_to(&mut buffer), "during a graph capture");
    assert_invalid(staging.download_from(&buffer), "during a graph capture");
    filled.fill_bytes(9).unwrap();
    let graph = gpu.end_capture(stream.raw()).unwrap();
    drop(filled);

    let later = PinnedBuffer::<u8, _>::zeroed(&host, 2 * MIB).unwrap();
    graph.launch(stream.raw()).unwrap();
    stream.synchronize().unwrap();
    assert!(later.as_slice().unwrap().iter().all(|&byte| byte == 0));
    gpu.assert_no_faults();
}

#[test]
fn after_any_failure_a_slice_is_still_free_of_work() {
    for nth in 1.. {
        let gpu = lagging();
        let (stream, host) = streams(&gpu);
        let source = stream.allocator().stream().unwrap().upload(&[3u8]).unwrap();
        gpu.fail_nth_of(Call::ALL, nth);
        if let Ok(mut result) = PinnedBuffer::zeroed(&host, 1) {
            let queued = [(); 2].map(|()| result.download_from(&source).is_ok());
            let seen = result.as_slice().or_else(|_| result.as_slice()).unwrap()[0];
            gpu.touch_on_host(result.ptr(), 1);
            assert!(queued.contains(&true) && seen == 3, "failure {nth}");
        }
        gpu.stop_failing();
        gpu.assert_no_faults();
        drop((stream, host, source));
        assert_eq!(gpu.counters().pinned_bytes, 0, "failure {nth}");
        if gpu.counters().injected_failures == 0 {
            return;
        }
    }
}

#[test]
fn batches_are_staged_through_the_driver_while_another_stream_captures() {
    on_driver(|driver| {
        cuda::Context::primary().make_current();
        let (stream, host) = streams(&CudaDevice::new(0).unwrap());
        let captured = stream.allocator().stream().unwrap();
        cuda::begin_capture(captured.raw(), CaptureMode::Global);
        stage_batches(&stream, &host, |staging| assert_eq!(staging.ptr().0 % 512, 0));
        assert!(cuda::end_capture(captured.raw()).is_some());
        let pinned = host.allocator().device().clone();
        drop((stream, host, captured));
        assert_eq!(pinned.available_bytes().unwrap(), pinned.info().total_bytes);
        assert!(driver.is_none_or(|driver| driver.objects() == 0));
    });
}

#[test]
fn a_forked_child_gets_no_slice_and_makes_no_driver_call() {
    on_driver(|driver| {
        let (stream, host) = streams(&CudaDevice::new(0).unwrap());
        let mut result = PinnedBuffer::zeroed(&host, 1).unwrap();
        result.download_from(&stream.upload(&[7u8]).unwrap()).unwrap();
        let mut owned = Some((stream, host, result));
        assert!(holds_in_forked_child(|| {
            let error = owned.take().unwrap().2.as_slice().unwrap_err();
            matches!(error, Error::Device(error) if error.kind() == DeviceErrorKind::Forked)
                && driver.is_none_or(|driver| driver.calls_after_fork() == 0)
        }));
        assert_eq!(owned.unwrap().2.as_slice().unwrap(), [7]);
    });
}
