// SPDX-License-Identifier: GPL-2.0

//! Catching up, in a workqueue, with CPUs that have come online and with new threads.

use super::{ffi, upcalls, workqueue::enqueue};
use kernel::{bindings, error::to_result, prelude::*};

pub(crate) trait HotplugHandler {
    /// A CPU has come online or, if not `cpus`, [`refresh_soon`] has been called. May sleep.
    fn refresh(cpus: bool);
}

/// Once this is dropped, the [`HotplugHandler`] runs no more.
///
/// # Invariants
///
/// It owns that hotplug state, which came from `pmn_hotplug_add`.
pub(crate) struct Hotplug(i32);

impl Hotplug {
    pub(crate) fn register() -> Result<Self> {
        // SAFETY: `drop` removes the callback.
        let state = unsafe { ffi::pmn_hotplug_add(Some(came_online)) };
        // INVARIANT: What is not an error is the new state.
        to_result(state).map(|()| Self(state))
    }
}

impl Drop for Hotplug {
    fn drop(&mut self) {
        // SAFETY: The invariant makes the state ours to remove, and the works are static.
        unsafe {
            ffi::pmn_hotplug_remove(self.0);
            bindings::disable_work_sync(&raw mut ffi::pmn_cpus_work);
            bindings::disable_work_sync(&raw mut ffi::pmn_threads_work);
        }
    }
}

/// Creating an event can take the hotplug lock, which this runs under.
extern "C" fn came_online(_cpu: u32) -> i32 {
    // SAFETY: The queue and the work are static.
    unsafe { enqueue(bindings::system_highpri_wq, &raw mut ffi::pmn_cpus_work) };
    0
}

/// Has the handler run for threads. Not in NMI, nor under the scheduler's locks.
pub(crate) fn refresh_soon() {
    // SAFETY: The queue and the work are static.
    unsafe { enqueue(bindings::system_highpri_wq, &raw mut ffi::pmn_threads_work) };
}

#[no_mangle]
pub(super) extern "C" fn pmn_on_refresh(work: *mut ffi::work_struct) {
    <upcalls::Hotplug as HotplugHandler>::refresh(work == &raw mut ffi::pmn_cpus_work);
}
