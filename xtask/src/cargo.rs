//! Running cargo on this workspace. The current folder is never changed, so relative paths in
//! arguments and in the environment mean what the caller meant.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn workspace_root() -> PathBuf {
    // The value at run time wins, because checkouts that share a target folder share this binary.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().expect("xtask lies in the workspace").into()
}

/// A cargo command from its words, of which the first is the subcommand.
pub fn cargo(words: &str) -> Command {
    cargo_in("", words)
}

/// Like [`cargo`], for the manifest in a folder of the workspace.
pub fn cargo_in(folder: &str, words: &str) -> Command {
    let manifest = workspace_root().join(folder).join("Cargo.toml");
    let mut words = words.split_whitespace();
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(words.next()).arg("--manifest-path").arg(manifest);
    command.args(words);
    command
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command that must succeed, and gives its output. Its errors show only if it fails.
pub fn printed(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{command:?} failed with {}:\n{text}{errors}", output.status);
    Ok(text.into())
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(output.stdout)
}

/// The workspace's own packages and its target folder.
pub fn metadata() -> Result<Value> {
    Ok(serde_json::from_slice(&output(&mut cargo("metadata --format-version 1 --no-deps"))?)?)
}

pub fn target_folder() -> Result<PathBuf> {
    let metadata = metadata()?;
    Ok(metadata["target_directory"].as_str().context("cargo gave no target folder")?.into())
}

/// The elements of a JSON array. Any other value has none.
pub fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A program or a shared library that cargo built.
pub struct Artifact {
    /// Its target's name, which has no hash in it.
    pub name: String,
    pub path: PathBuf,
}

/// Builds the `targets` of a package, such as `--bins`, and gives those of this `kind`: one of
/// cargo's, where `test` is any test harness.
pub fn build(profile: &str, package: &str, targets: &str, kind: &str) -> Result<Vec<Artifact>> {
    let mut build = cargo("build --locked --message-format json-render-diagnostics --profile");
    build.arg(profile);
    let messages = output(build.args(["--package", package, targets]))?;
    let messages = messages.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Value>);
    Ok(messages.filter_map(|message| artifact(&message, kind)).collect())
}

/// Builds the one program or shared library that `target` names, and gives its path.
pub fn build_one(profile: &str, package: &str, target: &str) -> Result<PathBuf> {
    let kind = if target == "--lib" { "cdylib" } else { "bin" };
    let built = build(profile, package, target, kind)?.pop();
    Ok(built.with_context(|| format!("cargo built no {kind} of {package}"))?.path)
}

fn artifact(message: &Value, kind: &str) -> Option<Artifact> {
    let is_wanted = match message["profile"]["test"].as_bool()? {
        true => kind == "test",
        false => elements(&message["target"]["kind"]).contains(&kind.into()),
    };
    let files = elements(&message["filenames"]).iter().filter_map(Value::as_str);
    let mut shared_libraries = files.filter(|file| file.ends_with(env::consts::DLL_SUFFIX));
    let path = message["executable"].as_str().or_else(|| shared_libraries.next())?;
    let name = message["target"]["name"].as_str()?;
    is_wanted.then(|| Artifact { name: name.into(), path: path.into() })
}
