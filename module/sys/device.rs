// SPDX-License-Identifier: GPL-2.0

//! `/dev/pmu_notify`. Each open file's private data is a `Shared<Monitor>`, from open to release,
//! and the kernel runs no other operation outside that span.

use super::{wait, Foreign, Mapping, Shared, User};
use crate::{api::ioctl, monitor::Monitor};
use core::{mem::ManuallyDrop, ptr};
use kernel::{error::to_result, prelude::*};

extern "C" {
    fn pmn_device_register() -> i32;
    fn pmn_device_unregister();
}

/// The registration of the device.
pub(crate) struct Device(());

impl Device {
    /// Only the module's `init` calls this.
    pub(crate) fn register() -> Result<Self> {
        // SAFETY: `init` runs once, so the device is not registered.
        to_result(unsafe { pmn_device_register() }).map(|()| Self(()))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: `self` shows that it is registered.
        unsafe { pmn_device_unregister() };
    }
}

/// # Safety
///
/// `data` must be the private data of a file that stays open while the result lives.
#[inline(always)]
unsafe fn monitor(data: *mut core::ffi::c_void) -> ManuallyDrop<Shared<Monitor>> {
    // SAFETY: By the caller's promise. The file keeps its reference, since we never drop ours.
    ManuallyDrop::new(unsafe { Shared::from_raw(data) })
}

#[no_mangle]
extern "C" fn pmn_on_open() -> *mut core::ffi::c_void {
    Monitor::open().map_or(ptr::null_mut(), Shared::into_raw)
}

/// # Safety
///
/// `data` must be the private data of a file that is being released.
#[no_mangle]
unsafe extern "C" fn pmn_on_release(data: *mut core::ffi::c_void) {
    // SAFETY: This is the file's last operation, so it gives up its reference.
    unsafe { Shared::<Monitor>::from_raw(data) }.close();
}

/// # Safety
///
/// `data` must be the private data of an open file.
#[no_mangle]
unsafe extern "C" fn pmn_on_ioctl(
    data: *mut core::ffi::c_void,
    command: u32,
    argument: u64,
) -> isize {
    // SAFETY: The file is open during its operations.
    let monitor = unsafe { monitor(data) };
    ioctl::dispatch(&monitor, command, User::new(argument))
}

/// # Safety
///
/// `data` must be the private data of an open file.
#[no_mangle]
unsafe extern "C" fn pmn_on_read(
    data: *mut core::ffi::c_void,
    to: u64,
    size: usize,
    blocking: bool,
) -> isize {
    // SAFETY: The file is open during its operations.
    match unsafe { monitor(data) }.read(User::new(to), size, blocking) {
        Ok(bytes) => bytes as isize,
        Err(error) => error.to_errno() as isize,
    }
}

/// # Safety
///
/// The arguments must be those of this device's `poll`, with the file's private data.
#[no_mangle]
unsafe extern "C" fn pmn_on_poll(
    data: *mut core::ffi::c_void,
    file: *mut Foreign,
    table: *mut Foreign,
) -> u32 {
    // SAFETY: The file is open during its operations.
    let monitor = unsafe { monitor(data) };
    // SAFETY: These are the operation's own arguments, and the queue outlives the file.
    unsafe { wait::pmn_queue_poll(monitor.queue().as_raw(), file, table) };
    monitor.poll()
}

/// # Safety
///
/// The arguments must be those of this device's `fasync`, with the file's private data.
#[no_mangle]
unsafe extern "C" fn pmn_on_fasync(
    data: *mut core::ffi::c_void,
    fd: i32,
    file: *mut Foreign,
    on: i32,
) -> i32 {
    // SAFETY: The file is open during its operations.
    let monitor = unsafe { monitor(data) };
    // SAFETY: These are the operation's own arguments, and the queue outlives the file.
    unsafe { wait::pmn_queue_fasync(monitor.queue().as_raw(), fd, file, on) }
}

/// # Safety
///
/// The arguments must be those of this device's `mmap`, with the file's private data.
#[no_mangle]
unsafe extern "C" fn pmn_on_mmap(
    data: *mut core::ffi::c_void,
    vma: *mut Foreign,
    offset: u64,
) -> i32 {
    // SAFETY: The file is open during its operations, and `vma` is this operation's argument.
    let (monitor, mapping) = unsafe { (monitor(data), Mapping::new(vma)) };
    monitor
        .mmap(mapping, offset)
        .map_or_else(Error::to_errno, |()| 0)
}
