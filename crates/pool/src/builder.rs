use std::sync::Arc;

use vramkit_core::{Device, Result};

use crate::Pool;
use crate::central::Settings;
use crate::family::Family;
use crate::memory::Mode;
use crate::shared::Shared;

/// The settings of a [`Pool`]. The defaults suit a job that has the device to itself.
#[derive(Debug)]
#[must_use]
pub struct PoolBuilder<D> {
    device: D,
    limit: Option<u64>,
    settings: Settings,
}

impl<D: Device> PoolBuilder<D> {
    pub(crate) fn new(device: D) -> Self {
        Self { device, limit: None, settings: Settings::default() }
    }

    /// The most that the pool ever holds. It takes memory in multiples of the device's granularity.
    ///
    /// A low limit also makes pages small, so that little of it can be stuck.
    pub fn limit(mut self, bytes: u64) -> Self {
        self.limit = Some(bytes);
        self
    }

    /// Gives idle pages back whenever the pool holds more than `bytes` beyond what is live.
    ///
    /// By default all is kept, which is much faster. The pool never waits to do this, so pages with
    /// work still queued go back at a later allocation or free. The driver itself waits for the
    /// device when it takes back a plain allocation or pinned memory.
    pub fn keep_at_most(mut self, bytes: u64) -> Self {
        self.settings.keep_at_most = Some(bytes);
        self
    }

    /// Makes a stream wait for another's queued work rather than let the pool grow to more than
    /// `bytes` beyond its peak of live bytes. It also bounds the slack that spares a job misses.
    ///
    /// By default a stream waits only at the limit or on a nearly full device, because a wait that
    /// the program did not ask for can deadlock streams that wait for each other by other means.
    pub fn run_ahead(mut self, bytes: u64) -> Self {
        self.settings.run_ahead = Some(bytes);
        self
    }

    /// How many addresses to reserve at a time: by default twice what the pool can hold.
    ///
    /// The pool reserves less if the driver refuses, and again when it runs out.
    pub fn reservation(mut self, bytes: u64) -> Self {
        self.settings.reservation = Some(bytes);
        self
    }

    /// Takes plain allocations instead of mapping pages, as on a device without virtual memory.
    ///
    /// Each block is then in one physical piece, but free ranges cannot be stitched together, so
    /// the pool holds more.
    pub fn plain_allocations(mut self) -> Self {
        self.settings.mode = Mode::Plain;
        self
    }

    /// Never maps a page at a second address, for programs whose region visitors are dear.
    ///
    /// Free ranges then cannot be stitched together, so the pool holds more. At its limit it waits
    /// for queued work and gives idle pages back to make room.
    pub fn without_stitching(mut self) -> Self {
        self.settings.mode = self.settings.mode.min(Mode::Unstitched);
        self
    }

    /// Makes the pool, which holds no memory yet.
    pub fn build(self) -> Result<Pool<D>> {
        self.device.check_process()?;
        let device = Arc::new(self.device);
        let shared = Shared::new(Family::new(device.clone(), self.limit, self.settings)?)?;
        Ok(Pool { device, shared: Arc::new(shared) })
    }
}
