// SPDX-License-Identifier: GPL-2.0

//! Probes on the kernel's own tracepoints. They are not exported, so they are found by name.

use super::ffi;
use core::{
    ffi::{c_void, CStr},
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};
use kernel::{bindings, error::to_result, prelude::*};

/// # Invariants
///
/// `found` is null, or the tracepoint in vmlinux that has this name.
pub(super) struct Tracepoint {
    name: &'static CStr,
    found: AtomicPtr<ffi::tracepoint>,
}

/// # Safety
///
/// `candidate` must be a tracepoint in vmlinux, and `wanted` a `Tracepoint`.
unsafe extern "C" fn compare(candidate: *mut ffi::tracepoint, wanted: *mut c_void) {
    // SAFETY: `attach` borrows it meanwhile.
    let wanted = unsafe { &*wanted.cast::<Tracepoint>() };
    let name = wanted.name.to_bytes_with_nul().as_ptr();
    // SAFETY: Both names are constant strings that end in a NUL.
    if unsafe { bindings::strcmp((*candidate).name, name.cast()) } == 0 {
        // INVARIANT: It has the name.
        wanted.found.store(candidate, Relaxed);
    }
}

impl Tracepoint {
    /// The priority that most probes have. A lower one runs later.
    pub(super) const USUAL_PRIORITY: i32 = 10;

    pub(super) const fn named(name: &'static CStr) -> Self {
        let found = AtomicPtr::new(ptr::null_mut());
        Self { name, found }
    }

    /// Sleeps. Fails with `EEXIST` if the probe is there with the same data.
    ///
    /// # Safety
    ///
    /// `probe` must take `data` and then the tracepoint's arguments, in their exact types, which
    /// kCFI checks. `data` must last until the result is dropped and the probe has returned.
    pub(super) unsafe fn attach(
        &self,
        probe: *mut c_void,
        data: *mut c_void,
        priority: i32,
    ) -> Result<Attached> {
        if self.found.load(Relaxed).is_null() {
            // SAFETY: `compare` gets what it asks for, and only during this call.
            unsafe {
                ffi::for_each_kernel_tracepoint(
                    Some(compare),
                    ptr::from_ref(self).cast_mut().cast(),
                )
            };
        }
        let tracepoint = NonNull::new(self.found.load(Relaxed)).ok_or(ENOENT)?;
        // SAFETY: A tracepoint in vmlinux lasts for ever, and the caller vouches for the probe.
        to_result(unsafe {
            ffi::tracepoint_probe_register_prio(tracepoint.as_ptr(), probe, data, priority)
        })?;
        // INVARIANT: That call has registered these.
        Ok(Attached {
            tracepoint,
            probe,
            data,
        })
    }
}

/// Dropping it sleeps, but does not wait for the probe: [`wait_for_probes`] does.
///
/// # Invariants
///
/// `probe` is registered on `tracepoint`, with `data`.
pub(super) struct Attached {
    tracepoint: NonNull<ffi::tracepoint>,
    probe: *mut c_void,
    data: *mut c_void,
}

// SAFETY: Any thread may remove a probe, and nothing else is done with the pointers.
unsafe impl Send for Attached {}

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: The invariant has just these three registered.
        unsafe {
            ffi::tracepoint_probe_unregister(self.tracepoint.as_ptr(), self.probe, self.data)
        };
    }
}

/// Waits until no probe that has been removed is still running.
pub(super) fn wait_for_probes() {
    ffi::pmn_wait_for_probes();
}
