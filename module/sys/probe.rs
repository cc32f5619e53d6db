// SPDX-License-Identifier: GPL-2.0

//! Points that need no recompile: instructions and functions.

use super::{checked, ffi, table, text::Text, Hook, Site, Sites};
use core::ptr::{self, NonNull};
use kernel::{error::to_result, prelude::*};

/// Without this the shim has no functions for probes, so each use of them must be dead code.
pub(crate) const HAS_PROBES: bool = cfg!(CONFIG_KRETPROBES);

/// The same for fprobes. An older kind is a kretprobe by another name, with the same pool of calls.
const HAS_FPROBES: bool = cfg!(all(CONFIG_FPROBE, CONFIG_HAVE_FTRACE_GRAPH_FUNC));

pub(crate) fn probes_are_locked_down() -> bool {
    ffi::pmn_locked_down(true)
}

/// What a point is to its region.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Begin,
    End,
    /// Both, by an fprobe. Where there can be none, the probe becomes a `Kretprobe`.
    Function,
    Kretprobe,
}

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
/// `raw` came from `pmn_probe_new`, with `_hook` and `_symbol`, and is not freed. If it is `armed`,
/// the kind of probe that `role` stands for is registered in it.
pub(crate) struct Probe {
    raw: NonNull<ffi::pmn_probe>,
    role: Role,
    armed: bool,
    _hook: Hook,
    _symbol: KVVec<u8>,
}

// SAFETY: The kernel does its own locking.
unsafe impl Send for Probe {}

impl Probe {
    /// Makes room for `calls` calls of a function at once, where the kernel asks for a number.
    pub(crate) fn new(
        hook: Hook,
        role: Role,
        location: Location<'_>,
        calls: u32,
    ) -> Result<Self, NoProbe> {
        if !HAS_PROBES {
            return Err(NoProbe::Untraced);
        }
        let (name, offset, address) = match location {
            Location::Symbol([], address) => (&[][..], 0, address),
            Location::Symbol(name, offset) => (name, offset, 0),
            Location::Calibration(sites) => (&[][..], 0, sites.address(role).ok_or(EINVAL)?),
        };
        let offset = u32::try_from(offset).map_err(|_| NoProbe::Outside)?;
        let with_nul = |at| Ok(name.get(at).copied().unwrap_or(0));
        let symbol = table(name.len().saturating_add(1), with_nul)?;
        let start = name.first().map_or(ptr::null(), |_| symbol.as_ptr());
        // SAFETY: The name is null or ends with a NUL, and we keep it and the hook until the probe
        // is freed. Until it is armed, a probe changes no code.
        let raw = unsafe { ffi::pmn_probe_new(hook.as_raw(), start, offset, address) };
        // INVARIANT: `raw` is that call's, and is not armed.
        let mut this = Self {
            raw: checked(raw)?,
            role,
            armed: false,
            _hook: hook,
            _symbol: symbol,
        };
        let _held = match location {
            Location::Symbol(..) => Some(this.vet(offset.into())?),
            Location::Calibration(_) => None,
        };
        let raw = this.raw.as_ptr();
        // SAFETY: The probe is not armed, and its place is a site that is made for probes or code
        // that `vet` has found safe. `_held` keeps other code from that address.
        let arm = |role| unsafe {
            to_result(match role {
                Role::Begin | Role::End => ffi::pmn_probe_arm_kprobe(raw, role == Role::Begin),
                Role::Function if HAS_FPROBES => ffi::pmn_probe_arm_fprobe(raw),
                Role::Function => EINVAL.to_errno(),
                Role::Kretprobe => ffi::pmn_probe_arm_kretprobe(raw, calls),
            })
        };
        match arm(role) {
            Err(error) if role == Role::Function && error != ENOMEM => {
                arm(Role::Kretprobe)?;
                this.role = Role::Kretprobe;
            }
            armed => armed?,
        }
        // INVARIANT: The last call of `arm` has succeeded, and was for `this.role`.
        this.armed = true;
        Ok(this)
    }

    /// Checks that arming it cannot harm the kernel. That holds while the result lasts.
    fn vet(&self, offset: u64) -> Result<Text, NoProbe> {
        let text = Text::at(self.facts().ok_or(EINVAL)?.address)?;
        let facts = self.facts().ok_or(EINVAL)?;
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

    fn facts(&self) -> Option<ffi::pmn_facts> {
        // SAFETY: By the invariant of `Probe`, it is not freed.
        HAS_PROBES.then(|| unsafe { ffi::pmn_probe_facts(self.raw.as_ptr()) })
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    /// The kind of site where a probe costs the same.
    pub(crate) fn site(&self) -> Site {
        match self.facts() {
            Some(facts) if facts.by_ftrace || self.role == Role::Function => Site::Traced,
            Some(facts) if facts.emulated => Site::Emulated,
            _ => Site::Stepped,
        }
    }

    /// Whether its module has been unloaded.
    pub(crate) fn is_gone(&self) -> bool {
        self.facts().is_some_and(|facts| facts.gone)
    }

    /// The hits that the kernel has kept from us: for want of room for sleeping tasks, for want of
    /// room for nested calls, and in another probe's handler.
    pub(crate) fn withheld(&self) -> [u64; 3] {
        // An fprobe keeps calls on a stack in each task, and a kretprobe in one pool.
        self.facts().map_or([0; 3], |facts| match self.role {
            Role::Begin | Role::End => [0, 0, facts.kprobe_misses],
            Role::Function => [0, facts.fprobe_misses, 0],
            Role::Kretprobe => [facts.kretprobe_misses, 0, facts.kprobe_misses],
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if !HAS_PROBES {
            return;
        }
        let raw = self.raw.as_ptr();
        // SAFETY: By the invariant of `Probe`, `raw` is ours to free and, if it is armed, starts
        // with a registered probe of this kind.
        unsafe {
            match self.armed.then_some(self.role) {
                Some(Role::Begin | Role::End) => ffi::unregister_kprobe(raw.cast()),
                Some(Role::Function) if HAS_FPROBES => _ = ffi::unregister_fprobe(raw.cast()),
                Some(Role::Kretprobe) => ffi::unregister_kretprobe(raw.cast()),
                Some(Role::Function) | None => {}
            }
            ffi::pmn_probe_free(raw);
        }
    }
}
