//! The `vramkit` program as a function, so that the Python package can bring it along.
//!
//! This plans two buffers that are never live together, as `vramkit plan` does from a shell:
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! let (input, output) = (folder.path().join("buffers.csv"), folder.path().join("plan.csv"));
//! std::fs::write(&input, "id,lower,upper,size\na,0,1,400\nb,1,2,300\n")?;
//!
//! let words = ["vramkit".into(), "plan".into(), input.into(), "-o".into(), (&output).into()];
//! assert_eq!(vramkit_cli::main(words, None), 0);
//!
//! let plan = std::fs::read_to_string(output)?;
//! assert_eq!(plan, "id,lower,upper,size,offset\na,0,1,400,0\nb,1,2,300,0\n");
//! # Ok::<(), std::io::Error>(())
//! ```

mod arguments;
mod convert;
mod input;
mod output;
mod plan;
mod print;
mod progress;
mod replay;
mod report;
mod run;
mod status;
mod timings;

use std::ffi::{OsStr, OsString};

use clap::Parser;

use crate::arguments::Command;
pub use crate::arguments::{DeviceChoice, parse_limit};
use crate::status::Status;

/// Runs a command line, whose first word is the program's name, and gives the exit code.
///
/// `python` is the interpreter for `vramkit run`, if not the one on the path. Bad arguments and
/// `--help` end the process.
pub fn main(words: impl IntoIterator<Item = OsString>, python: Option<&OsStr>) -> u8 {
    let status = match Command::parse_from(words) {
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Convert(arguments) => Status::of(convert::run(&arguments)),
        Command::Run(arguments) => run::run(&arguments, python),
        Command::Plan(arguments) => Status::of(plan::run(&arguments)),
        Command::Timings(command) => Status::of(timings::run(&command)),
    };
    status as u8
}
