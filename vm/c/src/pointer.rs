//! Checks the pointers that C passes. Each function needs the crate's contract to hold for its own.

use crate::lanevm_status;
use crate::status::{Failure, LANEVM_ERROR_ARGUMENT, Result, fail, failure, guard};
use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::ptr::null_mut;

#[inline(always)]
fn is_usable<T>(pointer: *const T) -> bool {
    !pointer.is_null() && pointer.is_aligned()
}

#[inline(always)]
fn check<T>(pointer: *const T, name: &str) -> Result {
    if is_usable(pointer) { Ok(()) } else { Err(bad_pointer(pointer.is_null(), name)) }
}

#[cold]
#[inline(never)]
fn bad_pointer(is_null: bool, name: &str) -> Box<Failure> {
    failure(LANEVM_ERROR_ARGUMENT, format_args!("`{name}` is {}", if is_null { "null" } else { "misaligned" }))
}

#[inline(always)]
pub unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the contract, and the check.
    check(pointer, name).map(|()| unsafe { &*pointer })
}

/// An empty list may be null.
#[inline(always)]
pub unsafe fn try_list<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    if is_usable(pointer) && count <= isize::MAX as usize / size_of::<T>() {
        // SAFETY: the contract, and the checks.
        return Some(unsafe { std::slice::from_raw_parts(pointer, count) });
    }
    (count == 0).then_some(&[])
}

/// Why [`try_list`] has refused.
#[cold]
#[inline(never)]
pub fn bad_list<T>(pointer: *const T, count: usize, name: &str) -> Box<Failure> {
    if !is_usable(pointer) {
        return bad_pointer(pointer.is_null(), name);
    }
    failure(LANEVM_ERROR_ARGUMENT, format_args!("`{name}` cannot have {count} entries"))
}

#[inline(always)]
pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: the contract.
    unsafe { try_list(pointer, count) }.ok_or_else(|| bad_list(pointer, count, name))
}

#[inline]
pub unsafe fn c_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the contract, and the check.
    check(pointer, name).map(|()| unsafe { CStr::from_ptr(pointer) })
}

#[inline]
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the contract.
    let text = unsafe { c_text(pointer, name) }?.to_str();
    text.or_else(|cause| fail(LANEVM_ERROR_ARGUMENT, format_args!("`{name}` is not UTF-8: {cause}")))
}

pub unsafe fn path(pointer: *const c_char, name: &str) -> Result<PathBuf> {
    // SAFETY: the contract.
    let text = unsafe { c_text(pointer, name) }?;
    #[cfg(unix)]
    return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(text.to_bytes()).into());
    #[cfg(not(unix))]
    Ok(text.to_string_lossy().into_owned().into())
}

#[inline]
pub unsafe fn store<T>(place: *mut T, name: &str, value: T) -> Result {
    // SAFETY: the contract, and the check.
    check(place, name).map(|()| unsafe { place.write(value) })
}

/// Gives C a list that a handle owns.
pub unsafe fn store_list<T>(place: *mut *const T, name: &str, count: *mut usize, entries: &[T]) -> Result {
    // SAFETY: the contract.
    unsafe { store(place, name, entries.as_ptr()).and_then(|()| store(count, "count", entries.len())) }
}

/// Stores a new handle in `place`, or null if there is none.
#[inline]
pub unsafe fn create<T>(place: *mut *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> lanevm_status {
    // SAFETY: the contract.
    guard(|| unsafe { store(place, name, null_mut()).and_then(|()| store(place, name, Box::into_raw(make()?.into()))) })
}

pub unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: a handle is from `create`, and is freed once.
        guard(|| check(handle, "handle").map(|()| drop(unsafe { Box::from_raw(handle) })));
    }
}
