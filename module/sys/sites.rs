// SPDX-License-Identifier: GPL-2.0

//! Places in this module where nothing happens, for calibration.

use super::{ffi, Role};

pub(crate) use ffi::pmn_site as Site;

/// An empty region, from one kind of place to another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sites {
    pub(crate) first: Site,
    /// `None` for a marker or a function.
    pub(crate) last: Site,
}

impl Sites {
    /// The address of the point that has this role, or its tracepoint's id.
    pub(crate) fn place(self, role: Role) -> u64 {
        let entry = matches!(role, Role::Function | Role::Kretprobe);
        ffi::pmn_sites_place(self.first, self.last, role == Role::End, entry)
    }

    /// Makes one pass.
    #[inline(always)]
    pub(crate) fn visit(self) {
        ffi::pmn_sites_visit(self.first, self.last);
    }

    /// Runs `body` while nobody else uses the sites. Sleeps.
    pub(crate) fn exclusively<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: Paired with the unlock below.
        unsafe { ffi::pmn_sites_lock() };
        let result = body();
        // SAFETY: Locked above.
        unsafe { ffi::pmn_sites_unlock() };
        result
    }
}
