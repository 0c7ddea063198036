//! The Python package in new virtual environments, with neither PyTorch nor CuPy.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::stranger::{Stranger, expect};
use crate::cargo::{self, printed};
use crate::python::Environment;

/// Its arguments are the files that must be installed.
const EXAMPLE: &str = "
import importlib.metadata, sys, vramkit
missing = set(sys.argv[1:]) - set(map(str, importlib.metadata.files('vramkit')))
assert not missing, missing
pool = vramkit.Pool(0)
buffer = pool.stream().allocate(1 << 20)
print(pool.statistics().live, 'bytes are live')
";

pub fn check(stranger: &Stranger) -> Result<()> {
    let (sdist, wheel, tools) =
        (stranger.path("sdist"), stranger.path("wheel"), Environment::with_tools()?);
    let mut pack = tools.program("maturin sdist --out");
    printed(pack.arg(&sdist).current_dir(stranger.path("clone")))?;
    let mut build = stranger.program(tools.program("pip").get_program());
    build.args(["wheel", "--quiet", "--no-cache-dir", "--wheel-dir"]).arg(&wheel);
    cargo::run(build.arg(file_in(&sdist)?))?;

    install_and_use(stranger, "from-file", file_in(&wheel)?.as_ref())?;
    install_and_use(stranger, "from-git", format!("git+{}", stranger.url).as_ref())
}

fn install_and_use(stranger: &Stranger, environment: &str, source: &OsStr) -> Result<()> {
    eprintln!("pip install {}", source.display());
    cargo::run(stranger.command("python3 -m venv").arg(environment))?;
    let programs = stranger.path(environment).join("bin");
    let mut pip = stranger.program(programs.join("pip"));
    cargo::run(pip.args(["install", "--quiet", "--no-cache-dir"]).arg(source))?;

    let files = printed(&mut stranger.in_clone("git -C crates/py/python ls-files"))?;
    let mut python = stranger.program(programs.join("python"));
    python.args(["-I", "-c", EXAMPLE]).args(files.lines());
    expect(python.env("LD_LIBRARY_PATH", stranger.driver()?), "1048576 bytes are live")?;
    stranger.replay(&programs.join("vramkit"))
}

fn file_in(folder: &Path) -> Result<PathBuf> {
    let entry = fs::read_dir(folder)?.next();
    Ok(entry.with_context(|| format!("nothing was built into {}", folder.display()))??.path())
}
