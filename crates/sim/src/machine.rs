//! What the devices of one machine share, and the gate that every driver call passes.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

use vramkit_core::{DeviceError, DeviceErrorKind, DeviceInfo, DeviceResult, RawEvent, RawStream};

use crate::addresses::Addresses;
use crate::capture::Recording;
use crate::clock::Clock;
use crate::failure::Failures;
use crate::fault::Faults;
use crate::graph::Notice;
use crate::memory::Memory;
use crate::ordering::Event;
use crate::streams::{LiveHandles, Streams};
use crate::tenancy::Blocks;
use crate::timeline::Timeline;
use crate::{Call, Counters, Fault, Lag, Objects};

/// A mapping has one bit of access for each device.
pub(crate) const MOST_DEVICES: u32 = u64::BITS;

thread_local!(static IN_NOTICE: Cell<bool> = const { Cell::new(false) });

pub(crate) struct Machine {
    pub infos: Vec<DeviceInfo>,
    pub host_infos: Vec<DeviceInfo>,
    pub forked: AtomicBool,
    pub live_handles: LiveHandles,
    /// Whether the answer to `capture` is `None` for every live stream.
    quiet: AtomicBool,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub devices: Vec<DeviceState>,
    pub addresses: Addresses,
    pub memory: Memory,
    pub blocks: Blocks,
    pub timeline: Timeline,
    pub streams: Streams,
    pub events: HashMap<RawEvent, Event>,
    pub recordings: BTreeMap<u64, Recording>,
    pub faults: Faults,
    /// To be called once the lock is released.
    pub due_notices: Vec<Notice>,
    pub shut_down: bool,
    last_id: u64,
}

pub(crate) struct DeviceState {
    pub info: DeviceInfo,
    pub counters: Counters,
    pub failures: Failures,
    pub foreign_bytes: u64,
    /// What a device-wide wait has to cover.
    pub all_work: Clock,
    /// What the legacy stream has yet to follow.
    pub blocking_work: Clock,
}

impl DeviceState {
    fn new(info: &DeviceInfo) -> Self {
        let (counters, failures, all_work, blocking_work) = Default::default();
        Self { info: info.clone(), counters, failures, foreign_bytes: 0, all_work, blocking_work }
    }

    pub fn available_bytes(&self) -> u64 {
        (self.info.total_bytes - self.counters.held_bytes).saturating_sub(self.foreign_bytes)
    }
}

impl Machine {
    pub fn new(infos: Vec<DeviceInfo>, pinnable: u64, addresses: Addresses, lag: Lag) -> Self {
        let mut timeline = Timeline::default();
        timeline.lag = lag;
        let state = State {
            devices: infos.iter().map(DeviceState::new).collect(),
            addresses,
            memory: Memory::default(),
            blocks: Blocks::default(),
            streams: Streams::new(infos.len(), &mut timeline),
            timeline,
            events: HashMap::new(),
            recordings: BTreeMap::new(),
            faults: Faults::default(),
            due_notices: Vec::new(),
            shut_down: false,
            last_id: 0,
        };
        Self {
            host_infos: infos.iter().map(|info| info.of_host(pinnable)).collect(),
            infos,
            forked: AtomicBool::new(false),
            live_handles: LiveHandles::default(),
            quiet: AtomicBool::new(true),
            state: Mutex::new(state),
        }
    }

    /// Whether `stream` is alive and not capturing, as far as can be told without the lock.
    #[inline]
    pub fn is_surely_running(&self, device: usize, stream: RawStream) -> bool {
        self.quiet.load(Acquire) && self.live_handles.contains(device, stream)
    }

    /// Runs a test's control, which is neither counted nor ever made to fail.
    pub fn control<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = action(&mut state);
        let quiet = state.recordings.is_empty()
            && !state.shut_down
            && !self.forked.load(Acquire)
            && !state.devices.iter().any(|device| device.failures.may_strike(Call::Capture));
        // Readers keep the cache line as long as nothing is stored.
        if self.quiet.load(Acquire) != quiet {
            self.quiet.store(quiet, Release);
        }
        let notices = std::mem::take(&mut state.due_notices);
        drop(state);
        for notice in notices {
            let outer = IN_NOTICE.replace(true);
            notice();
            IN_NOTICE.set(outer);
        }
        result
    }

    /// Runs a driver call, unless the process or a planned failure forbids it.
    pub fn call<T>(
        &self,
        device: usize,
        call: Call,
        action: impl FnOnce(&mut State) -> DeviceResult<T>,
    ) -> DeviceResult<T> {
        self.control(|state| {
            state.devices[device].counters.count(call);
            if self.forked.load(Acquire) {
                state.faults.report(Fault::CalledAfterFork(call));
                return Err(DeviceError::forked());
            }
            if IN_NOTICE.get() {
                return Err(state.faults.refuse(Fault::CalledFromNotice(call)));
            }
            state.check_running()?;
            if state.devices[device].failures.strike(call) {
                state.devices[device].counters.injected_failures += 1;
                return Err(call.injected_error());
            }
            action(state)
        })
    }
}

impl State {
    pub fn check_running(&self) -> DeviceResult<()> {
        if self.shut_down {
            return Err(DeviceError::new(DeviceErrorKind::ShutDown, "the driver has shut down"));
        }
        Ok(())
    }

    /// A number above all earlier ones, so that a stale handle never names something new.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn objects(&mut self, device: usize) -> &mut Objects {
        &mut self.devices[device].counters.objects
    }
}
