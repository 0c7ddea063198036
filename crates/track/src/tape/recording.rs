use std::io::{self, Write};
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, mem};

use vramkit_core::Result;
use vramkit_sync::Mutex;

use super::writer::Writer;
use super::{Row, Tape};

/// Where the rows of one [`Source`] go while it is being recorded.
///
/// Its lock is taken before the ledger's, and held from taking a tape to writing it, which keeps
/// the tapes in order.
#[derive(Default)]
pub struct Recorder(Arc<Mutex<Option<Writer>>>);

/// A handle of a ledger that can be recorded.
pub trait Source {
    /// The same recorder each time. It fails in the child of a fork, where a lock may never open.
    fn recorder(&self) -> Result<&Recorder>;

    /// Begins a tape with the live blocks, so that it has an allocation for each later free.
    fn start_tape(&self);

    /// Lends the tape under the ledger's lock. It is `None` unless a recording is running.
    fn with_tape<T>(&self, action: impl FnOnce(&mut Option<Tape>) -> T) -> T;

    /// Writes the rows so far. The source calls this, under no lock, once its tape is full.
    #[cold]
    fn write_tape(&self) {
        if let Ok(recorder) = self.recorder()
            && let Some(writer) = &mut *recorder.0.lock()
        {
            writer.write(self.with_tape(|tape| tape.as_mut().map(mem::take)).unwrap_or_default());
        }
    }

    /// Adds a row, if a recording is running.
    fn note(&self, row: Row) {
        let is_full = |tape: &mut Option<Tape>| tape.as_mut().is_some_and(|tape| tape.push(row));
        if self.recorder().is_ok() && self.with_tape(is_full) {
            self.write_tape();
        }
    }
}

/// A trace that is being written to a `W`, for `vramkit replay` to run again.
///
/// Dropping it ends the trace too, but only [`finish`](Self::finish) tells of a failed write.
#[must_use = "the trace ends when this is dropped"]
pub struct Recording<S: Source, W> {
    source: S,
    /// `None` once it has ended, so that the drop does not end a later recording.
    recorder: Option<Recorder>,
    output: PhantomData<fn() -> W>,
}

impl<S: Source, W: Write + Send + 'static> Recording<S, W> {
    /// Records `source` to what `open` gives. If it is being recorded already, this gives `None`
    /// and opens nothing.
    pub fn start<E>(
        source: S,
        open: impl FnOnce() -> Result<W, E>,
    ) -> Result<Option<Result<Self, E>>> {
        let shared = source.recorder()?.0.clone();
        let mut writer = shared.lock();
        Ok(writer.is_none().then(|| {
            *writer = Some(Writer::new(open()?));
            source.start_tape();
            Ok(Self { source, recorder: Some(Recorder(shared.clone())), output: PhantomData })
        }))
    }

    /// Marks the beginning of a training step or a request.
    pub fn step(&self) {
        self.source.note(Row::Step);
    }

    /// Writes the rows so far, and fails if this or any earlier write did.
    pub fn flush(&self) -> io::Result<()> {
        let recorder = self.source.recorder().map_err(io::Error::other)?;
        self.source.write_tape();
        recorder.0.lock().as_ref().map_or(Ok(()), Writer::outcome)
    }

    /// Ends the trace and gives the output back, or else the first error of writing.
    pub fn finish(mut self) -> io::Result<W> {
        let writer = self.end().map_err(io::Error::other)?;
        let output = writer.expect("only this call and the drop end a recording").finish()?;
        Ok(*output.downcast().expect("the output is the one that the recording began with"))
    }
}

impl<S: Source, W> Recording<S, W> {
    /// What is being recorded.
    pub fn source(&self) -> &S {
        &self.source
    }

    fn end(&mut self) -> Result<Option<Writer>> {
        let Some(recorder) = self.recorder.take() else { return Ok(None) };
        if let Err(forked) = self.source.recorder() {
            // Dropping the output could write into the parent's file.
            mem::forget(recorder);
            return Err(forked);
        }
        let mut slot = recorder.0.lock();
        let tape = self.source.with_tape(Option::take).unwrap_or_default();
        if let Some(writer) = &mut *slot {
            writer.write(tape);
        }
        Ok(slot.take())
    }
}

impl<S: Source, W> Drop for Recording<S, W> {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

impl<S: Source, W> fmt::Debug for Recording<S, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}
