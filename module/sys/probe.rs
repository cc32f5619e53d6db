// SPDX-License-Identifier: GPL-2.0

//! Points that need no recompile: instructions and functions.

use super::{checked, Foreign, Hook, Shared, Site, Sites};
use crate::region::Tracker;
use core::{mem::MaybeUninit, ptr::NonNull};
use kernel::prelude::*;

unsafe extern "C" {
    fn pmn_probe_new(
        hook: &Hook<'_>,
        role: Role,
        symbol: *const u8,
        length: usize,
        value: u64,
        calls: u32,
        own: bool,
    ) -> *mut Foreign;
    fn pmn_probe_free(probe: NonNull<Foreign>);
    fn pmn_probe_facts(probe: NonNull<Foreign>, facts: *mut Facts);
    safe fn pmn_probes_locked_down() -> bool;
}

pub(crate) const HAS_PROBES: bool = cfg!(CONFIG_KRETPROBES);

pub(crate) fn probes_are_locked_down() -> bool {
    pmn_probes_locked_down()
}

/// What a point is to its region.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Begin,
    End,
    /// Both, by an fprobe. Where there can be none, the probe becomes a `Kretprobe`.
    Function,
    #[allow(dead_code, reason = "the shim makes it")]
    Kretprobe,
}

/// Where a [`Probe`] goes.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    /// A name and an offset or, if the name is empty, an address. Not in this module.
    Symbol(&'a [u8], u64),
    Calibration(Sites),
}

/// What the kernel knows of a [`Probe`].
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    /// Calls whose return it had no room to catch.
    pub(crate) no_slot: u64,
    /// Hits inside another kprobe's handler.
    pub(crate) reentered: u64,
    pub(crate) role: Role,
    /// The site where a probe costs the same.
    pub(crate) site: Site,
    /// Its module has been unloaded.
    pub(crate) gone: bool,
}

/// A kprobe, kretprobe or fprobe. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_probe_new`, with a hook to `_tracker`.
pub(crate) struct Probe {
    raw: NonNull<Foreign>,
    _tracker: Shared<Tracker>,
}

// SAFETY: The kernel does its own locking.
unsafe impl Send for Probe {}

impl Probe {
    /// Makes room for `calls` calls of a function at once, where the kernel asks for a number.
    pub(crate) fn new(
        tracker: &Shared<Tracker>,
        region: usize,
        role: Role,
        location: Location<'_>,
        calls: u32,
    ) -> Result<Self> {
        let (name, value, own) = match location {
            Location::Symbol(name, value) => (name, value, false),
            Location::Calibration(sites) => (&[][..], sites.place(role), true),
        };
        let hook = Hook::new(tracker, region);
        // SAFETY: The name has that length, and we keep the tracker until the probe is freed.
        // Kprobes refuse an address that is not kernel text, or that they cannot probe safely.
        let raw =
            unsafe { pmn_probe_new(&hook, role, name.as_ptr(), name.len(), value, calls, own) };
        Ok(Self {
            raw: checked(raw)?,
            _tracker: tracker.clone(),
        })
    }

    pub(crate) fn facts(&self) -> Facts {
        let mut facts = MaybeUninit::uninit();
        // SAFETY: By the invariant. The shim sets every field, and its enums match ours.
        unsafe {
            pmn_probe_facts(self.raw, facts.as_mut_ptr());
            facts.assume_init()
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmn_probe_free(self.raw) };
    }
}
