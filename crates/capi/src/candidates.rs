//! Reading a list of candidates, which is most of the cost of a tuning that hits.

use std::cell::Cell;
use std::ffi::c_char;

use vramkit_core::Result;
use vramkit_timing::Candidate;

use crate::arguments::{string, text};

thread_local! {
    /// The last list. Programs pass the same names again and again, and those need not be copied
    /// and hashed anew.
    static LAST: Cell<Vec<Candidate>> = const { Cell::new(Vec::new()) };
}

/// One way to solve a problem.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TimingCandidate {
    /// It means the same in every process, and no other candidate of the problem has it.
    pub name: *const c_char,
    /// The bytes of scratch memory that it needs.
    pub workspace: u64,
}

/// Lends `given` to `action` as the tuner's candidates. `action` may call this again.
///
/// # Safety
///
/// Each name is null or a string.
pub(crate) unsafe fn with_candidates<T>(
    given: &[TimingCandidate],
    action: impl FnOnce(&[Candidate]) -> T,
) -> Result<T> {
    let mut list = LAST.try_with(Cell::take).unwrap_or_default();
    list.truncate(given.len());
    for (index, &TimingCandidate { name, workspace }) in given.iter().enumerate() {
        // SAFETY: the caller's promise.
        let bytes = unsafe { string(name, "name") }?.to_bytes();
        match list.get_mut(index) {
            Some(known) if known.id.as_str().as_bytes() == bytes => known.workspace = workspace,
            _ => {
                list.truncate(index);
                // SAFETY: the caller's promise.
                list.push(Candidate::new(unsafe { text(name, "name") }?, workspace));
            }
        }
    }
    let outcome = action(&list);
    let _ = LAST.try_with(|last| last.set(list));
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn check(given: &[(&CStr, u64)], meanwhile: impl FnOnce()) {
        let to_c =
            |&(name, workspace): &(&CStr, _)| TimingCandidate { name: name.as_ptr(), workspace };
        let to_rust = |&(name, bytes): &(&CStr, _)| Candidate::new(name.to_str().unwrap(), bytes);
        let compare = |list: &[Candidate]| {
            meanwhile();
            assert_eq!(list, Vec::from_iter(given.iter().map(to_rust)));
        };
        // SAFETY: the names are strings.
        unsafe { with_candidates(&Vec::from_iter(given.iter().map(to_c)), compare) }.unwrap();
    }

    #[test]
    fn nothing_of_an_earlier_list_shows() {
        check(&[(c"direct", 0), (c"fft", 9)], || ());
        check(&[(c"direct", 1), (c"fft", 9), (c"gemm", 2)], || ());
        check(&[(c"direct", 1), (c"ff", 9), (c"gemm", 2)], || check(&[(c"inner", 3)], || ()));
        check(&[(c"direct", 1)], || ());
        check(&[], || ());
    }
}
