use std::{fmt, io};

/// A file that could not be read: where, and why.
#[derive(Debug)]
pub struct ReadError {
    /// The line, counted from 1, unless the fault is the whole file's.
    pub line: Option<u32>,
    /// What is wrong.
    pub cause: Cause,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_at_line(f, self.line, &self.cause)
    }
}

impl std::error::Error for ReadError {}

pub(crate) fn write_at_line(
    f: &mut fmt::Formatter<'_>,
    line: Option<u32>,
    cause: &dyn fmt::Display,
) -> fmt::Result {
    match line {
        Some(line) => write!(f, "line {line}: {cause}"),
        None => cause.fmt(f),
    }
}

/// What is wrong with a file or an event.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The bytes could not be read.
    #[error("{0}")]
    Io(io::Error),
    /// The bytes could not be unpacked.
    #[error("the gzip data is cut short or damaged ({0}); copy the file again")]
    Gzip(io::Error),
    /// There is no text.
    #[error("the file is empty")]
    Empty,
    /// None of the first lines names the columns, which this gives.
    #[error("no header near the top: this must be CSV, plain or gzipped, with the columns {0}")]
    NoHeader(String),
    /// The header lacks this column.
    #[error("the header has no column `{0}`")]
    MissingColumn(&'static str),
    /// The header has this column more than once.
    #[error("the header has the column `{0}` more than once")]
    RepeatedColumn(&'static str),
    /// A row has values past the header's columns, whose number this gives.
    #[error(
        "the row has more values than the header's {0} columns; does a number have separators?"
    )]
    TooManyValues(usize),
    /// A row needs a value in this column.
    #[error("the row has no value for `{0}`")]
    MissingValue(&'static str),
    /// A value is not of its column's kind.
    #[error("`{column}` is {value:?}, but must be {expected}")]
    BadValue {
        /// The column.
        column: &'static str,
        /// The beginning of the value.
        value: String,
        /// What the column holds.
        expected: &'static str,
    },
    /// A use or a free names no live block.
    #[error("cannot {op} id {id}, which is not live: it was never allocated, or is already freed")]
    NotLive {
        /// `use` or `free`.
        op: &'static str,
        /// The id.
        id: u64,
    },
    /// An allocation names a live block.
    #[error("id {id} is allocated twice: it is still live from line {earlier_line}")]
    AllocatedTwice {
        /// The id.
        id: u64,
        /// Where the live block was allocated.
        earlier_line: u32,
    },
    /// The sizes of the live blocks overflow.
    #[error("the live blocks add up to more bytes than 64 bits can count")]
    LiveBytesOverflow,
    /// [`Limits::events`](crate::Limits::events) is passed.
    #[error("the trace passes the limit of {0} events; record fewer steps")]
    TooManyEvents(usize),
    /// [`Limits::streams`](crate::Limits::streams) is passed.
    #[error("the trace passes the limit of {0} streams")]
    TooManyStreams(u16),
    /// [`Limits::row_bytes`](crate::Limits::row_bytes) is passed.
    #[error("the row passes the limit of {0} bytes: a quote is left open, or this is not CSV")]
    RowTooLong(usize),
    /// [`Limits::text_bytes`](crate::Limits::text_bytes) is passed.
    #[error("the text passes the limit of {0} bytes")]
    TextTooLong(u32),
    /// The file ends inside a quoted value.
    #[error("a quote opens here and never closes")]
    OpenQuote,
}

impl Cause {
    pub(crate) fn at(self, line: u32) -> ReadError {
        ReadError { line: Some(line), cause: self }
    }

    pub(crate) fn in_file(self) -> ReadError {
        ReadError { line: None, cause: self }
    }
}
