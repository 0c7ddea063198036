//! What the program prints, for a reader who may have gone.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, LineStyle, Table, TableStyle};
use vramkit_report::caveats;
use vramkit_trace::Job;

/// A table of figures, whose first column names the rows.
pub fn table(header: impl IntoIterator<Item = impl ToString>) -> Table {
    let mut table = Table::new();
    table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('-')));
    table.set_header(Vec::from_iter(header));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
    for column in table.column_iter_mut().skip(1) {
        column.set_padding((3, 0)).set_cell_alignment(CellAlignment::Right);
    }
    table
}

/// Prints on standard output.
pub fn results(print: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> Result<()> {
    print(&mut io::stdout()).context("cannot print the results")
}

/// Whether printing failed only because a reader such as `head` has seen enough.
pub fn is_unread(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a command's last words, which nobody has to read.
pub fn last_results(print: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> Result<()> {
    results(print).or_else(|error| if is_unread(&error) { Ok(()) } else { Err(error) })
}

/// Says on standard error what a job's file leaves out.
pub fn notes(job: &Job) {
    caveats(job, None).iter().for_each(|caveat| remark(format_args!("note: {caveat}")));
}

/// Prints a line on standard error. One that cannot be shown is no reason to fail.
pub fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
