//! CSV with named columns, as people and spreadsheets save it.

use std::borrow::Cow;
use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use crate::lines::Lines;
use crate::{Cause, Limits, ReadError};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header is looked for, past titles and comments.
const HEADER_SEARCH_LINES: usize = 20;
const SHOWN_VALUE_CHARS: usize = 40;

/// Calls `each_row` for each row that is not blank, with its line and its cells in the order of
/// `columns`.
pub fn read_rows<const N: usize>(
    file: impl Read,
    limits: Limits,
    columns: [&'static str; N],
    mut each_row: impl FnMut(u32, [Cell<'_>; N]) -> Result<(), Cause>,
) -> Result<(), ReadError> {
    let mut lines = Lines::open(file, limits)?;
    let header = find_header(&mut lines, columns)?;
    let mut parser = parser(header.delimiter, lines);
    let mut record = ByteRecord::new();
    while parser.read_byte_record(&mut record).map_err(unwrap_read_error)? {
        let line = parser.get_mut().end_row();
        if parser.get_ref().ended() {
            return Err(Cause::OpenQuote.at(line));
        }
        if all_blank(record.iter()) {
            continue;
        }
        // An unquoted `1,024` shifts every later value, which would then be misread.
        if !all_blank(record.iter().skip(header.width)) {
            return Err(Cause::TooManyValues(header.width).at(line));
        }
        let cells = std::array::from_fn(|i| Cell {
            column: columns[i],
            text: text_of(record.get(header.positions[i]).unwrap_or_default()),
        });
        each_row(line, cells).map_err(|cause| cause.at(line))?;
    }
    Ok(())
}

fn parser<R: Read>(delimiter: u8, text: R) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

fn unwrap_read_error(error: csv::Error) -> ReadError {
    let error = match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    error.downcast().unwrap_or_else(|error| Cause::Io(error).in_file())
}

fn all_blank<'a>(mut fields: impl Iterator<Item = &'a [u8]>) -> bool {
    fields.all(|field| text_of(field).is_empty())
}

fn text_of(field: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(field) {
        Ok(text) => text.trim().into(),
        Err(_) => String::from_utf8_lossy(field),
    }
}

struct Header<const N: usize> {
    delimiter: u8,
    width: usize,
    positions: [usize; N],
}

fn find_header<const N: usize>(
    lines: &mut Lines<'_>,
    columns: [&'static str; N],
) -> Result<Header<N>, ReadError> {
    let mut near_miss = None;
    for searched in 0..HEADER_SEARCH_LINES {
        let (line, text) = match lines.next_line()? {
            Some(next) => next,
            None if searched == 0 => return Err(Cause::Empty.in_file()),
            None => break,
        };
        for delimiter in DELIMITERS {
            let record = parser(delimiter, &*text).into_byte_records().flatten().next();
            let names: Vec<_> =
                record.iter().flatten().map(|name| text_of(name).to_lowercase()).collect();
            match positions(&names, columns) {
                Ok(positions) => return Ok(Header { delimiter, width: names.len(), positions }),
                // One known name may be chance, as in a title. Two are a header with a fault.
                Err(cause)
                    if names.iter().filter(|&name| columns.contains(&&**name)).count() > 1 =>
                {
                    near_miss.get_or_insert(cause.at(line));
                }
                Err(_) => {}
            }
        }
    }
    Err(near_miss.unwrap_or_else(|| Cause::NoHeader(columns.join(",")).in_file()))
}

fn positions<const N: usize>(
    names: &[String],
    columns: [&'static str; N],
) -> Result<[usize; N], Cause> {
    let mut positions = [0; N];
    for (position, column) in positions.iter_mut().zip(columns) {
        let mut matches = (0..names.len()).filter(|&i| names[i] == column);
        *position = matches.next().ok_or(Cause::MissingColumn(column))?;
        if matches.next().is_some() {
            return Err(Cause::RepeatedColumn(column));
        }
    }
    Ok(positions)
}

/// One value of a row, without the space around it.
#[derive(Debug)]
pub struct Cell<'a> {
    column: &'static str,
    text: Cow<'a, str>,
}

impl Cell<'_> {
    /// The value, which must not be empty.
    pub fn text(&self) -> Result<&str, Cause> {
        if self.text.is_empty() { Err(Cause::MissingValue(self.column)) } else { Ok(&self.text) }
    }

    /// The value as a count.
    pub fn whole_number(&self) -> Result<u64, Cause> {
        let text = self.text()?;
        // pandas writes `1024.0` in a column that has blanks. `1.000` may be a thousand, so it fails.
        let digits = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text);
        digits.parse().map_err(|_| self.is_not("a whole number in plain digits, below 2^64"))
    }

    /// The value as a finite number that is not negative.
    pub fn decimal(&self) -> Result<f64, Cause> {
        let number = self.text()?.parse().ok().filter(|&n: &f64| n.is_finite() && n >= 0.0);
        number.ok_or_else(|| self.is_not("a number such as 12.5"))
    }

    /// `None` for an empty cell, or else what `read` makes of it.
    pub fn optional<T>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, Cause>,
    ) -> Result<Option<T>, Cause> {
        if self.text.is_empty() { Ok(None) } else { read(self).map(Some) }
    }

    /// The error for a value that is not what is `expected`.
    pub fn is_not(&self, expected: &'static str) -> Cause {
        let value = self.text.chars().take(SHOWN_VALUE_CHARS).collect();
        Cause::BadValue { column: self.column, value, expected }
    }
}
