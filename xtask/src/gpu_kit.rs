//! `cargo xtask gpu-kit`: all that needs a GPU, prebuilt for a machine that has no Rust.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Artifact};
use crate::python::Environment;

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
    Part { folder: "cudarc", package: "vramkit-cuda", targets: "--examples", kind: "example" },
    Part { folder: "tuners", package: "vramkit-tune", targets: "--examples", kind: "example" },
    Part { folder: "benches", package: "vramkit-benches", targets: "--bins", kind: "bin" },
    Part { folder: "bin", package: "vramkit-cli", targets: "--bins", kind: "bin" },
    // Tests look for shared libraries beside themselves, where cargo puts them.
    Part { folder: "tests", package: "vramkit-capi", targets: "--lib", kind: "cdylib" },
];

/// What the Python tests and benchmarks read, which keeps its place in the tree.
const PYTHON_FOLDERS: [&str; 4] =
    ["benches/python", "crates/cli/traces", "crates/py/tests", "crates/py/tests/machine"];

pub fn pack() -> Result<()> {
    let root = cargo::workspace_root();
    let kit = root.join("gpu-kit");
    if kit.exists() {
        fs::remove_dir_all(&kit).context("cannot remove the last kit")?;
    }
    let mut bytes = 0;
    for part in PARTS {
        let artifacts = cargo::build("release", part.package, part.targets, part.kind)?;
        ensure!(!artifacts.is_empty(), "{} has no {} targets", part.package, part.kind);
        let folder = kit.join(part.folder);
        fs::create_dir_all(&folder)?;
        for artifact in artifacts {
            bytes += copy_stripped(&artifact, &folder)?;
        }
    }
    bytes += pack_python(&root, &kit.join("python"))?;
    bytes += fs::copy(root.join("xtask/run-gpu-kit.sh"), kit.join("run"))?;
    let mib = bytes.div_ceil(MIB);
    ensure!(bytes <= MAX_BYTES, "the kit has {mib} MiB, and may have {}", MAX_BYTES / MIB);
    eprintln!("Packed {mib} MiB. Copy {} to the GPU machine and start `run`.", kit.display());
    Ok(())
}

/// The GPU machine has PyTorch and CuPy, but may have no network. Gives the size of what is packed.
fn pack_python(root: &Path, kit: &Path) -> Result<u64> {
    let mut bytes = 0;
    for folder in PYTHON_FOLDERS {
        fs::create_dir_all(kit.join(folder))?;
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                bytes += fs::copy(entry.path(), kit.join(folder).join(entry.file_name()))?;
            }
        }
    }
    bytes += fs::copy(root.join("pyproject.toml"), kit.join("pyproject.toml"))?;
    let (environment, wheels) = (Environment::with_tools()?, kit.join("wheels"));
    let mut download = environment.pip("download");
    download.args(["pip", "pytest"]).arg(environment.wheel("release")?);
    cargo::run(download.arg("--dest").arg(&wheels))?;
    fs::read_dir(wheels)?.try_fold(bytes, |bytes, wheel| Ok(bytes + wheel?.metadata()?.len()))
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
