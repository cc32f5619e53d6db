// SPDX-License-Identifier: GPL-2.0

//! Finding the place for a probe, and seeing that one is safe there.

use super::{checked, ffi, table, text::Text, Hook, Role, Sites, GFP};
use core::ptr::{self, NonNull};
use kernel::prelude::*;

/// Without this the shim has no functions for probes, so each use of them must be dead code.
pub(crate) const HAS_PROBES: bool = cfg!(CONFIG_KRETPROBES);

/// The same for fprobes. An older kind is a kretprobe by another name, with the same pool of calls.
pub(crate) const HAS_FPROBES: bool =
    HAS_PROBES && cfg!(all(CONFIG_FPROBE, CONFIG_HAVE_FTRACE_GRAPH_FUNC));

/// Where a probe goes.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    /// A name and an offset or, if the name is empty, an address. Not in this module.
    Symbol(&'a [u8], u64),
    Calibration(Sites),
}

/// Why there is no probe.
pub(crate) enum NoProbe {
    /// The offset leads out of its symbol's code.
    Outside,
    /// It is in this module, or a function's probe is not at its entry.
    Misplaced,
    /// The code is not known to be safe to probe.
    Untraced,
    Kernel(Error),
}

impl<E: Into<Error>> From<E> for NoProbe {
    fn from(error: E) -> Self {
        Self::Kernel(error.into())
    }
}

pub(super) fn with_nul(text: &[u8]) -> Result<KVVec<u8>> {
    let byte = |at| Ok(text.get(at).copied().unwrap_or(0));
    table(text.len().saturating_add(1), byte)
}

/// A disabled kprobe, which follows an address, and room for a probe there. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_probe_new`, with `_hook` and `_symbol`, and is not freed. Its place is
/// not registered unless `is_registered`.
pub(super) struct Spot {
    raw: NonNull<ffi::pmn_probe>,
    is_registered: bool,
    /// From its symbol. `None` for a site that is made for probes.
    offset: Option<u64>,
    _hook: Hook,
    _symbol: KVVec<u8>,
}

// SAFETY: The kernel does its own locking.
unsafe impl Send for Spot {}

impl Spot {
    pub(super) fn new(hook: &Hook, role: Role, location: Location<'_>) -> Result<Self, NoProbe> {
        if !HAS_PROBES {
            return Err(NoProbe::Untraced);
        }
        let (name, offset, address) = match location {
            Location::Symbol([], address) => (&[][..], 0, address),
            Location::Symbol(name, offset) => (name, offset, 0),
            Location::Calibration(sites) => (&[][..], 0, sites.address(role).ok_or(EINVAL)?),
        };
        let short = u32::try_from(offset).map_err(|_| NoProbe::Outside)?;
        let symbol = with_nul(name)?;
        let start = name.first().map_or(ptr::null(), |_| symbol.as_ptr());
        // SAFETY: The name is null or ends with a NUL, and we keep it and the hook until the probe
        // is freed. Until it is armed, a probe changes no code.
        let raw = unsafe { ffi::pmn_probe_new(hook.as_raw(), start, short, address) };
        // INVARIANT: `raw` is that call's, which has registered the place.
        Ok(Self {
            raw: checked(raw)?,
            is_registered: true,
            offset: matches!(location, Location::Symbol(..)).then_some(offset),
            _hook: hook.clone(),
            _symbol: symbol,
        })
    }

    /// Checks that a probe here cannot harm the kernel. That holds while the result lasts.
    pub(super) fn vet(&self, role: Role) -> Result<Option<Text>, NoProbe> {
        let Some(offset) = self.offset else {
            return Ok(None);
        };
        let text = Text::at(self.facts().ok_or(EINVAL)?.address)?;
        let facts = self.facts().ok_or(EINVAL)?;
        let needs_entry = !matches!(role, Role::Begin | Role::End);
        if facts.gone {
            // The text may be that of its module's successor.
            Err(ENOENT.into())
        } else if text.offset < offset || text.is_past_the_code()? {
            // Kprobes follow an offset into whatever symbol comes next.
            Err(NoProbe::Outside)
        } else if text.is_own || (needs_entry && !facts.at_entry) {
            Err(NoProbe::Misplaced)
        } else if text.is_traced()? || text.is_rust() {
            Ok(Some(text))
        } else {
            Err(NoProbe::Untraced)
        }
    }

    pub(super) fn as_raw(&self) -> *mut ffi::pmn_probe {
        self.raw.as_ptr()
    }

    pub(super) fn facts(&self) -> Option<ffi::pmn_facts> {
        // SAFETY: By the invariant of `Spot`, it is not freed.
        HAS_PROBES.then(|| unsafe { ffi::pmn_probe_facts(self.as_raw()) })
    }

    /// Whether its module has been unloaded.
    pub(super) fn is_gone(&self) -> bool {
        self.facts().is_some_and(|facts| facts.gone)
    }
}

impl Drop for Spot {
    fn drop(&mut self) {
        // SAFETY: By the invariant of `Spot`, `raw` is ours to free once its place is unregistered.
        // That waits for a grace period, and so for the handlers of a probe that was here.
        unsafe {
            if HAS_PROBES && self.is_registered {
                ffi::unregister_kprobe(ffi::pmn_probe_place(self.as_raw()));
            }
            kernel::bindings::kfree(self.as_raw().cast());
        }
    }
}

/// Spots that are never armed. Dropping it sleeps, for one grace period in all.
///
/// # Invariants
///
/// Each of `kprobes` is the registered place of the spot with its index.
pub(super) struct Places {
    spots: KVVec<Spot>,
    kprobes: KVVec<*mut ffi::kprobe>,
}

// SAFETY: The pointers are into the spots, which are `Send`.
unsafe impl Send for Places {}

impl Places {
    pub(super) fn new() -> Self {
        let (spots, kprobes) = (KVVec::new(), KVVec::new());
        Self { spots, kprobes }
    }

    /// Gives the spot's number, and lends it back.
    pub(super) fn add(&mut self, spot: Spot) -> Result<(usize, &Spot)> {
        if !HAS_PROBES {
            return Err(EINVAL);
        }
        // SAFETY: By the invariant of `Spot`, it is not freed.
        let (number, place) = (self.spots.len(), unsafe {
            ffi::pmn_probe_place(spot.as_raw())
        });
        self.kprobes.reserve(1, GFP)?;
        self.spots.push(spot, GFP)?;
        // INVARIANT: There is room, so both grow. Only our drop unregisters a spot of ours.
        self.kprobes.push(place, GFP)?;
        Ok((number, self.get(number).ok_or(EINVAL)?))
    }

    pub(super) fn get(&self, number: usize) -> Option<&Spot> {
        self.spots.get(number)
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        if HAS_PROBES {
            // SAFETY: By the invariant of `Places`, each of these is registered.
            unsafe {
                ffi::unregister_kprobes(self.kprobes.as_mut_ptr(), self.kprobes.len() as i32)
            };
        }
        for spot in self.spots.iter_mut().take(self.kprobes.len()) {
            // INVARIANT: Its place has just been unregistered.
            spot.is_registered = false;
        }
    }
}
