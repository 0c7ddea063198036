//! `cargo xtask sanitize`: the tests under AddressSanitizer or ThreadSanitizer.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::cargo;
use crate::toolchain::Toolchain;

/// The C programs are built by a compiler that has no copy of rustc's sanitizer runtime.
const SKIPPED_TESTS: &str = "c_program";

/// Parts of the names of tests that leak on purpose. After a fork, a drop must forget all it holds.
const EXPECTED_LEAKS: &str = "leak:_a_fork_\nleak:leaks_are_listed\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sanitizer {
    Address,
    /// It sees only synchronisation that it has instrumented, so the standard library is rebuilt.
    Thread,
}

/// Runs `cargo test` with these arguments, on the whole workspace unless they name a package.
pub fn run(sanitizer: Sanitizer, arguments: &[OsString]) -> Result<()> {
    let name = if sanitizer == Sanitizer::Thread { "thread" } else { "address" };
    let mut test = nightly(sanitizer).cargo(Command::new)?;
    test.args(["test", "--locked", "--no-fail-fast", "--tests", "--target", "host-tuple"]);
    test.arg("--manifest-path").arg(cargo::workspace_root().join("Cargo.toml"));
    if sanitizer == Sanitizer::Thread {
        test.arg("-Zbuild-std");
    }
    let mut parts = arguments.splitn(2, |argument| argument == "--");
    let [for_cargo, for_tests] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let names_package = |word: &str| word.starts_with("-p") || word.starts_with("--package");
    if !for_cargo.iter().any(|word| word.to_str().is_some_and(names_package)) {
        // The Python module has no Rust tests that run its code.
        test.args(["--workspace", "--exclude", "vramkit-py"]);
    }
    test.args(for_cargo).args(["--", "--skip", SKIPPED_TESTS]).args(for_tests);

    // Libraries that the tests load find the sanitizer's runtime among the program's exports.
    let mut flags = format!("-Zsanitizer={name} -Clinker=cc -Clink-arg=-rdynamic");
    if sanitizer == Sanitizer::Address {
        // A leak's stack must reach its test's name, by which the expected ones are told.
        flags += " -Cforce-frame-pointers=yes";
    }
    test.env("RUSTFLAGS", flags).env("RUSTC_BOOTSTRAP", "1");
    let own_target = cargo::target_folder()?.join(format!("sanitize-{name}"));
    let suppressions = own_target.join("expected-leaks.txt");
    fs::create_dir_all(&own_target)?;
    fs::write(&suppressions, EXPECTED_LEAKS)?;
    test.env("LSAN_OPTIONS", format!("suppressions='{}'", suppressions.display()));
    test.env("CARGO_TARGET_DIR", own_target);
    cargo::run(&mut test)
}

/// conda-forge has only stable Rust, which `RUSTC_BOOTSTRAP` makes do.
fn nightly(sanitizer: Sanitizer) -> Toolchain {
    let components = Vec::from_iter((sanitizer == Sanitizer::Thread).then(|| "rust-src".into()));
    Toolchain { name: "nightly", components, conda: vec!["rust".into(), "rust-src".into()] }
}
