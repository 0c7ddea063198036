//! Type checks with other features, an older compiler and other targets.

use anyhow::{Context, Result};

use super::stranger::Stranger;
use crate::cargo;
use crate::package::name_of;
use crate::toolchain::Toolchain;

const X86_64: &str = "x86_64-unknown-linux-gnu";
const AARCH64: &str = "aarch64-unknown-linux-gnu";
const WINDOWS: &str = "x86_64-pc-windows-msvc";

pub fn features(stranger: &Stranger) -> Result<()> {
    let facade = stranger.crates.iter().find(|package| name_of(package) == "vramkit");
    let features = facade.and_then(|it| it["features"].as_object()).context("no facade")?;
    let alone = features.keys().map(|feature| format!("--features={feature}"));
    for choice in alone.chain(["--features=".into(), "--all-features".into()]) {
        eprintln!("{choice}");
        let mut check = stranger.in_clone("cargo check --quiet --locked -p vramkit");
        cargo::run(check.args(["--no-default-features", &choice]))?;
    }
    Ok(())
}

pub fn oldest(stranger: &Stranger) -> Result<()> {
    type_check(stranger, "")
}

pub fn aarch64(stranger: &Stranger) -> Result<()> {
    type_check(stranger, &format!("--target {AARCH64}"))
}

/// The tests' helpers fork, and the benchmarks use them.
pub fn windows(stranger: &Stranger) -> Result<()> {
    let for_unix =
        "--exclude vramkit-tests --exclude vramkit-test-libcuda --exclude vramkit-benches";
    type_check(stranger, &format!("--target {WINDOWS} {for_unix}"))
}

fn type_check(stranger: &Stranger, options: &str) -> Result<()> {
    let mut check = oldest_toolchain().cargo(|program| stranger.program(program))?;
    check.args("check --quiet --locked --keep-going --workspace --all-features".split(' '));
    check.args(options.split_whitespace()).arg("--target-dir").arg(stranger.target.join("oldest"));
    cargo::run(check.current_dir(stranger.path("clone")))
}

/// The Rust that `rust-version` names, with the other targets.
fn oldest_toolchain() -> Toolchain {
    let version = env!("CARGO_PKG_RUST_VERSION");
    let library = |target| format!("rust-std-{target}");
    // Its dependencies are a C toolchain, which the machine has.
    let mut conda = vec!["--no-deps".into(), format!("rust={version}")];
    conda.extend([X86_64, AARCH64, WINDOWS].map(|target| format!("{}={version}", library(target))));
    Toolchain { name: version, components: [AARCH64, WINDOWS].map(library).into(), conda }
}
