//! Someone who has only the last commit, in a temporary folder outside the checkout.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::cargo::{self, printed, workspace_root};
use crate::package::{is_published, name_of};

pub struct Stranger {
    folder: TempDir,
    /// It outlasts the run, so that other people's crates are built once.
    pub target: PathBuf,
    pub url: String,
    /// The crates that are published, as `cargo metadata` gives them.
    pub crates: Vec<Value>,
}

impl Stranger {
    pub fn new() -> Result<Self> {
        let metadata = cargo::metadata()?;
        let packages = cargo::elements(&metadata["packages"]);
        let stranger = Self {
            folder: TempDir::with_prefix("vramkit-")?,
            target: cargo::target_folder()?.join("install-check"),
            url: format!("file://{}", workspace_root().display()),
            crates: packages.iter().filter(|package| is_published(package)).cloned().collect(),
        };
        cargo::run(stranger.command("git clone --quiet").args([&stranger.url, "clone"]))?;
        // The files of an archive have old dates, so cargo would take the last run's for theirs.
        let mut clean = stranger.in_clone("cargo clean --quiet");
        cargo::run(clean.args(packages.iter().flat_map(|package| ["-p", name_of(package)])))?;
        Ok(stranger)
    }

    pub fn path(&self, within: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(within)
    }

    /// Any cargo that the program starts builds as cheaply as it can.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        command.env("CARGO_INCREMENTAL", "0").env("MATURIN_PEP517_ARGS", "--profile dev");
        // `cargo xtask` puts the checkout's own libraries there.
        command.env_remove("LD_LIBRARY_PATH");
        command
    }

    pub fn command(&self, words: &str) -> Command {
        let mut words = words.split_whitespace();
        let mut command = self.program(words.next().unwrap_or_default());
        command.args(words);
        command
    }

    pub fn in_clone(&self, words: &str) -> Command {
        let mut command = self.command(words);
        command.current_dir(self.path("clone"));
        command
    }

    /// A folder in which the test driver has the real one's name.
    pub fn driver(&self) -> Result<PathBuf> {
        let library = cargo::build_one("dev", "vramkit-test-libcuda", "--lib")?;
        let folder = self.path("driver");
        fs::create_dir_all(&folder)?;
        fs::copy(library, folder.join("libcuda.so.1"))?;
        Ok(folder)
    }

    /// Has an installed program replay the traces that it carries.
    pub fn replay(&self, program: &Path) -> Result<()> {
        expect(self.program(program).arg("replay"), "gpt2-train")
    }
}

pub fn expect(command: &mut Command, wanted: &str) -> Result<()> {
    let text = printed(command)?;
    ensure!(text.contains(wanted), "{command:?} did not print `{wanted}`:\n{text}");
    Ok(())
}
