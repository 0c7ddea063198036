//! What tests can do beyond the driver's API. `vramkit_tests::TestDriver` documents each control.
//!
//! They act on the first device, or on the device of the stream that they are given.

use std::sync::atomic::Ordering::SeqCst;

use vramkit_core::{DevicePtr, RawStream};
use vramkit_sim::{Call, Lag, SimDevice};

use crate::contexts::{ALWAYS_NEEDED, PRIMARY_REFERENCES};
use crate::handles::Handle;
use crate::memory::{CARVES, LAST_FEATURES, REFUSED_FEATURES};
use crate::process::{self, CALLS_AFTER_FORK, CONTEXTS, NEXT_STATUS, SHUT_DOWN, VERSION};

macro_rules! controls {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("test_cuda_", stringify!($name)))]
        extern "C" fn $name($($argument: $type),*) $(-> $result)? $body
    )*};
}

fn first() -> &'static SimDevice {
    process::context(0)
}

fn find(stream: Handle) -> (&'static SimDevice, RawStream) {
    stream.stream_or(|| Ok(first())).ok().expect("the first device stands in for a context")
}

controls! {
    fn configure(memory: u64, largest_reservation: u64, virtual_memory: bool) {
        let machine = SimDevice::builder().memory(memory).largest_reservation(largest_reservation);
        let machine = if virtual_memory { machine } else { machine.without_virtual_memory() };
        assert!(CONTEXTS.set(process::build(machine)).is_ok(), "the machine is already in use");
    }

    fn set_version(version: i32) {
        VERSION.store(version, SeqCst);
    }

    fn set_lag_in_launches(launches: u64) {
        first().set_lag(Lag::Launches(launches));
    }

    fn finish_work() {
        first().finish_work();
    }

    fn claim(stream: Handle, at: DevicePtr, bytes: u64) {
        let (device, stream) = find(stream);
        device.claim(stream, at, bytes);
    }

    fn touch(stream: Handle, at: DevicePtr) {
        let (device, stream) = find(stream);
        device.touch(stream, at);
    }

    fn release(at: DevicePtr) {
        first().release(at);
    }

    fn take_faults() -> u64 {
        let count = first().fault_count();
        first().take_faults().iter().for_each(|fault| eprintln!("fault: {fault}"));
        count
    }

    fn calls_after_fork() -> u64 {
        CALLS_AFTER_FORK.load(SeqCst)
    }

    fn held_bytes() -> u64 {
        first().counters().held_bytes
    }

    fn peak_held_bytes() -> u64 {
        first().counters().peak_held_bytes
    }

    fn host_waits() -> u64 {
        first().counters().host_waits
    }

    fn stream_waits() -> u64 {
        first().counters().stream_waits
    }

    fn objects() -> u64 {
        let alive = first().counters().objects;
        let memory = alive.pages + alive.mappings + alive.reservations + alive.plain_allocations;
        memory + alive.pinned_allocations + alive.events + alive.streams
    }

    fn context_references() -> i64 {
        PRIMARY_REFERENCES.load(SeqCst)
    }

    fn fail_nth_by_index(call: usize, nth: u64) {
        first().fail_nth(Call::ALL[call], nth);
    }

    fn fail_next_with(code: u32) {
        NEXT_STATUS.store(code, SeqCst);
    }

    fn set_foreign_bytes(bytes: u64) {
        first().set_foreign_bytes(bytes);
    }

    fn always_need_a_context() {
        ALWAYS_NEEDED.store(true, SeqCst);
    }

    fn carve_small_allocations() {
        CARVES.store(true, SeqCst);
    }

    fn refuse_page_features(features: u32) {
        REFUSED_FEATURES.store(features, SeqCst);
    }

    fn last_page_features() -> u32 {
        LAST_FEATURES.load(SeqCst)
    }

    fn shut_down() {
        first().shut_down();
        SHUT_DOWN.store(true, SeqCst);
    }
}
