//! What the cases need of a device beyond the `Device` trait.

use vramkit_core::{DevicePtr, PinHost, RawPage, RawStream, TimedEvents};
use vramkit_cuda::CudaDevice;
use vramkit_sim::{CaptureMode, Lag, Objects, SimDevice};
use vramkit_tests::{cuda, on_driver};

/// Launches a graph. Dropping it destroys the graph.
pub type Graph = Box<dyn Fn(RawStream)>;

pub trait Rig: PinHost + TimedEvents + Clone {
    fn blocking_stream(&self) -> RawStream;
    fn begin(&self, stream: RawStream, mode: CaptureMode);
    fn end(&self, stream: RawStream) -> Option<Graph>;

    fn granule(&self) -> u64 {
        self.info().granularity.get()
    }

    /// Runs `action` with a stream and a plain allocation of its own, and then gives them back.
    fn with_block(&self, bytes: u64, action: impl FnOnce(RawStream, DevicePtr)) {
        let (stream, at) = (self.create_stream().unwrap(), self.allocate_plain(bytes).unwrap());
        action(stream, at);
        // SAFETY: both were made above.
        unsafe { self.free_plain(at).and_then(|()| self.destroy_stream(stream)) }.unwrap();
    }

    /// # Safety
    ///
    /// The stream is alive and the range is the caller's.
    unsafe fn read(&self, stream: RawStream, at: DevicePtr, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: the vector is left alone until the copy has ended.
        unsafe {
            self.download(stream, at, bytes.as_mut_ptr(), len as u64).unwrap();
            self.synchronize_stream(stream).unwrap();
        }
        bytes
    }

    /// # Safety
    ///
    /// The page is one granule, and the addresses are reserved and unmapped.
    unsafe fn map_granule(&self, at: DevicePtr, page: RawPage) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            self.map(at, self.granule(), page).unwrap();
            self.grant_access(at, self.granule(), self.info().ordinal).unwrap();
        }
    }

    /// # Safety
    ///
    /// Both streams are alive.
    unsafe fn order(&self, earlier: RawStream, later: RawStream) {
        let event = self.create_event().unwrap();
        // SAFETY: the event is new, and destroyed once.
        unsafe {
            self.record(event, earlier).unwrap();
            self.wait(later, event).unwrap();
            self.destroy_event(event).unwrap();
        }
    }
}

impl Rig for SimDevice {
    fn blocking_stream(&self) -> RawStream {
        self.create_blocking_stream().unwrap()
    }

    fn begin(&self, stream: RawStream, mode: CaptureMode) {
        self.begin_capture(stream, mode).unwrap();
    }

    fn end(&self, stream: RawStream) -> Option<Graph> {
        let graph = self.end_capture(stream).ok()?;
        Some(Box::new(move |stream| graph.launch(stream).unwrap()))
    }
}

impl Rig for CudaDevice {
    fn blocking_stream(&self) -> RawStream {
        cuda::create_blocking_stream()
    }

    fn begin(&self, stream: RawStream, mode: CaptureMode) {
        cuda::begin_capture(stream, mode);
    }

    fn end(&self, stream: RawStream) -> Option<Graph> {
        let graph = cuda::end_capture(stream)?;
        Some(Box::new(move |stream| graph.launch(stream)))
    }
}

/// What a case returns: nothing, or the number of captures that it ruined on purpose.
pub trait Outcome {
    fn faults(self) -> u64;
}

impl Outcome for () {
    fn faults(self) -> u64 {
        0
    }
}

pub struct Ruined(pub u64);

impl Outcome for Ruined {
    fn faults(self) -> u64 {
        self.0
    }
}

pub fn on_sim<O: Outcome>(case: fn(&SimDevice) -> O) {
    for lag in [Lag::KeepsUp, Lag::Launches(2), Lag::UntilWaitedFor] {
        let device = SimDevice::builder().lag(lag).build();
        assert_eq!(case(&device).faults(), device.fault_count(), "{:?}", device.faults());
        assert_eq!(device.counters().objects, Objects::default());
        assert_eq!(device.counters().held_bytes, 0);
    }
}

pub fn on_cuda<O: Outcome>(case: fn(&CudaDevice) -> O) {
    on_driver(|controls| {
        cuda::Context::primary().make_current();
        let faults = case(&CudaDevice::new(0).unwrap()).faults();
        if let Some(controls) = controls {
            assert_eq!(controls.take_faults(), faults);
            assert_eq!((controls.objects(), controls.held_bytes()), (0, 0));
        }
    });
}
