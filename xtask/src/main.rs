//! The project's chores, run as `cargo xtask`.

mod bench;
mod cargo;
mod checks;
mod dependencies;
mod gpu_kit;
mod install;
mod layers;
mod package;
mod python;
mod sanitize;
mod toolchain;
mod tools;

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

use crate::checks::Depth;
use crate::sanitize::Sanitizer;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  replay [ARGS...]  Build the program for release and run `vramkit replay ARGS...`
  test [--quick]    Run every check, or only layers, rustfmt, clippy and the tests
  python [ARGS...]  Check the Python package alone; the arguments are pytest's
  bench [NAME] ...  Run the benchmarks, or one, such as interfaces or tracking (each has --help)
  sanitize KIND ... Run the tests under the address or thread sanitizer; the rest is cargo test's
  stress [COUNT]    Run the pool's stress test for COUNT operations, 100 million by default
  install-check ... Install the last commit as a user would; `install-check --help` lists the parts
  gpu-kit           Pack prebuilt tests, examples and benchmarks for a GPU machine";

/// Not 1, which `vramkit replay` keeps for running out of memory.
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(FAILURE)
    })
}

fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let words: Vec<&str> = arguments.iter().map(|word| word.to_str().unwrap_or("")).collect();
    match words[..] {
        ["replay", ..] => return run_program(arguments),
        ["test"] => checks::run(Depth::Full)?,
        ["test", "--quick"] => checks::run(Depth::Quick)?,
        ["python", ..] => python::check(&arguments[1..])?,
        ["bench", ..] => bench::run(&arguments[1..])?,
        ["sanitize", "address", ..] => sanitize::run(Sanitizer::Address, &arguments[2..])?,
        ["sanitize", "thread", ..] => sanitize::run(Sanitizer::Thread, &arguments[2..])?,
        ["stress"] => stress("100000000")?,
        ["stress", operations] => stress(operations)?,
        ["install-check", ref parts @ ..] => install::check(parts)?,
        ["gpu-kit"] => gpu_kit::pack()?,
        [] | ["help" | "--help" | "-h"] => println!("{USAGE}"),
        _ => bail!("unknown command `{}`\n\n{USAGE}", words.join(" ")),
    }
    Ok(ExitCode::SUCCESS)
}

fn stress(operations: &str) -> Result<()> {
    let mut test =
        cargo::cargo("test --release --locked -p vramkit-pool --test stress -- --nocapture");
    cargo::run(test.env("VRAMKIT_STRESS_OPERATIONS", operations))
}

fn run_program(arguments: &[OsString]) -> Result<ExitCode> {
    let program = cargo::build_one("release", "vramkit-cli", "--bins")?;
    let status = Command::new(program).args(arguments).status().context("cannot start vramkit")?;
    let code = status.code().with_context(|| format!("vramkit was stopped by {status}"))?;
    Ok(ExitCode::from(u8::try_from(code).unwrap_or(FAILURE)))
}
