use std::path::Path;

use libloading::Library;
use vramkit_core::{DevicePtr, RawStream};
use vramkit_sim::{Call, Lag};

/// The controls of the test driver, which has two devices of 80 GiB.
///
/// They act on device 0, or on the device of the stream that they are given. Most are those of
/// [`SimDevice`](vramkit_sim::SimDevice). C programs find them as `test_cuda_<name>`.
pub struct TestDriver(Library);

macro_rules! controls {
    ($(
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;
    )*) => {$(
        $(#[$doc])*
        $visibility fn $name(&self, $($argument: $type),*) $(-> $result)? {
            type Control = extern "C" fn($($type),*) $(-> $result)?;
            let name = concat!("test_cuda_", stringify!($name));
            // SAFETY: the test driver exports the control with this signature.
            let control = unsafe { self.0.get::<Control>(name) };
            control.expect("the test driver has this control")($($argument),*)
        }
    )*};
}

impl TestDriver {
    /// The bit of pages that can be exported as file descriptors.
    pub const EXPORTABLE: u32 = 1;
    /// The bit of pages that are capable of RDMA.
    pub const RDMA_CAPABLE: u32 = 2;

    pub(crate) fn load(path: &Path) -> Self {
        // SAFETY: the library has no initialiser.
        let [kept, own] = [(); 2].map(|()| unsafe { Library::new(path) }.expect("it loads"));
        // Like a real driver, it stays until the process exits.
        std::mem::forget(kept);
        Self(own)
    }

    /// Changes when work ends.
    pub fn set_lag(&self, lag: Lag) {
        self.set_lag_in_launches(match lag {
            Lag::KeepsUp => 0,
            Lag::Launches(count) => count,
            Lag::UntilWaitedFor => u64::MAX,
        });
    }

    /// Fails the `nth` next driver call of this kind. Making a device creates one trial page.
    pub fn fail_nth(&self, call: Call, nth: u64) {
        self.fail_nth_by_index(call as usize, nth);
    }

    controls! {
        fn set_lag_in_launches(launches: u64);
        fn fail_nth_by_index(call: usize, nth: u64);
        /// Chooses the devices. It must come before all else, so only `on_test_driver` allows it.
        pub fn configure(memory: u64, largest_reservation: u64, virtual_memory: bool);
        /// Sets the CUDA version that the driver reports, such as 11080.
        pub fn set_version(version: i32);
        /// Lets all queued work end.
        pub fn finish_work();
        /// Begins the life of a block, with one launch that uses it.
        pub fn claim(stream: RawStream, at: DevicePtr, bytes: u64);
        /// Makes one launch that uses a live block.
        pub fn touch(stream: RawStream, at: DevicePtr);
        /// Ends the life of a block.
        pub fn release(at: DevicePtr);
        /// Prints the faults so far, forgets them, and gives their number.
        pub fn take_faults() -> u64;
        /// The driver calls that this process has made as the child of a fork. It takes no lock.
        pub fn calls_after_fork() -> u64;
        /// The physical memory held.
        pub fn held_bytes() -> u64;
        /// The most physical memory that was held.
        pub fn peak_held_bytes() -> u64;
        /// The calls that made the host wait for unfinished work.
        pub fn host_waits() -> u64;
        /// The calls that made a stream wait for another's unfinished work.
        pub fn stream_waits() -> u64;
        /// The pages, mappings, reservations, plain allocations, events and streams that exist.
        pub fn objects() -> u64;
        /// The references to the primary contexts of all devices.
        pub fn context_references() -> i64;
        /// Makes the very next driver call, of any kind, return this code.
        pub fn fail_next_with(code: u32);
        /// Lets another program hold this much memory.
        pub fn set_foreign_bytes(bytes: u64);
        /// Fails each call on a stream or an event unless the thread has a current context.
        pub fn always_need_a_context();
        /// Lets the free of less than a granule wait for no work. No work may use such memory.
        pub fn carve_small_allocations();
        /// Refuses pages with any of these feature bits, though the attributes still report them.
        pub fn refuse_page_features(features: u32);
        /// The feature bits of the last page that was created.
        pub fn last_page_features() -> u32;
        /// Fails every later call, as a driver does at exit.
        pub fn shut_down();
    }
}
