// SPDX-License-Identifier: GPL-2.0

//! A probe on every function that ftrace knows.
//!
//! On the way to an fprobe's handler lie hash tables, so its cost differs by function. A second
//! callback, the *herald*, comes before those. A handler can thus measure that part of each call.

use super::{ffi, fprobes::Fprobes, point::called, Hook, PointHandler, HAS_FPROBES};
use core::ffi::c_void;
use kernel::{error::to_result, prelude::*};

/// Tells a hook's handler of each call and return. Dropping it sleeps.
///
/// The fields drop in this order, so the handler outlasts the last call.
pub(crate) struct Callees {
    _probe: Fprobes,
    _hook: Hook,
}

impl Callees {
    pub(crate) fn new(hook: Hook) -> Result<Self> {
        if !HAS_FPROBES {
            return Err(EINVAL);
        }
        let probe = Fprobes::new()?;
        // SAFETY: The probe is new, and we keep the hook until it is freed. Ftrace already calls
        // out from each place that it goes to.
        unsafe {
            to_result(ffi::pmn_fprobes_arm_callees(
                probe.as_raw(),
                hook.as_raw().handler,
            ))?;
            to_result(ffi::pmn_fprobes_add_herald(probe.as_raw()))?;
        }
        Ok(Self {
            _probe: probe,
            _hook: hook,
        })
    }
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_before_call(handler: *mut c_void, here: ffi::pmn_here) {
    // SAFETY: The shim passes the handler of a `Callees`, with interrupts off.
    let (handler, here) = unsafe { called(handler, here) };
    handler.before_call(here);
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_call(
    handler: *mut c_void,
    here: ffi::pmn_here,
    ip: u64,
) -> u64 {
    // SAFETY: The shim passes the handler of a `Callees`, with interrupts off.
    let (handler, here) = unsafe { called(handler, here) };
    handler.call(ip, here)
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_return(
    handler: *mut c_void,
    here: ffi::pmn_here,
    word: u64,
) {
    // SAFETY: The shim passes the handler of a `Callees`, with interrupts off.
    let (handler, here) = unsafe { called(handler, here) };
    handler.returned(word, here);
}
