//! Other releases of Rust than the one that runs the chores.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use crate::cargo::{self, printed};

/// A release that comes from rustup, or else from conda-forge into the target folder.
pub struct Toolchain {
    /// Its name for rustup.
    pub name: &'static str,
    /// Each is `rust-src` or `rust-std-TARGET`.
    pub components: Vec<String>,
    /// The arguments with which micromamba installs the same.
    pub conda: Vec<String>,
}

impl Toolchain {
    /// Its cargo, with its rustc. It is installed if it is missing.
    pub fn cargo(&self, new: impl FnOnce(PathBuf) -> Command) -> Result<Command> {
        let root = self.root()?;
        let mut cargo = new(root.join("bin/cargo"));
        cargo.env("RUSTC", root.join("bin/rustc"));
        Ok(cargo)
    }

    fn root(&self) -> Result<PathBuf> {
        let conda = cargo::target_folder()?.join(format!("rust-{}", self.name));
        let installed =
            || self.rustup_root().into_iter().chain([conda.clone()]).find(|root| self.is_in(root));
        if let Some(root) = installed() {
            return Ok(root);
        }
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&conda);
        micromamba.args(&self.conda);
        for mut installer in [self.rustup_install(), micromamba] {
            if let Err(error) = cargo::run(&mut installer) {
                eprintln!("note: {error:#}");
            } else if let Some(root) = installed() {
                return Ok(root);
            }
        }
        bail!("cannot install Rust {}, which takes rustup or micromamba on the PATH", self.name)
    }

    fn is_in(&self, root: &Path) -> bool {
        let has = |component: &String| {
            let folder = component.strip_prefix("rust-std-").unwrap_or("src/rust");
            root.join("lib/rustlib").join(folder).exists()
        };
        root.join("bin/cargo").exists() && self.components.iter().all(has)
    }

    fn rustup_root(&self) -> Option<PathBuf> {
        let mut rustup = Command::new("rustup");
        let root = printed(rustup.args(["run", self.name, "rustc", "--print", "sysroot"])).ok()?;
        Some(root.trim().into())
    }

    fn rustup_install(&self) -> Command {
        let mut rustup = Command::new("rustup");
        // Installing would also update a nightly that is there.
        if self.rustup_root().is_some() {
            rustup.args(["component", "add", "--toolchain", self.name]).args(&self.components);
        } else {
            rustup.args([
                "toolchain",
                "install",
                self.name,
                "--profile=minimal",
                "--no-self-update",
            ]);
            rustup.args(self.components.iter().map(|it| match it.strip_prefix("rust-std-") {
                Some(target) => format!("--target={target}"),
                None => format!("--component={it}"),
            }));
        }
        rustup
    }
}
