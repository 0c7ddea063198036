use std::fmt;
use std::io::{self, Write};
use std::marker::PhantomData;

use vramkit_core::{Allocator, Error, Result};

use crate::Tracker;
use crate::tape::{Row, TapeWriter};

/// A trace that is being written, for `vramkit replay` to run again. See [`Tracker::record`].
///
/// Dropping it ends the trace too, but only [`finish`](Self::finish) tells of a failed write.
#[must_use = "the trace ends when this is dropped"]
pub struct Recording<A: Allocator, W> {
    /// `None` once it has ended, so that the drop does not end a later recording.
    tracker: Option<Tracker<A>>,
    output: PhantomData<fn() -> W>,
}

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
        let shared = self.shared()?;
        let mut writer = shared.writer.lock();
        if writer.is_some() {
            return Err(Error::invalid("the tracker is recording already"));
        }
        *writer = Some(TapeWriter::new(output));
        shared.ledger.lock().start_tape();
        Ok(Recording { tracker: Some(self.clone()), output: PhantomData })
    }
}

impl<A: Allocator, W: 'static> Recording<A, W> {
    /// Marks the beginning of a training step or a request.
    pub fn step(&self) {
        if let Ok(shared) = self.tracker().shared() {
            shared.change(|ledger| ledger.tape.as_mut().map(|tape| tape.push(Row::Step)));
        }
    }

    /// Writes the rows so far, and fails if this or any earlier write did.
    pub fn flush(&self) -> io::Result<()> {
        let shared = self.tracker().shared().map_err(io::Error::other)?;
        shared.write_tape();
        match shared.writer.lock().as_ref().and_then(TapeWriter::error) {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(()),
        }
    }

    /// Ends the trace and gives the output back, or else the first error of writing.
    pub fn finish(mut self) -> io::Result<W> {
        let writer = self.end().expect("only this call and the drop end a recording");
        let output = writer.map_err(io::Error::other)?.finish()?;
        Ok(*output.downcast().expect("the output is the one that the recording began with"))
    }

    fn tracker(&self) -> &Tracker<A> {
        self.tracker.as_ref().expect("a recording that has ended cannot be reached")
    }
}

impl<A: Allocator, W> Recording<A, W> {
    fn end(&mut self) -> Option<Result<TapeWriter>> {
        let tracker = self.tracker.take()?;
        // In the child of a fork, dropping the output could write into the parent's file.
        let shared = tracker.shared().inspect_err(|_| std::mem::forget(tracker.clone()));
        Some(shared.map(|shared| {
            let mut slot = shared.writer.lock();
            let tape = shared.ledger.lock().tape.take();
            let mut writer = slot.take().expect("a recording has a writer");
            writer.write(tape.unwrap_or_default());
            writer
        }))
    }
}

impl<A: Allocator, W> Drop for Recording<A, W> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<A: Allocator, W> fmt::Debug for Recording<A, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}
