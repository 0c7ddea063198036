//! What a test can do to a device beyond the `Device` trait. None of it counts as a driver call.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use vramkit_core::{DevicePtr, DeviceResult, RawStream};

use crate::addresses::Span;
use crate::failure::{Failures, Trigger};
use crate::machine::DeviceState;
use crate::{Call, CaptureMode, Counters, Fault, Graph, Lag, SimDevice};

/// # Tenancy
///
/// These stand for a program's kernels, and what they do wrong is among the
/// [`faults`](Self::faults). They change no byte, and ignore empty blocks.
impl SimDevice {
    /// Begins the life of a block, with one launch on `stream` that uses all of it.
    ///
    /// Its bytes must be mapped and belong to no live block, and `stream` must follow all earlier
    /// work on them, at whatever address that saw them.
    pub fn claim(&self, stream: RawStream, at: DevicePtr, bytes: u64) {
        if bytes > 0 {
            self.machine.control(|state| state.claim(self.index, stream, Span { at, bytes }));
        }
    }

    /// Makes one launch on `stream` that uses all of the live block at `at`.
    pub fn touch(&self, stream: RawStream, at: DevicePtr) {
        if at != DevicePtr::NULL {
            let _reported = self.machine.control(|state| state.touch(self.index, stream, at));
        }
    }

    /// Stands for the host reading or writing pinned memory, which it may only once it knows that
    /// all work on those bytes has ended.
    pub fn touch_on_host(&self, at: DevicePtr, bytes: u64) {
        self.machine.control(|state| state.touch_on_host(self.index, Span { at, bytes }));
    }

    /// Ends the life of a block, though its work may still be queued. Call it before the free.
    pub fn release(&self, at: DevicePtr) {
        if at != DevicePtr::NULL {
            self.machine.control(|state| state.release(at));
        }
    }

    /// Makes one launch on `stream` that uses no memory.
    pub fn launch(&self, stream: RawStream) {
        self.launch_for(stream, Duration::ZERO);
    }
}

/// # Faults and counters
impl SimDevice {
    /// The first 100 faults of this machine, oldest first.
    pub fn faults(&self) -> Vec<Fault> {
        self.machine.control(|state| state.faults.first.clone())
    }

    /// The number of faults, with those that were not kept.
    pub fn fault_count(&self) -> u64 {
        self.machine.control(|state| state.faults.count)
    }

    /// Gives the [`faults`](Self::faults), and forgets them and their count.
    pub fn take_faults(&self) -> Vec<Fault> {
        self.machine.control(|state| std::mem::take(&mut state.faults).first)
    }

    /// Panics, with the first few faults, if there is any.
    #[track_caller]
    pub fn assert_no_faults(&self) {
        let first: Vec<_> = self.faults().iter().take(5).map(Fault::to_string).collect();
        assert!(first.is_empty(), "{} faults:\n{}", self.fault_count(), first.join("\n"));
    }

    /// What this device has done and holds.
    pub fn counters(&self) -> Counters {
        self.with_own(|device| device.counters.clone())
    }

    /// Lowers the peak of held bytes to what is held now.
    pub fn reset_peak(&self) {
        self.with_own(|device| device.counters.peak_held_bytes = device.counters.held_bytes);
    }

    fn with_own<T>(&self, action: impl FnOnce(&mut DeviceState) -> T) -> T {
        self.machine.control(|state| action(&mut state.devices[self.index]))
    }
}

/// # Time
impl SimDevice {
    /// Changes when this machine's work ends, that already queued included.
    pub fn set_lag(&self, lag: Lag) {
        self.machine.control(|state| {
            state.timeline.lag = lag;
            state.advance(lag);
        });
    }

    /// Lets all work queued on this machine end. The host still has to ask in order to know it.
    pub fn finish_work(&self) {
        self.machine.control(|state| state.advance(Lag::KeepsUp));
    }
}

