// SPDX-License-Identifier: GPL-2.0

//! Begins and ends that do more than fill a histogram: they group a pass, keep it if it is among
//! the worst, start a tree, or tell overflows that the task is inside.

use super::{
    cpu::CpuState,
    tracker::{apart, aside, Ended, Tracker, CALLEE, GROUPS, RECORDS, SYSCALL, TRIAL},
};
use crate::{
    common::{dearest::rank, passes::Frame},
    config::MAX_COUNTERS,
    sys::{Arguments, Exit, Here},
};
use core::sync::atomic::Ordering::Relaxed;

#[inline]
fn note(frame: Frame<'_>, arguments: Option<&Arguments>) {
    if let Some(arguments) = arguments {
        for (note, argument) in frame.notes().iter().zip(arguments) {
            note.store(*argument, Relaxed);
        }
    }
}

impl Tracker {
    #[inline]
    pub(super) fn begin_in_detail(
        &self,
        index: usize,
        arguments: Option<&Arguments>,
        here: Here<'_>,
    ) -> bool {
        let note = move |mode: u32, frame: Frame<'_>| match mode & SYSCALL {
            0 => note(frame, arguments),
            _ => apart(move || note(frame, Some(&here.syscall_arguments()))),
        };
        if self.has_one_counter {
            return self.begin_pass::<1>(index, here, note, |_, _, _| {});
        }
        apart(move || {
            let begun = |cpu: &CpuState, mode: u32, frame: Frame<'_>| {
                if let Some(tree) = &self.tree {
                    cpu.unobserved(
                        |_| 0,
                        here,
                        || tree.begun(cpu, frame, mode & TRIAL != 0, here),
                    );
                }
                self.show_presence(cpu, here);
            };
            !self.is_callee(index, here)
                && self.begin_pass::<MAX_COUNTERS>(index, here, note, begun)
        })
    }

    /// A tree that is under way takes a call of the region's own function as any other.
    fn is_callee(&self, index: usize, here: Here<'_>) -> bool {
        let is_seen = |mode: u32| mode & CALLEE != 0;
        self.tree
            .as_ref()
            .is_some_and(|tree| tree.is_under_way(here))
            && self
                .regions
                .get(index)
                .is_some_and(|region| is_seen(region.mode.load(Relaxed)))
    }

    #[inline]
    pub(super) fn end_in_detail(&self, index: usize, exit: &Exit, here: Here<'_>) {
        if self.has_one_counter {
            return self.end_pass::<1>(index, here, &self.pool, |pass| {
                self.judge(pass, (!pass.missing.has(0)).then_some(0), exit);
            });
        }
        apart(move || {
            self.end_pass::<MAX_COUNTERS>(index, here, &self.pool, |pass| {
                self.show_presence(pass.cpu, here);
                if let Some(tree) = &self.tree {
                    pass.cpu.unobserved(|_| 0, here, || tree.ended(pass));
                }
                self.judge(pass, self.kinds.first(pass.missing), exit);
            });
        });
    }

    /// Sees whether anything more is to come of a pass. `first` is the counter of its first event.
    #[inline(always)]
    fn judge(&self, pass: Ended<'_>, first: Option<usize>, exit: &Exit) {
        let value = first.map(|counter| pass.cpu.now[counter % MAX_COUNTERS].load(Relaxed) as i64);
        let worst = self.worst.as_ref().zip(value.map(rank));
        let is_dear = worst.is_some_and(|(worst, rank)| worst.takes(rank, pass));
        if is_dear || pass.mode & (RECORDS | GROUPS) != 0 {
            self.keep(pass, value, is_dear, exit);
        }
    }

    #[inline(never)]
    fn keep(&self, pass: Ended<'_>, value: Option<i64>, is_dear: bool, exit: &Exit) {
        aside(pass.cpu, pass.mode, pass.here, || {
            if let Some(groups) = &self.groups {
                groups.add(self, pass, exit);
            }
            if let (Some(worst), Some(value), true) = (&self.worst, value, is_dear) {
                worst.add(rank(value), self, pass, exit);
            }
            if pass.mode & RECORDS != 0 && (self.above.is_none() || value > self.above) {
                self.record_pass(pass.index, pass.cpu, pass.missing, pass.here);
            }
        });
    }
}
