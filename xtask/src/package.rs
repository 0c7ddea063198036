//! Facts about a package or a dependency, as `cargo metadata` gives them.

use std::path::Path;

use serde_json::Value;

pub fn name_of(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

pub fn version_of(package: &Value) -> &str {
    package["version"].as_str().unwrap_or_default()
}

pub fn folder_of(package: &Value) -> &Path {
    let manifest = Path::new(package["manifest_path"].as_str().unwrap_or_default());
    manifest.parent().unwrap_or(manifest)
}

pub fn is_published(package: &Value) -> bool {
    !package["publish"].as_array().is_some_and(Vec::is_empty)
}

/// Whether Rust code names the dependency at the start of a path or in a `use`.
pub fn is_used_in(code: &str, dependency: &Value) -> bool {
    let name = dependency["rename"].as_str().unwrap_or(name_of(dependency)).replace('-', "_");
    code.match_indices(&name).any(|(start, _)| {
        let (before, after) = (&code[..start], &code[start + name.len()..]);
        let is_within_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
        let is_whole_use = before.ends_with("use ") && after.starts_with([' ', ';']);
        is_whole_use || after.starts_with("::") && !before.ends_with(is_within_path)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_path_or_a_use_counts() {
        let dependency = json!({"name": "my-log"});
        for code in ["my_log::warn!()", "use my_log::warn;", "use my_log as log;", "use my_log;"] {
            assert!(is_used_in(code, &dependency), "{code}");
        }
        for code in ["let my_log = 1;", "crate::my_log::Log", "not_my_log::Log", "my_logs::Log"] {
            assert!(!is_used_in(code, &dependency), "{code}");
        }
    }
}
