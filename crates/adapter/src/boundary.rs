//! What functions that C calls have in common: no panic leaves them, and each thread has the text
//! of its last failure.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Gives the status of `call`. After a panic it gives `panicked`, and the last error has the cause.
#[inline(always)]
pub fn contain<S>(panicked: S, call: impl FnOnce() -> S) -> S {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        remember_panic(panic);
        panicked
    })
}

#[cold]
fn remember_panic(panic: Box<dyn Any + Send>) {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("a panic with no message");
    set_last_error(&format!("internal error in vramkit: {text}"));
}

/// Replaces this thread's last error. A thread that is exiting keeps none.
pub fn set_last_error(message: &str) {
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
}

/// This thread's last error, or an empty text. It is valid until the thread's next one.
pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(contain(6, || panic!("the\0cause")), 6);
        LAST_ERROR.with_borrow(|message| {
            assert_eq!(message.to_str(), Ok("internal error in vramkit: the cause"))
        });
    }
}
