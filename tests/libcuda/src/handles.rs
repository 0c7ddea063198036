//! The handles that callers see: the simulation's own, with their context in the low bits.

use vramkit_core::{Device, RawEvent, RawPage, RawStream};
use vramkit_sim::SimDevice;

use crate::status::Result;
use crate::{contexts, process};

const CONTEXT_BITS: u32 = 2;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub fn new(context: &SimDevice, raw: usize) -> Self {
        Self(raw << CONTEXT_BITS | context.info().ordinal as usize)
    }

    /// The legacy and per-thread handles name streams of the current context.
    pub fn stream(self) -> Result<(&'static SimDevice, RawStream)> {
        contexts::check_if_needed()?;
        self.stream_or(contexts::current)
    }

    pub fn stream_or(
        self,
        implied: impl FnOnce() -> Result<&'static SimDevice>,
    ) -> Result<(&'static SimDevice, RawStream)> {
        if self.0 <= RawStream::PER_THREAD.0 {
            return Ok((implied()?, RawStream(self.0)));
        }
        Ok((self.context(), RawStream(self.raw())))
    }

    pub fn event(self) -> Result<(&'static SimDevice, RawEvent)> {
        contexts::check_if_needed()?;
        Ok((self.context(), RawEvent(self.raw())))
    }

    pub fn page(self) -> (&'static SimDevice, RawPage) {
        (self.context(), RawPage(self.raw() as u64))
    }

    fn context(self) -> &'static SimDevice {
        process::context(self.0 % (1 << CONTEXT_BITS))
    }

    fn raw(self) -> usize {
        self.0 >> CONTEXT_BITS
    }
}
