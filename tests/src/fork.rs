use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::isolation::end_if_stuck;

/// Whether `check` returns true in the child of a real `fork`. Call it only where the test has a
/// process of its own. The locks that other threads hold stay shut in the child.
pub fn holds_in_forked_child(check: impl FnOnce() -> bool) -> bool {
    // SAFETY: glibc's heap survives a fork, and the child leaves without running exit handlers.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork failed: {}", std::io::Error::last_os_error());
    if child == 0 {
        end_if_stuck();
        let holds = catch_unwind(AssertUnwindSafe(check)).unwrap_or(false);
        // SAFETY: it only ends this process.
        unsafe { libc::_exit(i32::from(!holds)) };
    }
    let mut status = 0;
    // SAFETY: the pointer is valid.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    status == 0
}
