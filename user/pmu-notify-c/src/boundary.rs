// SPDX-License-Identifier: MIT OR Apache-2.0

//! Errors, handles and sized structs, as they cross into and out of C.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void, CStr};
use std::io::Write;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::{ptr, slice};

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
    // SAFETY: the address is that of this thread's errno, which lasts as long as the thread.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let (value, code) =
        body().map_or_else(|error| (failure, remember(error)), |value| (value, saved));
    // SAFETY: it is the same errno, and the same thread.
    unsafe { errno.write(code) };
    value
}

/// Like `guard`, for a function that returns a new monitor.
pub fn guard_open(body: impl FnOnce() -> Result<Monitor>) -> Handle {
    guard(ptr::null_mut(), || body().map(into_raw))
}

/// The monitor behind a handle, which the caller may go on to drop.
///
/// # Safety
///
/// `handle` is null or a live monitor.
#[inline]
pub unsafe fn monitor(handle: Handle) -> Result<ManuallyDrop<Monitor>> {
    if handle.is_null() {
        return Err(invalid(
            "the monitor is NULL",
            "check what opening it returned",
        ));
    }
    // SAFETY: a live monitor's handle came from `into_raw`, and this copy does not drop itself.
    Ok(ManuallyDrop::new(unsafe { from_raw(handle) }))
}

/// Defines C functions that take a monitor, and fail with -1.
macro_rules! export {
    ($($name:ident($monitor:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block)*) => {$(
        #[no_mangle]
        pub unsafe extern "C" fn $name(
            handle: $crate::boundary::Handle $(, $argument: $type)*
        ) -> $result {
            $crate::boundary::guard(-1, || {
                // SAFETY: the header has the caller pass null, or a monitor that is registered.
                let $monitor = unsafe { $crate::boundary::monitor(handle) }?;
                $body
            })
        }
    )*};
}
pub(crate) use export;

/// Writes as many of `items` as fit, and returns how many there are.
///
/// # Safety
///
/// `to` has room for `room` of them.
#[inline]
pub unsafe fn fill<T>(to: *mut T, room: usize, items: impl ExactSizeIterator<Item = T>) -> c_int {
    let all = items.len();
    for (index, item) in items.take(room).enumerate() {
        // SAFETY: `index` is below `room`.
        unsafe { to.add(index).write(item) };
    }
    all as c_int
}

fn wrong_size() -> Error {
    invalid(
        "the struct's size field is wrong",
        "set it to the struct's sizeof",
    )
}

/// Copies a caller's `struct pmu_notify_NAME`, which may be from a later header or an earlier one.
/// It had `first_size` bytes in its first.
///
/// # Safety
///
/// `from` is null, or is valid for the `u32` size that it starts with. Any bytes are a `T`.
pub unsafe fn read_sized<T>(from: *const T, name: &str, first_size: usize) -> Result<T> {
    // SAFETY: a struct that is there starts with its size.
    let Some(&size) = (unsafe { from.cast::<u32>().as_ref() }) else {
        let remedy = format!("pass a struct pmu_notify_{name}");
        return Err(invalid(format!("the {name} are NULL"), remedy));
    };
    if !(first_size..=4096).contains(&(size as usize))
        || size as usize % align_of::<T>() != 0 && (size as usize) < size_of::<T>()
    {
        return Err(wrong_size());
    }
    // SAFETY: the struct is valid for its size.
    let bytes = unsafe { slice::from_raw_parts(from.cast::<u8>(), size as usize) };
    let (start, rest) = bytes.split_at(bytes.len().min(size_of::<T>()));
    let mut known = MaybeUninit::<T>::zeroed();
    // SAFETY: `start` is no longer than a `T`, and any bytes are one.
    let known = unsafe {
        ptr::copy_nonoverlapping(start.as_ptr(), known.as_mut_ptr().cast(), start.len());
        known.assume_init()
    };
    if rest.iter().any(|&byte| byte != 0) {
        return Err(invalid(
            "the struct sets fields that this library does not know",
            "update libpmu_notify",
        ));
    }
    Ok(known)
}

/// Fills in a caller's struct of words, whose first is its size. It had `first_fields` others in its
/// first header. Fields from a later header become 0.
///
/// # Safety
///
/// `to` is null, or is valid for the size that it starts with.
pub unsafe fn write_grown(to: *mut u64, fields: &[u64], first_fields: usize) -> Result<()> {
    // SAFETY: a struct that is there starts with its size.
    let size = unsafe { to.as_ref() }.map_or(0, |&size| size);
    if size / 8 <= first_fields as u64 || size > 4096 || size % 8 != 0 {
        return Err(wrong_size());
    }
    let words = (0..size as usize / 8 - 1).map(|index| fields.get(index).copied().unwrap_or(0));
    // SAFETY: the struct is valid for its size, which leaves this many words after the first.
    unsafe { fill(to.add(1), words.len(), words) };
    Ok(())
}

/// # Safety
///
/// `from` is null or a string that lasts for `'a`.
pub unsafe fn text<'a>(from: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: it is not null, and so is a string that ends in a NUL.
    (!from.is_null()).then(|| unsafe { CStr::from_ptr(from) }.to_string_lossy())
}
