use std::any::Any;
use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Row, StreamKey, Tape};

pub trait Output: Write + Any + Send {}

impl<W: Write + Any + Send> Output for W {}

/// Turns tapes into CSV. After its first error it writes nothing, as a gap would spoil the rest.
pub struct Writer {
    output: Box<dyn Output>,
    error: Option<io::Error>,
    text: String,
    streams: HashMap<StreamKey, usize>,
}

impl Writer {
    pub fn new(output: impl Output) -> Self {
        Self {
            output: Box::new(output),
            error: None,
            text: "op,id,bytes,stream\n".into(),
            streams: HashMap::from([(StreamKey::LEGACY, 0)]),
        }
    }

    /// Writes and flushes the rows.
    pub fn write(&mut self, tape: Tape) {
        if self.error.is_some() {
            return;
        }
        tape.0.iter().try_for_each(|row| self.format(row)).expect("a string takes any text");
        // This runs within allocations, which must not lose their block to a panic.
        let written = catch_unwind(AssertUnwindSafe(|| {
            self.output.write_all(self.text.as_bytes()).and_then(|()| self.output.flush())
        }));
        self.error = written.unwrap_or_else(|_| Err(io::Error::other("the writer panicked"))).err();
        self.text.clear();
    }

    pub fn outcome(&self) -> io::Result<()> {
        self.error
            .as_ref()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }

    /// The output, or else the first failure.
    pub fn finish(self) -> io::Result<Box<dyn Any>> {
        self.error.map_or(Ok(self.output), Err)
    }

    fn format(&mut self, row: &Row) -> fmt::Result {
        match *row {
            Row::Alloc { id, bytes, stream } => {
                let stream = self.number(stream);
                writeln!(self.text, "alloc,{id},{bytes},{stream}")
            }
            Row::Use { id, stream } => {
                let stream = self.number(stream);
                writeln!(self.text, "use,{id},,{stream}")
            }
            Row::Free { id, elsewhere } => {
                elsewhere.map_or(Ok(()), |stream| self.format(&Row::Use { id, stream }))?;
                writeln!(self.text, "free,{id},,")
            }
            Row::Step => writeln!(self.text, "step,,,"),
        }
    }

    fn number(&mut self, stream: StreamKey) -> usize {
        let next = self.streams.len();
        *self.streams.entry(stream).or_insert(next)
    }
}
