//! `cargo xtask bench`: building the benchmarks for release and running them in turn.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// `peers` is a package outside the workspace, and the others are programs of `vramkit-benches`.
const BENCHMARKS: [&str; 7] =
    ["interfaces", "scaling", "scratch", "slabs", "tracking", "timings", "peers"];

/// Runs the benchmark that the first argument names, or else all. The other arguments are theirs.
pub fn run(arguments: &[OsString]) -> Result<()> {
    let (names, options) = match arguments.split_first() {
        Some((first, rest)) if !first.as_encoded_bytes().starts_with(b"-") => {
            let names = Vec::from_iter(BENCHMARKS.into_iter().filter(|name| first == name));
            ensure!(!names.is_empty(), "the benchmarks are {}", BENCHMARKS.join(", "));
            (names, rest)
        }
        _ => (BENCHMARKS.into(), arguments),
    };
    for name in names {
        let mut command = if name == "peers" { peers()? } else { Command::new(build(name)?) };
        eprintln!("\n== {name}");
        cargo::run(command.args(options))?;
    }
    Ok(())
}

fn build(name: &str) -> Result<PathBuf> {
    if name == "interfaces" {
        // The program loads the library from the folder that they are both built into.
        cargo::build_release("vramkit-capi", "--lib", "cdylib")?;
    }
    let mut built = cargo::build_release("vramkit-benches", &format!("--bin={name}"), "bin")?;
    Ok(built.pop().context("cargo built no program")?.path)
}

/// Not `--locked`, as its lock file also follows the dependencies of the workspace's crates.
fn peers() -> Result<Command> {
    let metadata = cargo::metadata()?;
    let target = metadata["target_directory"].as_str().context("cargo gave no target folder")?;
    let mut command = cargo::cargo_in("benches/peers", "run --release");
    command.arg("--target-dir").arg(Path::new(target).join("peers")).arg("--");
    Ok(command)
}