/// # Graphs
impl SimDevice {
    /// Makes the work of `stream`, and of streams that wait for its events, go into a graph.
    ///
    /// Fails on the legacy stream and on one that is capturing.
    pub fn begin_capture(&self, stream: RawStream, mode: CaptureMode) -> DeviceResult<()> {
        self.machine.control(|state| {
            state.check_running()?;
            state.begin_capture(self.index, stream, mode)
        })
    }

    /// Ends the capture that `stream` began.
    ///
    /// Fails if the capture was ruined, if a forked stream's work was not joined, or if this is not
    /// the thread that began it and the mode is not relaxed. The graph is then dead.
    pub fn end_capture(&self, stream: RawStream) -> DeviceResult<Graph> {
        let captured = self.machine.control(|state| state.end_capture(self.index, stream))?;
        Ok(Graph::new(self.clone(), captured))
    }

    /// Stands for a plain allocation, a query or a wait that bypasses `Device`, on a thread whose
    /// own capture mode is `thread_mode`. It fails, and ruins them, if captures forbid it.
    ///
    /// The methods of `Device` make such calls in relaxed mode, so they never do.
    pub fn potentially_unsafe_call(&self, thread_mode: CaptureMode) -> DeviceResult<()> {
        self.machine.control(|state| state.potentially_unsafe_call(thread_mode))
    }
}

/// # Trouble
///
/// An injected failure changes nothing. Calls that take memory fail as out of memory, `reserve` as
/// out of addresses, and the rest as `Other`. Several plans can be in force at once.
impl SimDevice {
    /// Fails the `nth` next `call` on this device, once. The next is 1; 0 fails none.
    ///
    /// ```
    /// use vramkit_core::{Device, DeviceErrorKind};
    /// use vramkit_sim::{Call, SimDevice};
    ///
    /// let device = SimDevice::default();
    /// device.fail_nth(Call::CreatePage, 2);
    /// assert!(device.create_page(2 << 20).is_ok());
    /// assert_eq!(device.create_page(2 << 20).unwrap_err().kind(), DeviceErrorKind::OutOfMemory);
    /// assert!(device.create_page(2 << 20).is_ok());
    /// ```
    pub fn fail_nth(&self, call: Call, nth: u64) {
        self.fail_nth_of(&[call], nth);
    }

    /// Fails the `nth` next call that is any of `calls`, such as [`Call::ALL`], once.
    pub fn fail_nth_of(&self, calls: &[Call], nth: u64) {
        if nth > 0 {
            self.with_own(|device| device.failures.plan(calls, Trigger::Countdown(nth)));
        }
    }

    /// Fails about one in `one_in` of `calls` from now on; 0 fails none. The same seed fails the
    /// same places in the same sequence of calls.
    pub fn fail_randomly(&self, calls: &[Call], one_in: u64, seed: u64) {
        if one_in > 0 {
            let trigger = Trigger::Random { state: seed, one_in };
            self.with_own(|device| device.failures.plan(calls, trigger));
        }
    }

    /// Drops every planned failure of this device.
    pub fn stop_failing(&self) {
        self.with_own(|device| device.failures = Failures::default());
    }

    /// Lets another program hold `bytes` of this device, or as much of that as is or becomes free.
    pub fn set_foreign_bytes(&self, bytes: u64) {
        self.with_own(|device| device.foreign_bytes = bytes);
    }

    /// Ends all work, and fails every later call on this machine, as a driver does at exit.
    pub fn shut_down(&self) {
        self.machine.control(|state| {
            state.advance(Lag::KeepsUp);
            state.shut_down = true;
        });
    }

    /// Ends all work, and behaves from now on as in the child of a `fork`: `check_process` fails,
    /// and any driver call on this machine is a fault.
    pub fn pretend_fork(&self) {
        self.machine.control(|state| {
            state.advance(Lag::KeepsUp);
            self.machine.forked.store(true, Release);
        });
    }
}
