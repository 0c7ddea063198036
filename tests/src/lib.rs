//! The harness of the tests that need a CUDA driver.
//!
//! A test wraps its body in [`on_driver`] or [`on_test_driver`]. The body then runs in a process of
//! its own, so it may ruin captures, fork or shut the driver down. There `libcuda` is the test
//! driver, built from `tests/libcuda`, and any fault that it reports fails the test.
//!
//! With `VRAMKIT_TEST_GPU=1` the machine's real driver is used instead, and tests that need the
//! test driver's controls are skipped. The test programs then need no cargo and no other file.

pub mod cuda;
mod fork;
mod isolation;
mod kernels;
mod peer;
mod test_driver;

pub use fork::holds_in_forked_child;
pub use isolation::{
    built_library, on_driver, on_test_driver, repeat, uses_gpu, with_libcuda, with_libraries,
};
pub use kernels::Kernels;
pub use peer::Peer;
pub use test_driver::TestDriver;
