//! The `vramkit` program.

mod arguments;
mod bundled;
mod json;
mod outcome;
mod replay;
mod status;
mod table;
mod timings;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Command;

fn main() -> ExitCode {
    match Command::parse() {
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Timings(command) => timings::run(&command),
    }
    .into()
}
