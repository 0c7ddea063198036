//! The header and both libraries, as a C or C++ programmer uses them.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use vramkit_tests::{built_library, on_test_driver};

const C: [&str; 2] = ["-xc", "-std=c99"];
const CPP: [&str; 2] = ["-xc++", "-std=c++11"];

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn build_and_run(language: [&str; 2], library_extension: impl AsRef<OsStr>) {
    on_test_driver(|_| {
        let (tests, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
        let program = folder.path().join("tour");
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Wextra", "-Werror", "-pedantic", "-o"]).arg(&program);
        compiler.arg("-I").arg(tests.join("../crates/capi/include"));
        compiler.args(language).arg(tests.join("c/tour.c")).arg("-xnone");
        compiler.arg(built_library("vramkit_capi").with_extension(library_extension));
        run(compiler.args(["-lpthread", "-ldl", "-lm"]));
        assert_eq!(run(&mut Command::new(program)), "done\n");
    });
}

#[test]
fn c_with_the_shared_library() {
    build_and_run(C, "so");
}

#[test]
fn c_with_the_static_library() {
    build_and_run(C, "a");
}

#[test]
fn cpp_with_the_shared_library() {
    build_and_run(CPP, "so");
}

#[test]
fn cpp_with_the_static_library() {
    build_and_run(CPP, "a");
}
