//! The Python package: its environment, its wheel and its checks.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, workspace_root};

const TOOLS: &str = "crates/py/tests/tools.txt";
const FRAMEWORKS: &str = "crates/py/tests/frameworks.txt";

/// A virtual environment in the target folder.
pub struct Environment(PathBuf);

impl Environment {
    pub fn with_tools() -> Result<Self> {
        let environment = Self(cargo::target_folder()?.join("python"));
        if !environment.0.join("bin/pip").exists() {
            cargo::run(Command::new("python3").args(["-m", "venv"]).arg(&environment.0))?;
        }
        cargo::run(environment.pip("install").args(["-r", TOOLS]))?;
        Ok(environment)
    }

    /// PyTorch and CuPy take about 5 GB.
    pub fn with_frameworks() -> Result<Self> {
        let environment = Self::with_tools()?;
        cargo::run(environment.pip("install").args(["--no-compile", "-r", FRAMEWORKS]))?;
        Ok(environment)
    }

    /// One of its programs with these words, run in the workspace's root.
    pub fn program(&self, words: &str) -> Command {
        let mut words = words.split_whitespace();
        let mut command = Command::new(self.0.join("bin").join(words.next().unwrap_or_default()));
        command.args(words).current_dir(workspace_root());
        command
    }

    pub fn pip(&self, subcommand: &str) -> Command {
        self.program(&format!("pip {subcommand} --quiet --disable-pip-version-check"))
    }

    /// Builds the wheel with this profile of cargo's.
    pub fn wheel(&self, profile: &str) -> Result<PathBuf> {
        let folder = self.0.join("wheel");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        let mut build = self.program("maturin build --locked --strip --profile");
        cargo::run(build.args([profile, "--out"]).arg(&folder))?;
        Ok(fs::read_dir(&folder)?.next().context("maturin built no wheel")??.path())
    }

    /// Installs the wheel, and gives an interpreter that can import the test machine.
    pub fn on_test_machine(&self, profile: &str) -> Result<Command> {
        cargo::run(self.pip("install").arg("--force-reinstall").arg(self.wheel(profile)?))?;
        let driver = cargo::build_one(profile, "vramkit-test-libcuda", "--lib")?;
        let mut python = Command::new(self.0.join("bin/python"));
        python.env("VRAMKIT_TEST_LIBCUDA", driver);
        python.env("VRAMKIT_CACHE_DIR", self.0.join("cache"));
        python.env("PYTHONPATH", workspace_root().join("crates/py/tests"));
        Ok(python)
    }
}

/// Runs every check, going on after a failure. The arguments are pytest's.
pub fn check(arguments: &[OsString]) -> Result<()> {
    let environment = Environment::with_frameworks()?;
    let mut pytest = environment.on_test_machine("dev")?;
    pytest.args(["-m", "pytest"]).args(arguments).current_dir(workspace_root());
    // The last compares the stub with the native module.
    let stubs = "stubtest vramkit._native --mypy-config-file pyproject.toml";
    let linters = ["ruff format --check", "ruff check", "mypy", stubs];
    let commands = linters.map(|words| environment.program(words)).into_iter().chain([pytest]);
    let failures =
        Vec::from_iter(commands.filter_map(|mut command| cargo::run(&mut command).err()));
    ensure!(failures.is_empty(), "{failures:#?}");
    Ok(())
}
