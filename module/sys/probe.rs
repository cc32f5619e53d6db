// SPDX-License-Identifier: GPL-2.0

//! Points that need no recompile: instructions and functions.

use super::{checked, ffi, text::Text, Hook, Shared, Sites};
use crate::region::Tracker;
use core::{mem::MaybeUninit, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

pub(crate) const HAS_PROBES: bool = cfg!(CONFIG_KRETPROBES);

pub(crate) fn probes_are_locked_down() -> bool {
    ffi::pmn_probes_locked_down()
}

pub(crate) use ffi::{pmn_facts as Facts, pmn_role as Role};

/// Where a [`Probe`] goes.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    /// A name and an offset or, if the name is empty, an address. Not in this module.
    Symbol(&'a [u8], u64),
    Calibration(Sites),
}

/// Why there is no [`Probe`].
pub(crate) enum NoProbe {
    /// The offset leads out of its symbol's code.
    Outside,
    /// It is in this module, or a function's probe is not at its entry.
    Misplaced,
    /// The code is not known to be safe to probe.
    Untraced,
    Kernel(Error),
}

impl From<Error> for NoProbe {
    fn from(error: Error) -> Self {
        Self::Kernel(error)
    }
}

/// A kprobe, kretprobe or fprobe. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_probe_new`, with a hook to `_tracker`.
pub(crate) struct Probe {
    raw: NonNull<ffi::pmn_probe>,
    role: Role,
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
    ) -> Result<Self, NoProbe> {
        let (name, value) = match location {
            Location::Symbol(name, value) => (name, value),
            Location::Calibration(sites) => (&[][..], sites.place(role)),
        };
        let offset = if name.is_empty() { 0 } else { value };
        if offset > u32::MAX.into() {
            return Err(NoProbe::Outside);
        }
        let hook = Hook::new(tracker, region);
        // SAFETY: The name has that length, and we keep the tracker until the probe is freed. Until
        // it is armed, a probe changes no code.
        let raw =
            unsafe { ffi::pmn_probe_new(hook.as_raw(), name.as_ptr(), name.len(), value as usize) };
        // INVARIANT: `raw` is that call's, and `hook` is to this tracker.
        let mut this = Self {
            raw: checked(raw)?,
            role,
            _tracker: tracker.clone(),
        };
        let _held = match location {
            Location::Symbol(..) => Some(this.vet(offset)?),
            Location::Calibration(_) => None,
        };
        let arm = |role| {
            // SAFETY: The probe is not armed, and its place is a site that is made for probes or
            // code that `vet` has found safe. `_held` keeps other code from that address.
            to_result(unsafe { ffi::pmn_probe_arm(this.raw.as_ptr(), role, calls) })
        };
        match arm(role) {
            Err(error) if role == Role::Function && error != ENOMEM => {
                arm(Role::Kretprobe)?;
                this.role = Role::Kretprobe;
            }
            armed => armed?,
        }
        Ok(this)
    }

    /// Checks that arming it cannot harm the kernel. That holds while the result lasts.
    fn vet(&self, offset: u64) -> Result<Text, NoProbe> {
        let text = Text::at(self.facts().address)?;
        let facts = self.facts();
        let is_function = matches!(self.role, Role::Function | Role::Kretprobe);
        if facts.gone {
            // The text may be that of its module's successor.
            Err(ENOENT.into())
        } else if text.offset < offset || text.is_past_the_code()? {
            // Kprobes follow an offset into whatever symbol comes next.
            Err(NoProbe::Outside)
        } else if text.is_own || (is_function && !facts.at_entry) {
            Err(NoProbe::Misplaced)
        } else if text.is_traced()? || text.is_rust() {
            Ok(text)
        } else {
            Err(NoProbe::Untraced)
        }
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn facts(&self) -> Facts {
        let mut facts = MaybeUninit::uninit();
        // SAFETY: The probe lives until we drop it. The shim sets every field.
        unsafe {
            ffi::pmn_probe_facts(self.raw.as_ptr(), facts.as_mut_ptr());
            facts.assume_init()
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_probe_free(self.raw.as_ptr()) };
    }
}
