//! Checks that no crate pulls in what it does not need.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::cargo::elements;
use crate::package::{folder_of, is_published, is_used_in, name_of};

/// Costly dependencies, each with the only crates that may bring it along unasked.
const COSTLY: [(&str, &[&str]); 4] = [
    ("cudarc", &["vramkit-cuda", "vramkit-capi", "vramkit-cli"]),
    ("vramkit-sim", &["vramkit-report", "vramkit-cli"]),
    ("clap", &["vramkit-cli"]),
    ("pyo3", &[]),
];

/// Takes the packages as `cargo metadata` gives them.
pub fn check(packages: &[Value]) -> Result<()> {
    let mut faults = Vec::new();
    for package in packages.iter().filter(|package| is_published(package)) {
        let name = name_of(package);
        faults.extend(unused_by(package)?.iter().map(|it| format!("{name} does not use {it}")));
        for (costly, allowed) in COSTLY {
            if !allowed.contains(&name) && pulls_in(packages, name, costly) {
                faults.push(format!("{name} pulls in {costly}, which {} forbids", file!()));
            }
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn unused_by(package: &Value) -> Result<Vec<&str>> {
    let everything = code_under(folder_of(package))?;
    let sources = code_under(&folder_of(package).join("src"))?;
    let shipped = String::from_iter(
        sources.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")),
    );
    let unused = elements(&package["dependencies"]).iter().filter(|dependency| {
        !is_used_in(if dependency["kind"].is_null() { &shipped } else { &everything }, dependency)
    });
    Ok(unused.map(name_of).collect())
}

fn code_under(folder: &Path) -> Result<String> {
    let mut code = String::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            code += &code_under(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            code += &fs::read_to_string(path)?;
        }
    }
    Ok(code)
}

/// Whether a crate with no features needs `wanted`, itself or through the workspace's crates.
fn pulls_in(packages: &[Value], name: &str, wanted: &str) -> bool {
    (packages.iter().filter(|package| name_of(package) == name))
        .flat_map(|package| elements(&package["dependencies"]))
        .filter(|dependency| dependency["kind"] != "dev" && dependency["optional"] != true)
        .map(name_of)
        .any(|dependency| dependency == wanted || pulls_in(packages, dependency, wanted))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dependency_is_followed_unless_it_is_optional_or_for_tests() {
        let gets_cudarc = |dependency: Value| {
            let cuda = json!({"name": "cuda", "dependencies": [{"name": "cudarc"}]});
            pulls_in(&[cuda, json!({"name": "it", "dependencies": [dependency]})], "it", "cudarc")
        };
        assert!(gets_cudarc(json!({"name": "cuda"})));
        assert!(!gets_cudarc(json!({"name": "cuda", "kind": "dev"})));
        assert!(!gets_cudarc(json!({"name": "cuda", "optional": true})));
    }

    #[test]
    fn what_only_an_example_uses_must_be_a_dev_dependency() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("src")).unwrap();
        fs::write(folder.path().join("src/lib.rs"), "//! a::f(); b::f();\nuse c::f;").unwrap();
        let dependencies = json!([
            {"name": "a"}, {"name": "b", "kind": "dev"}, {"name": "c"}, {"name": "d", "kind": "dev"}
        ]);
        let manifest = folder.path().join("Cargo.toml");
        let package = json!({"manifest_path": manifest, "dependencies": dependencies});
        assert_eq!(unused_by(&package).unwrap(), ["a", "d"]);
    }
}
