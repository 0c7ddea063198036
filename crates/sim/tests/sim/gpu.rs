use std::ops::Deref;

use vramkit_core::{Capture, Device, DevicePtr, DeviceResult, RawEvent, RawPage, RawStream};
use vramkit_sim::{Fault, Lag, SimDevice};

pub const PAGE: u64 = 2 << 20;

/// A simulated device whose calls are safe, as it checks all that they are given.
#[derive(Clone)]
pub struct Gpu(pub SimDevice);

impl Deref for Gpu {
    type Target = SimDevice;

    fn deref(&self) -> &SimDevice {
        &self.0
    }
}

macro_rules! checked_calls {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub fn $name(&self, $($argument: $type),*) -> DeviceResult<$result> {
            // SAFETY: the simulation checks every handle and device address.
            unsafe { self.0.$name($($argument),*) }
        }
    )*};
}

impl Gpu {
    checked_calls! {
        unreserve(at: DevicePtr, bytes: u64) -> ();
        release_page(page: RawPage) -> ();
        map(at: DevicePtr, bytes: u64, page: RawPage) -> ();
        grant_access(at: DevicePtr, bytes: u64, ordinal: u32) -> ();
        unmap(at: DevicePtr, bytes: u64) -> ();
        free_plain(at: DevicePtr) -> ();
        destroy_stream(stream: RawStream) -> ();
        synchronize_stream(stream: RawStream) -> ();
        destroy_event(event: RawEvent) -> ();
        record(event: RawEvent, stream: RawStream) -> ();
        has_ended(event: RawEvent) -> bool;
        wait(stream: RawStream, event: RawEvent) -> ();
        capture(stream: RawStream) -> Capture;
        on_graph_death(stream: RawStream, notice: Box<dyn FnOnce() + Send>) -> ();
        fill(stream: RawStream, at: DevicePtr, bytes: u64, value: u8) -> ();
        copy(stream: RawStream, from: DevicePtr, to: DevicePtr, bytes: u64) -> ();
    }

    pub fn lagging() -> Self {
        Self(SimDevice::builder().lag(Lag::UntilWaitedFor).build())
    }

    pub fn streams<const N: usize>(&self) -> [RawStream; N] {
        [(); N].map(|()| self.create_stream().unwrap())
    }

    pub fn event_after(&self, stream: RawStream) -> RawEvent {
        let event = self.create_event().unwrap();
        self.record(event, stream).unwrap();
        event
    }

    pub fn order(&self, earlier: RawStream, later: RawStream) {
        self.wait(later, self.event_after(earlier)).unwrap();
    }

    /// Maps these pages one after another in a new reservation.
    pub fn mapped(&self, pages: &[RawPage]) -> DevicePtr {
        let bytes = pages.len() as u64 * PAGE;
        let base = self.reserve(bytes).unwrap();
        for (index, &page) in (0..).zip(pages) {
            self.map(past(base, index * PAGE), PAGE, page).unwrap();
        }
        self.grant_access(base, bytes, self.info().ordinal).unwrap();
        base
    }

    pub fn page(&self) -> RawPage {
        self.create_page(PAGE).unwrap()
    }

    pub fn mapped_page(&self) -> DevicePtr {
        self.mapped(&[self.page()])
    }

    /// The whole life of a block of 256 bytes.
    pub fn visit(&self, stream: RawStream, at: DevicePtr) {
        self.claim(stream, at, 256);
        self.release(at);
    }

    pub fn write(&self, stream: RawStream, at: DevicePtr, bytes: &[u8]) {
        // SAFETY: the slice stays borrowed until the copy has ended.
        unsafe { self.upload(stream, bytes.as_ptr(), at, bytes.len() as u64) }.unwrap();
        self.synchronize_stream(stream).unwrap();
    }

    pub fn read(&self, stream: RawStream, at: DevicePtr, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: the vector is left alone until the copy has ended.
        unsafe { self.download(stream, at, bytes.as_mut_ptr(), len as u64) }.unwrap();
        self.synchronize_stream(stream).unwrap();
        bytes
    }

    /// Checks that this is the one fault since the last check.
    #[track_caller]
    pub fn expect(&self, fault: Fault) {
        assert_eq!(self.take_faults(), [fault]);
    }
}

pub fn past(at: DevicePtr, bytes: u64) -> DevicePtr {
    DevicePtr(at.0 + bytes)
}
