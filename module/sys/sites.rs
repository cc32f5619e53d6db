// SPDX-License-Identifier: GPL-2.0

//! Places in this module where nothing happens, for calibration.

use super::Role;

unsafe extern "C" {
    safe fn pmn_sites_visit(first: Site, last: Site);
    safe fn pmn_sites_place(first: Site, last: Site, end: bool, entry: bool) -> u64;
    fn pmn_sites_lock();
    fn pmn_sites_unlock();
}

/// A kind of place, by what a point there costs.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "the shim makes some of these")]
pub(crate) enum Site {
    None,
    /// A begin and an end.
    Marker,
    /// The same, with a mark between them.
    Mark,
    /// The entry of a function that ftrace sees.
    Traced,
    /// An instruction that kprobes run out of line.
    Stepped,
    /// An instruction that they emulate.
    Emulated,
    Tracepoint,
}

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
        pmn_sites_place(self.first, self.last, role == Role::End, entry)
    }

    /// Makes one pass.
    #[inline(always)]
    pub(crate) fn visit(self) {
        pmn_sites_visit(self.first, self.last);
    }

    /// Runs `body` while nobody else uses the sites. Sleeps.
    pub(crate) fn exclusively<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: Paired with the unlock below.
        unsafe { pmn_sites_lock() };
        let result = body();
        // SAFETY: Locked above.
        unsafe { pmn_sites_unlock() };
        result
    }
}
