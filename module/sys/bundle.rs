// SPDX-License-Identifier: GPL-2.0

//! Many functions under one fprobe.
//!
//! Each fprobe that comes or goes makes the kernel look at all its code, and wait for a grace
//! period. Thousands of them would take minutes.

use super::{
    ffi,
    fprobes::Fprobes,
    place::{Places, Spot},
    table,
    text::Text,
    Hook, Location, NoProbe, Role, GFP, HAS_FPROBES,
};
use crate::abi::PMU_NOTIFY_MAX_MANY_REGIONS;
use core::ffi::c_void;
use kernel::{error::to_result, prelude::*};

const ROOM: usize = PMU_NOTIFY_MAX_MANY_REGIONS as usize;
const _: () = assert!(ROOM.is_power_of_two());

/// A function's address, and its region. Unused entries come last, with the greatest address.
type Member = (u64, usize);

/// Dropping it sleeps. The fields drop in this order, so the rest outlasts the handlers' last call.
///
/// # Invariants
///
/// `members` has `ROOM` entries, and does not change once there is a `probe`. The first `count` are
/// sorted, and each is the start of a function that is safe to probe while `held` lasts.
pub(crate) struct Bundle {
    probe: Option<Fprobes>,
    members: KVVec<Member>,
    count: usize,
    held: KVVec<Text>,
    places: Places,
    hook: Hook,
}

impl Bundle {
    /// The hook's own region is not used.
    pub(crate) fn new(hook: Hook) -> Result<Self> {
        // INVARIANT: The table has that length, and no member.
        Ok(Self {
            probe: None,
            members: table(ROOM, |_| Ok((u64::MAX, usize::MAX)))?,
            count: 0,
            held: KVVec::new(),
            places: Places::new(),
            hook,
        })
    }

    /// Gives the function its number in the bundle, or `None` if it needs a probe of its own.
    pub(crate) fn add(
        &mut self,
        location: Location<'_>,
        region: usize,
    ) -> Result<Option<usize>, NoProbe> {
        if self.probe.is_some() || self.count == ROOM {
            return Ok(None);
        }
        // Even a spot that is refused stays, as it would take a grace period to free.
        let (number, spot) = self
            .places
            .add(Spot::new(&self.hook, Role::Member, location)?)?;
        let (address, text) = (spot.facts().ok_or(EINVAL)?.address, spot.vet(Role::Member)?);
        let members = self.members.get_mut(..=self.count).ok_or(EINVAL)?;
        let Err(at) = members.binary_search_by_key(&address, |member| member.0) else {
            return Ok(None);
        };
        if let Some(text) = text {
            if !text.is_traced()? {
                return Ok(None);
            }
            self.held.push(text, GFP)?;
        }
        // INVARIANT: It has been vetted and is held, and goes to its place in the order.
        let mut carried = (address, region);
        for member in members.iter_mut().skip(at) {
            core::mem::swap(member, &mut carried);
        }
        self.count = self.count.wrapping_add(1);
        Ok(Some(number))
    }

    pub(crate) fn arm(&mut self) -> Result {
        if !HAS_FPROBES || self.probe.is_some() || self.count == 0 {
            return Ok(());
        }
        let address = |at: usize| Ok(self.members.get(at).ok_or(EINVAL)?.0 as usize);
        let mut addresses = table(self.count, address)?;
        let (probe, members) = (Fprobes::new()?, self.members.as_ptr().cast());
        let (handler, count) = (self.hook.as_raw().handler, self.count as i32);
        // SAFETY: The probe is new, and by the invariant of `Bundle` the addresses are safe to
        // probe. We keep the hook and the members, unchanged, until it is freed.
        to_result(unsafe {
            ffi::pmn_fprobes_arm_members(
                probe.as_raw(),
                handler,
                members,
                addresses.as_mut_ptr(),
                count,
            )
        })?;
        self.probe = Some(probe);
        // The kernel now takes the probe out of a module that goes.
        self.held = KVVec::new();
        Ok(())
    }

    /// Whether the module of the function with this number has been unloaded.
    pub(crate) fn is_gone(&self, number: usize) -> bool {
        self.places.get(number).is_some_and(Spot::is_gone)
    }

    /// The calls that the kernel has kept from us, in whichever function.
    pub(crate) fn missed(&self) -> u64 {
        self.probe.as_ref().map_or(0, Fprobes::missed)
    }
}

/// The region of the function that holds `ip`. The search costs the same in every bundle, so that
/// one of a single function can calibrate it.
///
/// # Safety
///
/// `members` must be those of a [`Bundle`] whose probe is calling.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_lookup(members: *const c_void, ip: u64) -> usize {
    // SAFETY: By the invariant of `Bundle` there are so many, and they do not change.
    let members = unsafe { &*members.cast::<[Member; ROOM]>() };
    let step = |at: usize, bit: u32| {
        let is_below = members[(at | 1 << bit) % ROOM].0 <= ip;
        at | usize::from(is_below) << bit
    };
    members[(0..ROOM.ilog2()).rev().fold(0, step) % ROOM].1
}
