//! `cargo xtask bench`: building the benchmarks for release and running them in turn.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo;
use crate::python::Environment;

/// Programs of `vramkit-benches`.
const RUST: [&str; 9] = [
    "interfaces",
    "scaling",
    "scratch",
    "slabs",
    "tracking",
    "timings",
    "serving",
    "planning",
    "import",
];
/// Scripts in `benches/python`.
const PYTHON: [&str; 3] = ["traces", "calls", "jobs"];
/// A package outside the workspace.
const PEERS: &str = "peers";
/// A script that needs no environment.
const TENSORFLOW: &str = "tensorflow";

/// Runs the benchmark that the first argument names, or else all. The other arguments are theirs.
pub fn run(arguments: &[OsString]) -> Result<()> {
    let all = [&RUST[..], &PYTHON, &[PEERS, TENSORFLOW]].concat();
    let (names, options) = match arguments.split_first() {
        Some((first, rest)) if !first.as_encoded_bytes().starts_with(b"-") => {
            let names = Vec::from_iter(all.iter().copied().filter(|name| first == name));
            ensure!(!names.is_empty(), "the benchmarks are {}", all.join(", "));
            (names, rest)
        }
        _ => (all, arguments),
    };
    // A benchmark may fail for a missed goal, which says nothing of the others.
    let mut failed = Vec::new();
    for name in names {
        let mut command = match name {
            PEERS => peers()?,
            TENSORFLOW => tensorflow()?,
            _ if PYTHON.contains(&name) => script(name)?,
            _ => Command::new(build(name)?),
        };
        eprintln!("\n== {name}");
        failed.extend(cargo::run(command.args(options)).err().map(|_| name));
    }
    ensure!(failed.is_empty(), "these benchmarks failed: {}", failed.join(", "));
    Ok(())
}

fn build(name: &str) -> Result<PathBuf> {
    if name == "interfaces" {
        // The program loads the library from the folder that they are both built into.
        c_library()?;
    }
    cargo::build_one("release", "vramkit-benches", &format!("--bin={name}"))
}

fn c_library() -> Result<PathBuf> {
    cargo::build_one("release", "vramkit-capi", "--lib")
}

fn script(name: &str) -> Result<Command> {
    let mut command = Environment::with_frameworks()?.on_test_machine("release")?;
    command.env("VRAMKIT_C_LIBRARY", c_library()?);
    command.arg(cargo::workspace_root().join(format!("benches/python/{name}.py")));
    Ok(command)
}

fn tensorflow() -> Result<Command> {
    let mut command = Command::new("python3");
    command.arg(cargo::workspace_root().join("benches/tensorflow/run.py"));
    command.arg(cargo::target_folder()?.join(TENSORFLOW));
    Ok(command)
}

/// Not `--locked`, as its lock file also follows the dependencies of the workspace's crates.
fn peers() -> Result<Command> {
    let mut command = cargo::cargo_in("benches/peers", "run --release");
    command.arg("--target-dir").arg(cargo::target_folder()?.join("peers")).arg("--");
    Ok(command)
}
