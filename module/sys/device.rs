// SPDX-License-Identifier: GPL-2.0

//! The registration of `/dev/pmu_notify`.

use super::ffi;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::{error::to_result, prelude::*};

/// The shim has one `struct miscdevice`, and registering it twice would corrupt the kernel's list.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// # Invariants
///
/// The shim's device is registered, and no other `Device` ever exists.
pub(crate) struct Device(());

impl Device {
    /// Every call but the first fails with `EBUSY`.
    pub(crate) fn register() -> Result<Self> {
        if TAKEN.swap(true, Relaxed) {
            return Err(EBUSY);
        }
        // SAFETY: Only one call gets past `TAKEN`, so the device is as the shim has defined it.
        to_result(unsafe { ffi::misc_register(&raw mut ffi::pmn_device) })?;
        // INVARIANT: That call has registered it.
        Ok(Self(()))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: The invariant has it registered, with nobody else to deregister it.
        unsafe { ffi::misc_deregister(&raw mut ffi::pmn_device) };
    }
}
