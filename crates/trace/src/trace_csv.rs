use std::io::Read;

use crate::table::read_rows;
use crate::{Limits, ReadError, Trace, TraceBuilder};

/// Reads a trace from CSV with the columns `op,id,bytes,stream`, plain or gzipped.
///
/// | Row | Meaning |
/// |---|---|
/// | `alloc,ID,BYTES,STREAM` | A new block. Stream 0 is the default stream. |
/// | `use,ID,,STREAM` | That stream uses the block too. |
/// | `free,ID,,` | The block is freed on its own stream. |
/// | `step,,,` | A training step or a request begins. |
///
/// Columns may come in any order and letter case, among others, below a title. The first bad row is
/// an error that gives its line.
pub fn read_trace(file: impl Read, limits: Limits) -> Result<Trace, ReadError> {
    let mut trace = TraceBuilder::new(limits);
    read_rows(file, limits, ["op", "id", "bytes", "stream"], |line, [op, id, bytes, stream]| {
        let name = op.text()?;
        if name.eq_ignore_ascii_case("alloc") {
            trace.alloc(line, id.whole_number()?, bytes.whole_number()?, stream.whole_number()?)
        } else if name.eq_ignore_ascii_case("free") {
            trace.free(line, id.whole_number()?)
        } else if name.eq_ignore_ascii_case("use") {
            trace.record_use(line, id.whole_number()?, stream.whole_number()?)
        } else if name.eq_ignore_ascii_case("step") {
            trace.step(line)
        } else {
            Err(op.is_not("alloc, use, free or step"))
        }
    })?;
    Ok(trace.finish())
}
