//! `cargo xtask gpu-kit`: all that needs a GPU, prebuilt for a machine that has no Rust.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Artifact};

const MIB: u64 = 1 << 20;
const MAX_BYTES: u64 = 60 * MIB;

/// Targets to pack. The script tells by their folder how to run them.
struct Part {
    folder: &'static str,
    package: &'static str,
    targets: &'static str,
    kind: &'static str,
}

const PARTS: &[Part] = &[
    Part { folder: "tests", package: "vramkit-tests", targets: "--tests", kind: "test" },
    Part { folder: "examples", package: "vramkit", targets: "--examples", kind: "example" },
    Part { folder: "tuners", package: "vramkit-tune", targets: "--examples", kind: "example" },
    Part { folder: "benches", package: "vramkit-benches", targets: "--bins", kind: "bin" },
    Part { folder: "bin", package: "vramkit-cli", targets: "--bins", kind: "bin" },
    // Tests look for shared libraries beside themselves, where cargo puts them.
    Part { folder: "tests", package: "vramkit-capi", targets: "--lib", kind: "cdylib" },
];

pub fn pack() -> Result<()> {
    let root = cargo::workspace_root();
    let kit = root.join("gpu-kit");
    if kit.exists() {
        fs::remove_dir_all(&kit).context("cannot remove the last kit")?;
    }
    let mut bytes = 0;
    for part in PARTS {
        let artifacts = cargo::build_release(part.package, part.targets, part.kind)?;
        ensure!(!artifacts.is_empty(), "{} has no {} targets", part.package, part.kind);
        let folder = kit.join(part.folder);
        fs::create_dir_all(&folder)?;
        for artifact in artifacts {
            bytes += copy_stripped(&artifact, &folder)?;
        }
    }
    bytes += fs::copy(root.join("xtask/run-gpu-kit.sh"), kit.join("run"))?;
    let mib = bytes.div_ceil(MIB);
    ensure!(bytes <= MAX_BYTES, "the kit has {mib} MiB, and may have {}", MAX_BYTES / MIB);
    eprintln!("Packed {mib} MiB. Copy {} to the GPU machine and start `run`.", kit.display());
    Ok(())
}

/// Strips a copy, as a stripped profile would rebuild everything. Gives the copy's size.
fn copy_stripped(artifact: &Artifact, folder: &Path) -> Result<u64> {
    let is_library = artifact.path.extension().is_some();
    let file_name = artifact.path.file_name().filter(|_| is_library);
    let copy = folder.join(file_name.unwrap_or(artifact.name.as_ref()));
    ensure!(!copy.exists(), "two targets are named {}", artifact.name);
    cargo::run(Command::new("strip").arg("-o").arg(&copy).arg(&artifact.path))?;
    Ok(fs::metadata(&copy)?.len())
}
