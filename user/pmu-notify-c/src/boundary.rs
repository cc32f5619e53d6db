// SPDX-License-Identifier: MIT OR Apache-2.0

//! Errors, handles and sized structs, as they cross into and out of C.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ptr;

use pmu_notify::private::{from_raw, into_raw, invalid};
use pmu_notify::{Error, Monitor, Result};

/// `struct pmu_notify *`.
pub type Handle = *mut c_void;

const MESSAGE_SIZE: usize = 1024;

thread_local! {
    /// Fixed, so that a failure in a signal handler allocates nothing. It ends in a NUL.
    static MESSAGE: Cell<[u8; MESSAGE_SIZE]> = const { Cell::new([0; MESSAGE_SIZE]) };
}

#[no_mangle]
pub extern "C" fn pmu_notify_error() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast())
}

#[cold]
fn remember(error: Error) -> c_int {
    let mut text = [0; MESSAGE_SIZE];
    // A longer message is cut short.
    let _ = write!(&mut text[..MESSAGE_SIZE - 1], "{error}");
    MESSAGE.set(text);
    error.errno()
}

/// Runs the body of a C function. It sets `errno` if that fails, and otherwise preserves it.
#[inline]
pub fn guard<T>(failure: T, body: impl FnOnce() -> Result<T>) -> T {
    // SAFETY: the address is that of this thread's errno.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let (value, code) =
        body().map_or_else(|error| (failure, remember(error)), |value| (value, saved));
    // SAFETY: as above.
    unsafe { errno.write(code) };
    value
}

/// Like `guard`, for a function that returns a new monitor.
pub fn guard_open(body: impl FnOnce() -> Result<Monitor>) -> Handle {
    guard(ptr::null_mut(), || body().map(into_raw))
}

/// Like `guard`, for a function that takes a monitor and fails with -1.
///
/// # Safety
///
/// `handle` is null or a live monitor.
#[inline]
pub unsafe fn with_monitor<T: From<i8>>(
    handle: Handle,
    body: impl FnOnce(&Monitor) -> Result<T>,
) -> T {
    guard(T::from(-1), || {
        if handle.is_null() {
            return Err(invalid(
                "the monitor is NULL",
                "check what opening it returned",
            ));
        }
        // SAFETY: the caller's promise; and this copy is not dropped.
        body(&ManuallyDrop::new(unsafe { from_raw(handle) }))
    })
}

/// Copies a caller's struct of `size` bytes, which may be from a later header.
///
/// # Safety
///
/// `from` is valid for `size` bytes, and the first of them are a valid `T`.
pub unsafe fn read_sized<T>(from: *const T, size: usize) -> Result<T> {
    if !(size_of::<T>()..=4096).contains(&size) {
        return Err(invalid(
            "the struct's size field is wrong",
            "set it to the struct's sizeof",
        ));
    }
    // SAFETY: the caller's promise.
    let bytes =
        unsafe { std::slice::from_raw_parts(from.add(1).cast::<u8>(), size - size_of::<T>()) };
    if bytes.iter().any(|&byte| byte != 0) {
        return Err(invalid(
            "the struct sets fields that this library does not know",
            "update libpmu_notify",
        ));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { from.read() })
}

/// Fills in a caller's struct of words, whose first is its size. It had `first_fields` others in its
/// first header. Fields from a later header become 0.
///
/// # Safety
///
/// `to` is null, or is valid for the size that it starts with.
pub unsafe fn write_grown(to: *mut u64, fields: &[u64], first_fields: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let size = unsafe { to.as_ref() }.map_or(0, |&size| size);
    if size / 8 <= first_fields as u64 || size > 4096 || size % 8 != 0 {
        return Err(invalid(
            "the struct's size field is wrong",
            "set it to the struct's sizeof",
        ));
    }
    for index in 1..size as usize / 8 {
        let field = fields.get(index - 1).copied().unwrap_or(0);
        // SAFETY: the struct has that size.
        unsafe { to.add(index).write(field) };
    }
    Ok(())
}
