use std::convert::Infallible;
use std::io::Write;

use vramkit_core::{Allocator, Error, Result};

use crate::Tracker;
use crate::tape::{self, Recorder, Source, Tape};

/// A tracker's trace that is being written. See [`Tracker::record`].
pub type Recording<A, W> = tape::Recording<Tracker<A>, W>;

impl<A: Allocator> Tracker<A> {
    /// Writes the live blocks to `output` as a trace, and then each allocation, declared use and
    /// free, in the order that the tracker counts them. Fails if a recording is running already.
    ///
    /// Every few thousand rows, the thread that is calling the allocator writes them out. So
    /// `output` needs no buffer, and must not use this tracker. A failed write ends the trace, but
    /// fails no allocation.
    ///
    /// ```
    /// # use vramkit_core::Direct;
    /// # let tracker = vramkit_track::Tracker::new(Direct::new(vramkit_sim::SimDevice::default()));
    /// # let stream = tracker.stream()?;
    /// let recording = tracker.record(Vec::new())?;
    /// recording.step();
    /// drop(stream.zeroed::<f32>(256)?);
    /// assert_eq!(recording.finish()?, b"op,id,bytes,stream\nstep,,,\nalloc,1,1024,1\nfree,1,,\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn record<W: Write + Send + 'static>(&self, output: W) -> Result<Recording<A, W>> {
        let started = Recording::start(self.clone(), || Ok::<_, Infallible>(output))?;
        let Ok(recording) =
            started.ok_or_else(|| Error::invalid("the tracker is recording already"))?;
        Ok(recording)
    }
}

impl<A: Allocator> Source for Tracker<A> {
    fn recorder(&self) -> Result<&Recorder> {
        Ok(&self.shared()?.recorder)
    }

    fn start_tape(&self) {
        self.0.ledger.lock().start_tape();
    }

    fn with_tape<T>(&self, action: impl FnOnce(&mut Option<Tape>) -> T) -> T {
        action(&mut self.0.ledger.lock().tape)
    }
}
