// SPDX-License-Identifier: GPL-2.0

//! Places in this module where nothing happens, for calibration.

use super::{ffi, Role};
use kernel::bindings;

/// A kind of place, by what a point there costs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Site {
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
    /// The entries of functions that start with those two. They are never the first.
    SteppedEntry,
    EmulatedEntry,
    Tracepoint,
    /// The return of a function that was entered before the pass began. It is never the first.
    Around,
}

/// One of the functions of `c/sites.c`, which take nothing and may be called anywhere.
type Function = unsafe extern "C" fn();

/// An empty region, from one kind of place to another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sites {
    pub(crate) first: Site,
    /// `None` for a marker or a function.
    pub(crate) last: Option<Site>,
}

impl Sites {
    /// The function that holds the first or the last site, and the site's offset in it. If both
    /// sites are instructions, one function holds the two.
    fn find(self, last: bool) -> Option<(Function, u32)> {
        let whole = |of_first, of_last| (if last { of_last } else { of_first }, 0);
        let emulated = [Some(self.first), self.last].map(|site| site == Some(Site::Emulated));
        Some(match if last { self.last? } else { self.first } {
            Site::Marker => (ffi::pmn_site_marker, 0),
            Site::Mark => (ffi::pmn_site_mark, 0),
            Site::Traced => whole(
                ffi::pmn_site_traced_first as Function,
                ffi::pmn_site_traced_last as Function,
            ),
            Site::SteppedEntry => (ffi::pmn_site_stepped_entry, 0),
            Site::EmulatedEntry => (ffi::pmn_site_emulated_entry, 0),
            Site::Around => return None,
            Site::Tracepoint => whole(
                ffi::pmn_site_tracepoint_first,
                ffi::pmn_site_tracepoint_last,
            ),
            Site::Stepped | Site::Emulated => {
                // SAFETY: The offsets are constants.
                let (function, offsets): (Function, _) = unsafe {
                    match emulated {
                        [false, false] => (ffi::pmn_site_ss, ffi::pmn_site_ss_offsets),
                        [false, true] => (ffi::pmn_site_se, ffi::pmn_site_se_offsets),
                        [true, false] => (ffi::pmn_site_es, ffi::pmn_site_es_offsets),
                        [true, true] => (ffi::pmn_site_ee, ffi::pmn_site_ee_offsets),
                    }
                };
                (function, offsets[usize::from(last)])
            }
        })
    }

    /// Whether the point that has this role is the last, and its site.
    fn of(self, role: Role) -> Option<(bool, Site)> {
        let last = matches!(role, Role::End | Role::EndAtReturn);
        Some((last, if last { self.last? } else { self.first }))
    }

    /// Whether the point that has this role is meant to be on an instruction that is emulated.
    pub(super) fn is_emulated(self, role: Role) -> bool {
        matches!(
            self.of(role),
            Some((_, Site::Emulated | Site::EmulatedEntry))
        )
    }

    /// The address of the point that has this role, if its site is made for probes.
    pub(super) fn address(self, role: Role) -> Option<u64> {
        let (last, site) = self.of(role)?;
        if site == Site::Around {
            return Some(ffi::pmn_site_around as *const () as u64);
        }
        let (function, offset) = self.find(last)?;
        let offset = if matches!(role, Role::Begin | Role::End) {
            offset
        } else {
            0
        };
        let address = (function as usize as u64).wrapping_add(offset.into());
        (!matches!(site, Site::Marker | Site::Mark | Site::Tracepoint)).then_some(address)
    }

    /// The id of the tracepoint that has this role.
    pub(crate) fn tracepoint(role: Role) -> u64 {
        ffi::pmn_site_tracepoint_id(role == Role::End)
    }

    /// Gives what makes one pass. That has little to do between the sites, as it would be taken for
    /// the cost of measuring.
    pub(crate) fn visitor(self) -> impl Fn() {
        let [first, last] = [false, true].map(|last| Some(self.find(last)?.0));
        let address = |function: Function| function as usize;
        let last = last.filter(|last| Some(address(*last)) != first.map(address));
        let is_around = self.last == Some(Site::Around);
        // SAFETY: Both are a `Function`, which may be called anywhere, and the site around one
        // only calls it.
        move || unsafe {
            match (first, last) {
                (Some(first), Some(last)) => {
                    first();
                    last();
                }
                (Some(_), None) if is_around => ffi::pmn_site_around(first),
                (Some(only), None) => only(),
                (None, _) => {}
            }
        }
    }

    /// Runs `body` while nobody else uses the sites. Sleeps.
    pub(crate) fn exclusively<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: The mutex is a static that C has initialised.
        unsafe { bindings::mutex_lock(&raw mut ffi::pmn_sites_mutex) };
        let result = body();
        // SAFETY: This thread has locked it above.
        unsafe { bindings::mutex_unlock(&raw mut ffi::pmn_sites_mutex) };
        result
    }
}
