// SPDX-License-Identifier: GPL-2.0

//! Points that need no recompile: instructions and functions.

use super::{ffi, place::Spot, text::Text, Hook, Location, NoProbe, Site, HAS_FPROBES, HAS_PROBES};
use kernel::{error::to_result, prelude::*};

pub(crate) fn probes_are_locked_down() -> bool {
    ffi::pmn_locked_down(true)
}

/// What a point is to its region.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Begin,
    End,
    BeginAtReturn,
    EndAtReturn,
    /// Both, by an fprobe. Where there can be none, the probe becomes a `Kretprobe`.
    Function,
    Kretprobe,
    /// Both, as a member of a [`super::Bundle`]. No [`Probe`] has this role.
    Member,
}

/// A kprobe, kretprobe or fprobe. Dropping it sleeps.
///
/// # Invariants
///
/// The kind of probe that `role` stands for is registered in `spot`.
pub(crate) struct Probe {
    spot: Spot,
    role: Role,
    /// Ftrace knows its function, which therefore starts as all those do.
    is_traced: bool,
}

impl Probe {
    /// Makes room for `calls` calls of a function at once, where the kernel asks for a number.
    pub(crate) fn new(
        hook: Hook,
        mut role: Role,
        location: Location<'_>,
        calls: u32,
    ) -> Result<Self, NoProbe> {
        if !HAS_PROBES {
            return Err(NoProbe::Untraced);
        }
        let spot = Spot::new(&hook, role, location)?;
        if let (Location::Calibration(sites), Some(facts)) = (location, spot.facts()) {
            // The compiler may have put a prologue at a function's entry.
            if sites.is_emulated(role) && !facts.emulated {
                return Err(NoProbe::Misplaced);
            }
        }
        let (held, raw) = (spot.vet(role)?, spot.as_raw());
        let is_traced = held.as_ref().map_or(Ok(false), Text::is_traced)?;
        // SAFETY: The probe is not armed, and its place is a site that is made for probes or code
        // that `vet` has found safe. `held` keeps other code from that address.
        let arm = |role| unsafe {
            to_result(match role {
                Role::Begin | Role::End => ffi::pmn_probe_arm_kprobe(raw, role == Role::Begin),
                Role::Function if HAS_FPROBES => ffi::pmn_probe_arm_fprobe(raw, hook.wants_details),
                Role::Function | Role::Member => EINVAL.to_errno(),
                Role::Kretprobe | Role::BeginAtReturn | Role::EndAtReturn => {
                    let (begins, ends) = (role != Role::EndAtReturn, role != Role::BeginAtReturn);
                    ffi::pmn_probe_arm_kretprobe(raw, calls, begins, ends)
                }
            })
        };
        match arm(role) {
            Err(error) if role == Role::Function && error != ENOMEM => {
                role = Role::Kretprobe;
                arm(role)?;
            }
            armed => armed?,
        }
        // INVARIANT: The last call of `arm` has succeeded, and was for `role`.
        Ok(Self {
            spot,
            role,
            is_traced,
        })
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn address(&self) -> Option<u64> {
        self.spot.facts().map(|facts| facts.address)
    }

    /// The kind of site where a probe costs the same.
    pub(crate) fn site(&self) -> Site {
        match (self.role, self.spot.facts()) {
            (Role::EndAtReturn, _) => Site::Around,
            (Role::Function | Role::BeginAtReturn, _) => Site::Traced,
            (Role::Kretprobe, _) if self.is_traced => Site::Traced,
            (_, Some(facts)) if facts.by_ftrace => Site::Traced,
            (_, Some(facts)) if facts.emulated => Site::Emulated,
            _ => Site::Stepped,
        }
    }

    /// For an end at a return, the kind of site where the way into the function costs the same.
    pub(crate) fn detour(&self) -> Option<Site> {
        let site = match (self.is_traced, self.spot.facts()?.emulated) {
            (true, _) => Site::Traced,
            (_, true) => Site::EmulatedEntry,
            _ => Site::SteppedEntry,
        };
        (self.role == Role::EndAtReturn).then_some(site)
    }

    /// Whether its module has been unloaded.
    pub(crate) fn is_gone(&self) -> bool {
        self.spot.is_gone()
    }

    /// The hits that the kernel has kept from us: for want of room for sleeping tasks, for want of
    /// room for nested calls, and in another probe's handler.
    pub(crate) fn withheld(&self) -> [u64; 3] {
        // An fprobe keeps calls on a stack in each task, and a kretprobe in one pool.
        self.spot.facts().map_or([0; 3], |facts| match self.role {
            Role::Begin | Role::End => [0, 0, facts.kprobe_misses],
            Role::Function | Role::Member => [0, facts.fprobe_misses, 0],
            _ => [facts.kretprobe_misses, 0, facts.kprobe_misses],
        })
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if !HAS_PROBES {
            return;
        }
        let raw = self.spot.as_raw();
        // SAFETY: By the invariant of `Probe`, `raw` starts with a registered probe of this kind.
        unsafe {
            match self.role {
                Role::Begin | Role::End => ffi::unregister_kprobe(raw.cast()),
                Role::Function if HAS_FPROBES => _ = ffi::pmn_fprobe_unregister(raw.cast()),
                Role::Function | Role::Member => {}
                Role::Kretprobe | Role::BeginAtReturn | Role::EndAtReturn => {
                    ffi::unregister_kretprobe(raw.cast())
                }
            }
        }
    }
}
