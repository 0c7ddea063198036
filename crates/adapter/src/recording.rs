//! Recording one GPU's calls as a trace.

use std::fmt;
use std::io::{self, Write};

use vramkit_core::{Device, Error, Result};
use vramkit_track::tape::{self, Recorder, Source, Tape};

use crate::Adapter;

/// A trace that is being written. See [`Adapter::record`].
///
/// Dropping it ends the trace too, but only [`finish`](Self::finish) tells of a failed write.
#[must_use = "the trace ends when this is dropped"]
pub struct Recording<'a, D: Device>(tape::Recording<GpuSource<'a, D>, Box<dyn Write + Send>>);

/// One GPU's part of the ledger.
pub struct GpuSource<'a, D: Device> {
    adapter: &'a Adapter<D>,
    device: u32,
}

impl<D: Device> Source for GpuSource<'_, D> {
    fn recorder(&self) -> Result<&Recorder> {
        Ok(&self.adapter.gpu(self.device)?.recorder)
    }

    fn start_tape(&self) {
        self.adapter.ledger.lock().start_tape(self.device);
    }

    fn with_tape<T>(&self, action: impl FnOnce(&mut Option<Tape>) -> T) -> T {
        action(&mut self.adapter.ledger.lock().accounts[self.device as usize].tape)
    }
}

impl<D: Device> Adapter<D> {
    /// Writes a GPU's live blocks to `output` as a trace, and then each allocation, declared use
    /// and free. Fails if that GPU is being recorded already.
    ///
    /// A failed write ends the trace, but fails no allocation.
    pub fn record<W: Write + Send + 'static>(
        &self,
        device: u32,
        output: impl FnOnce() -> io::Result<W>,
    ) -> Result<io::Result<Recording<'_, D>>> {
        let boxed = || output().map(|output| Box::new(output) as _);
        let started = tape::Recording::start(self.source(device), boxed)?;
        let busy = || Error::invalid(format!("GPU {device} is being recorded already"));
        Ok(started.ok_or_else(busy)?.map(Recording))
    }

    #[inline]
    pub(crate) fn source(&self, device: u32) -> GpuSource<'_, D> {
        GpuSource { adapter: self, device }
    }
}

impl<D: Device> Recording<'_, D> {
    /// Marks the beginning of a training step or a request.
    pub fn step(&self) {
        self.0.step();
    }

    /// Ends the trace, or gives the first error of writing. In the child of a fork it does nothing,
    /// as the trace is the parent's.
    pub fn finish(self) -> io::Result<()> {
        if self.0.source().recorder().is_err() { Ok(()) } else { self.0.finish().map(drop) }
    }
}

impl<D: Device> fmt::Debug for Recording<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("device", &self.0.source().device).finish_non_exhaustive()
    }
}
