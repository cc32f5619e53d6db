// SPDX-License-Identifier: GPL-2.0

//! The markers that `include/linux/pmu_notify.h` puts into other code.

use super::{checked, ffi, Hook, Shared, GFP};
use crate::{abi::pmu_notify_marker_name as MarkerName, region::Tracker};
use core::{
    ffi::c_void,
    ptr::{self, NonNull},
};
use kernel::{error::to_result, prelude::*};

struct Names(Result<KVVec<MarkerName>>);

/// # Safety
///
/// `names` must be those of a call of `markers` that is under way, and `name` readable.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_marker_listed(names: *mut c_void, name: *const MarkerName) {
    // SAFETY: `markers` has lent its names to the shim, which uses them in one thread at a time.
    let (names, mut name) = unsafe { (&mut *names.cast::<Names>(), *name) };
    if name.module.starts_with(b"vmlinux\0") {
        name.module.fill(0);
    }
    if names
        .0
        .as_mut()
        .is_ok_and(|all| all.push(name, GFP).is_err())
    {
        names.0 = Err(ENOMEM);
    }
}

/// Every marker, in the kernel and its modules.
pub(crate) fn markers() -> Result<KVVec<MarkerName>> {
    let mut names = Names(Ok(KVVec::new()));
    // SAFETY: The shim uses `names` in one thread at a time, and not after it has returned.
    to_result(unsafe { ffi::pmn_markers_list((&raw mut names).cast()) })?;
    names.0
}

/// Tells a tracker of one marker, whenever that is loaded.
///
/// # Invariants
///
/// `raw` came from `pmn_listener_new`, with a hook to `_tracker`.
pub(crate) struct Listener {
    raw: NonNull<ffi::pmn_listener>,
    _tracker: Shared<Tracker>,
}

// SAFETY: The shim does its own locking.
unsafe impl Send for Listener {}

impl Listener {
    /// An empty module matches any. Without a name, it is the marker for calibration.
    pub(crate) fn new(
        tracker: &Shared<Tracker>,
        region: usize,
        name: Option<&MarkerName>,
    ) -> Result<Self> {
        let name = name.map_or(ptr::null(), ptr::from_ref);
        Ok(Self {
            // SAFETY: We keep the tracker until the listener is freed.
            raw: checked(unsafe {
                ffi::pmn_listener_new(Hook::new(tracker, region).as_raw(), name)
            })?,
            _tracker: tracker.clone(),
        })
    }

    /// How many markers have had the name so far.
    pub(crate) fn matches(&self) -> u32 {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_listener_matches(self.raw.as_ptr()) }
    }

    pub(crate) fn is_linked(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_listener_linked(self.raw.as_ptr()) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_listener_free(self.raw.as_ptr()) };
    }
}
