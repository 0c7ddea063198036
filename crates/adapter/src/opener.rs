use std::sync::{Arc, OnceLock};

use vramkit_core::{Device, DeviceResult, Result};

/// Opens the devices of an adapter.
pub struct Opener<D> {
    open: Box<dyn Fn(u32) -> DeviceResult<D> + Send + Sync>,
    /// Any device that has been opened, to ask whether the process has forked since.
    witness: Arc<OnceLock<D>>,
}

impl<D: Device> Opener<D> {
    pub fn new(open: impl Fn(u32) -> DeviceResult<D> + Send + Sync + 'static) -> Self
    where
        D: Clone,
    {
        let witness = Arc::new(OnceLock::new());
        let first = witness.clone();
        let note = move |device: &D| _ = first.get_or_init(|| device.clone());
        Self { open: Box::new(move |ordinal| open(ordinal).inspect(&note)), witness }
    }

    /// Fails in the child of a fork, where a lock may never open.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        Ok(self.witness.get().map_or(Ok(()), Device::check_process)?)
    }

    pub fn open(&self, ordinal: u32) -> Result<D> {
        self.check_process()?;
        Ok((self.open)(ordinal)?)
    }
}
