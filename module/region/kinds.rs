// SPDX-License-Identifier: GPL-2.0

//! Events that have a counter for each kind of core, and passes that move from one kind to another.

use crate::{
    common::passes::{Frame, Missing},
    config::MAX_COUNTERS,
    support::refusal::{Outcome, Refusal},
};
use core::sync::atomic::Ordering::Relaxed;

/// A bit for each counter that has the event of the one before it.
#[derive(Clone, Copy)]
pub(super) struct CoreKinds(u32);

impl CoreKinds {
    pub(super) fn new(joined: u32, width: usize) -> Outcome<Self> {
        Refusal::INDEX.unless(joined & 1 == 0 && joined.wrapping_shr(width as u32) == 0)?;
        Ok(Self(joined))
    }

    /// The counters that have the event of `counter`, itself included.
    fn peers(self, counter: usize) -> impl Iterator<Item = usize> {
        let is_joined = move |counter: &usize| self.0.wrapping_shr(*counter as u32) & 1 != 0;
        let first = (0..=counter).rfind(|at| !is_joined(at)).unwrap_or(0);
        let later = (first..MAX_COUNTERS).skip(1).take_while(is_joined);
        core::iter::once(first).chain(later)
    }

    /// The counter that has a pass's value of the first event, if one has.
    pub(super) fn first(self, missing: Missing) -> Option<usize> {
        self.peers(0).find(|counter| !missing.has(*counter))
    }

    /// Hands what a pass has gathered on its last CPU to the counters of this one, which are all but
    /// `now`. Its start must be minus the events so far.
    pub(super) fn carry_over(self, frame: Frame<'_>, now: Missing) {
        let before = frame.missing();
        if self.0 == 0 || before == now {
            return;
        }
        let arrived = |at: &usize| before.is_absent(*at) && !now.is_absent(*at);
        let left = |at: &usize| !before.is_absent(*at) && now.is_absent(*at);
        for to in (0..MAX_COUNTERS).filter(arrived) {
            if let Some(from) = self.peers(to).find(left) {
                let gathered = frame.start()[from % MAX_COUNTERS].load(Relaxed);
                frame.start()[to].store(gathered, Relaxed);
                frame.set(frame.region(), frame.missing().with_copy(from, to));
            }
        }
    }
}
