//! Values as they come from C and go back to it.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::ptr::{NonNull, without_provenance_mut};

use vramkit_core::{DevicePtr, Error, RawStream, Result};

/// The handle behind a pointer from C.
///
/// # Safety
///
/// `pointer` is null, or valid for `'a`.
#[inline]
pub(crate) unsafe fn handle<'a, T>(pointer: *mut T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    non_null(pointer, name).map(|pointer| unsafe { pointer.as_ref() })
}

/// Hands a new handle to C.
///
/// # Safety
///
/// `out` is writable.
pub(crate) unsafe fn give<T>(out: NonNull<*mut T>, handle: T) {
    // SAFETY: the caller's promise.
    unsafe { out.write(Box::into_raw(Box::new(handle))) }
}

/// Drops the handle behind a pointer from C.
///
/// # Safety
///
/// `pointer` is null, or came from `Box::into_raw` and is given up.
pub(crate) unsafe fn destroy<T>(pointer: *mut T, name: &str) -> Result<()> {
    // SAFETY: the caller's promise.
    non_null(pointer, name).map(|pointer| drop(unsafe { Box::from_raw(pointer.as_ptr()) }))
}

/// The `struct_size` of a struct from C, which must be at least this version's.
///
/// # Safety
///
/// `pointer` is null, or points to some version of the struct, all of which begin with their size.
pub(crate) unsafe fn sized<T>(pointer: *const T, name: &str, type_name: &str) -> Result<u64> {
    // SAFETY: the caller's promise.
    let struct_size = *unsafe { handle(pointer.cast::<u64>().cast_mut(), name) }?;
    if struct_size < size_of::<T>() as u64 {
        return Err(Error::invalid(format!(
            "`struct_size` is {struct_size}; set it to sizeof({type_name})"
        )));
    }
    Ok(struct_size)
}

/// # Safety
///
/// `pointer` is null, or readable for `count` elements during `'a`.
pub(crate) unsafe fn slice<'a, T>(pointer: *const T, count: u64, name: &str) -> Result<&'a [T]> {
    let first = if count == 0 { NonNull::dangling() } else { non_null(pointer.cast_mut(), name)? };
    // SAFETY: the caller's promise.
    Ok(unsafe { NonNull::slice_from_raw_parts(first, count as usize).as_ref() })
}

/// # Safety
///
/// `pointer` is null, or a string that lasts for `'a`.
pub(crate) unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    non_null(pointer.cast_mut(), name).map(|_| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
///
/// As for [`string`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = unsafe { string(pointer, name) }?.to_str();
    text.map_err(|_| Error::invalid(format!("`{name}` is not UTF-8")))
}

/// # Safety
///
/// As for [`string`].
pub(crate) unsafe fn path(pointer: *const c_char, name: &str) -> Result<PathBuf> {
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        // SAFETY: the caller's promise.
        let bytes = unsafe { string(pointer, name) }?.to_bytes();
        Ok(std::ffi::OsStr::from_bytes(bytes).into())
    }
    #[cfg(not(unix))]
    // SAFETY: the caller's promise.
    unsafe { text(pointer, name) }.map(PathBuf::from)
}

#[inline]
pub(crate) fn address(block: *mut c_void) -> DevicePtr {
    DevicePtr(block.addr() as u64)
}

#[inline]
pub(crate) fn pointer(address: DevicePtr) -> *mut c_void {
    without_provenance_mut(address.0 as usize)
}

pub(crate) fn raw_stream(cu_stream: *mut c_void) -> RawStream {
    RawStream(cu_stream.expose_provenance())
}

#[inline]
pub(crate) fn non_null<T>(pointer: *mut T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(|| null(name))
}

#[cold]
fn null(name: &str) -> Error {
    Error::invalid(format!("`{name}` is null"))
}
