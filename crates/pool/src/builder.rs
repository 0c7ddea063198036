use std::sync::Arc;

use vramkit_core::{Device, Error, Result};

use crate::Pool;
use crate::memory::Pages;
use crate::order::Driver;
use crate::policy::{Growth, LARGEST_REQUEST};
use crate::shared::Shared;

/// The settings of a [`Pool`]. The defaults suit a job that has the device to itself.
#[derive(Debug)]
#[must_use]
pub struct PoolBuilder<D> {
    device: D,
    limit: Option<u64>,
    reservation: Option<u64>,
    plain: bool,
}

impl<D: Device> PoolBuilder<D> {
    pub(crate) fn new(device: D) -> Self {
        Self { device, limit: None, reservation: None, plain: false }
    }

    /// The most that the pool ever holds. It takes memory in multiples of the device's granularity.
    ///
    /// A low limit also makes pages small, so that little of it can be stuck.
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: Some(bytes), ..self }
    }

    /// How many addresses to reserve at a time: by default twice what the pool can hold.
    ///
    /// The pool reserves less if the driver refuses, and again when it runs out.
    pub fn reservation(self, bytes: u64) -> Self {
        Self { reservation: Some(bytes), ..self }
    }

    /// Takes plain allocations instead of mapping pages, as on a device without virtual memory.
    ///
    /// Each block is then in one physical piece, but free ranges cannot be stitched together, so
    /// the pool holds more.
    pub fn plain_allocations(self) -> Self {
        Self { plain: true, ..self }
    }

    /// Makes the pool, which holds no memory yet.
    pub fn build(self) -> Result<Pool<D>> {
        self.device.check_process()?;
        let device = Arc::new(self.device);
        let info = device.info();
        let granule = info.granularity;
        if let Some(limit) = self.limit.filter(|&limit| limit < granule.get()) {
            let why = format!(
                "a limit of {limit} bytes allows nothing: the device's smallest page has {}",
                granule.get()
            );
            return Err(Error::invalid(why));
        }
        let ceiling = self.limit.unwrap_or(u64::MAX).min(info.total_bytes);
        let growth = Growth::new(granule, ceiling);
        let batch = self.reservation.unwrap_or(ceiling.saturating_mul(2)).min(LARGEST_REQUEST);
        let pages = Pages::new(
            device.clone(),
            growth,
            (info.virtual_memory && !self.plain).then_some(batch),
        )?;
        let shared = Shared::new(pages, Arc::new(Driver::new(device.clone())), self.limit);
        Ok(Pool { device, shared: Arc::new(shared) })
    }
}
