//! Runs a test again in a new process, as the loader reads its search path only at the start.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use vramkit_sim::Lag;

use crate::TestDriver;

const IN_CHILD: &str = "VRAMKIT_TEST_CHILD";

/// Whether the real driver was asked for. The test driver may then be missing.
pub fn uses_gpu() -> bool {
    env::var_os("VRAMKIT_TEST_GPU").is_some_and(|value| value == "1")
}

/// Runs `body` on the real driver if that was asked for, and else on the test driver, whose
/// controls it then gets. Work there ends only when it is waited for, until the lag is set.
pub fn on_driver(body: impl FnOnce(Option<&TestDriver>)) {
    if uses_gpu() {
        return with_libraries(&[], || body(None));
    }
    on_test_driver(|driver| {
        driver.set_lag(Lag::UntilWaitedFor);
        body(Some(driver));
    });
}

/// Runs `body` on the test driver, or skips it where the real one was asked for. Work keeps up,
/// until the lag is set.
pub fn on_test_driver(body: impl FnOnce(&TestDriver)) {
    if uses_gpu() {
        return eprintln!("skipped: it needs the test driver");
    }
    let library = built_library("vramkit_test_libcuda");
    with_libcuda(&library, || {
        let driver = TestDriver::load(&library);
        body(&driver);
        assert_eq!(driver.take_faults(), 0, "the test driver reported faults");
    });
}

/// Runs `body` in a process in which this file is `libcuda`, as it is for its children.
pub fn with_libcuda(library: &Path, body: impl FnOnce()) {
    with_libraries(&[("libcuda.so", library), ("libcuda.so.1", library)], body);
}

/// The shared library that cargo built, beside the tests, of a crate that they depend on.
pub fn built_library(name: &str) -> PathBuf {
    let path = this_program().with_file_name(libloading::library_filename(name));
    assert!(path.exists(), "{} is missing; run the tests through cargo", path.display());
    path
}

/// Runs `test`, which calls one of the functions above, in this many processes, one by one.
pub fn repeat(processes: usize, test: impl Fn()) {
    (0..if in_child() { 1 } else { processes }).for_each(|_| test());
}

/// Turns a hang of this process into a failure.
pub(crate) fn end_if_stuck() {
    // SAFETY: it only sets a timer, whose signal ends the process.
    unsafe { libc::alarm(300) };
}

fn in_child() -> bool {
    env::var_os(IN_CHILD).is_some()
}

fn this_program() -> PathBuf {
    env::current_exe().expect("the test program has a path")
}

/// The command that runs the calling thread's test, as a process that is isolated already.
pub(crate) fn this_test_again() -> Command {
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread has the test's name");
    let mut command = Command::new(this_program());
    command.args([test, "--exact", "--include-ignored", "--nocapture"]).env(IN_CHILD, "1");
    command
}

/// Runs `body` in a process in which the loader finds each of these files under its name.
pub fn with_libraries(libraries: &[(&str, &Path)], body: impl FnOnce()) {
    if in_child() {
        end_if_stuck();
        return body();
    }
    let mut child = this_test_again();
    let folder = tempfile::tempdir().expect("a temporary folder can be made");
    if !libraries.is_empty() {
        for (name, library) in libraries {
            std::os::unix::fs::symlink(library, folder.path().join(name)).expect("a link is made");
        }
        let inherited = env::var_os("LD_LIBRARY_PATH");
        let rest = inherited.iter().flat_map(env::split_paths);
        let path = env::join_paths([folder.path().into()].into_iter().chain(rest));
        child.env("LD_LIBRARY_PATH", path.expect("no folder has a colon in its name"));
    }
    let output = child.output().expect("the test program can be started");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    eprint!("{stderr}");
    // A filter that matches no test succeeds too.
    let passed = output.status.success() && stdout.contains(" 1 passed");
    assert!(passed, "the test's own process ended with {}:\n{stdout}", output.status);
}
