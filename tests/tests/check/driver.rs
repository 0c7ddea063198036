//! The checking mode on the CUDA device.

use vramkit_check::{Checked, POISON_BYTE, Side};
use vramkit_cuda::CudaDevice;
use vramkit_pool::Pool;
use vramkit_sim::CaptureMode;
use vramkit_tests::{cuda, holds_in_forked_child, on_driver};

use crate::correct::pipeline;
use crate::rig::{listening, peek, places, poke};

fn pool() -> Pool<CudaDevice> {
    Pool::new(CudaDevice::new(0).unwrap()).unwrap()
}

#[test]
fn faults_are_found_while_another_stream_captures() {
    on_driver(|driver| {
        cuda::Context::primary().make_current();
        let (checked, findings) = listening(Checked::builder(pool()).quarantine(1 << 20));
        let (stream, captured) = (checked.stream().unwrap(), checked.stream().unwrap());
        cuda::begin_capture(captured.raw(), CaptureMode::Global);
        drop(captured.zeroed::<u8>(100).unwrap());
        assert_eq!(pipeline(&checked, 20).unwrap(), Vec::from_iter(0..20));

        let stale = stream.zeroed::<u8>(100).unwrap().ptr();
        assert_eq!(peek(&stream, stale), POISON_BYTE);
        [-1, 50, 100].into_iter().for_each(|offset| poke(&stream, stale, offset));
        stream.synchronize().unwrap();
        let expected = [(Side::Left, 511), (Side::Right, 0), (Side::Inside, 50)];
        assert_eq!(places(&checked.check().unwrap()), expected);

        assert!(cuda::end_capture(captured.raw()).is_some());
        drop((stream, captured, checked));
        assert_eq!(findings.try_iter().count(), expected.len());
        assert!(driver.is_none_or(|driver| driver.objects() == 0));
    });
}

#[test]
fn a_forked_child_makes_no_driver_call_and_reports_nothing() {
    on_driver(|driver| {
        let (checked, findings) = listening(Checked::builder(pool()));
        let stream = checked.stream().unwrap();
        drop(stream.zeroed::<u8>(1).unwrap());
        let mut owned = Some((stream.upload(&[7u8]).unwrap(), stream, checked));
        assert!(holds_in_forked_child(|| {
            let error = owned.take().unwrap().2.leaks().unwrap_err();
            error.to_string().contains("fork")
                && findings.try_iter().count() == 0
                && driver.is_none_or(|driver| driver.calls_after_fork() == 0)
        }));
        assert_eq!(owned.unwrap().0.to_vec().unwrap(), [7]);
    });
}
