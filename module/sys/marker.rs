// SPDX-License-Identifier: GPL-2.0

//! The markers that `include/linux/pmu_notify.h` puts into other code.

use super::{checked, Foreign, Hook, Shared, GFP};
use crate::{abi::pmu_notify_marker_name as MarkerName, region::Tracker};
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*};

extern "C" {
    #[allow(improper_ctypes)]
    fn pmn_markers_list(names: &mut Names) -> i32;
    fn pmn_listener_new(hook: &Hook<'_>, name: Option<&MarkerName>) -> *mut Foreign;
    fn pmn_listener_free(listener: NonNull<Foreign>);
    fn pmn_listener_matches(listener: NonNull<Foreign>) -> u32;
    fn pmn_listener_linked(listener: NonNull<Foreign>) -> bool;
}

/// Opaque to the shim.
#[repr(C)]
struct Names(Result<KVVec<MarkerName>>);

#[no_mangle]
extern "C" fn pmn_on_marker_listed(names: &mut Names, name: &MarkerName) {
    let mut name = *name;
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
    to_result(unsafe { pmn_markers_list(&mut names) })?;
    names.0
}

/// Tells a tracker of one marker, whenever that is loaded.
///
/// # Invariants
///
/// `raw` came from `pmn_listener_new`, with a hook to `_tracker`.
pub(crate) struct Listener {
    raw: NonNull<Foreign>,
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
        Ok(Self {
            // SAFETY: We keep the tracker until the listener is freed.
            raw: checked(unsafe { pmn_listener_new(&Hook::new(tracker, region), name) })?,
            _tracker: tracker.clone(),
        })
    }

    /// How many markers have had the name so far.
    pub(crate) fn matches(&self) -> u32 {
        // SAFETY: By the invariant.
        unsafe { pmn_listener_matches(self.raw) }
    }

    pub(crate) fn is_linked(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_listener_linked(self.raw) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmn_listener_free(self.raw) };
    }
}
