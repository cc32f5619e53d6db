// SPDX-License-Identifier: GPL-2.0

//! Begins and ends that do more than fill a histogram: they group a pass, keep it if it is among
//! the worst, start a tree, or tell overflows that the task is inside.

use super::{
    cpu::CpuState,
    points::{apart, aside, Ended},
    tracker::{Tracker, CALLEE, GROUPS, RECORDS, SYSCALL, TRIAL, USER},
    worst::Worst,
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
        for (note, argument) in frame.arguments().iter().zip(arguments) {
            note.store(*argument, Relaxed);
        }
    }
}

fn note_from_user(mode: u32, frame: Frame<'_>, arguments: Option<&Arguments>, here: Here<'_>) {
    frame
        .stack_pointer()
        .store(here.user_stack_pointer(), Relaxed);
    match mode & SYSCALL {
        0 => note(frame, arguments),
        _ => note(frame, Some(&here.syscall_arguments())),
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
        let note = move |mode: u32, frame: Frame<'_>| match mode & (SYSCALL | USER) {
            0 => note(frame, arguments),
            _ => apart(move || note_from_user(mode, frame, arguments, here)),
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
        if pass.mode & (RECORDS | GROUPS) != 0 || self.dear(pass, first).is_some() {
            // Field by field, so that they are stored only on this path.
            let Ended {
                index,
                mode,
                cpu,
                frame,
                missing,
                here,
            } = pass;
            apart(move || {
                self.keep(
                    Ended {
                        index,
                        mode,
                        cpu,
                        frame,
                        missing,
                        here,
                    },
                    exit,
                )
            });
        }
    }

    /// If the pass is among the worst, their list and its rank.
    #[inline(always)]
    fn dear(&self, pass: Ended<'_>, first: Option<usize>) -> Option<(&Worst, u64)> {
        let (worst, rank) = (self.worst.as_ref()?, rank(pass.value(first?)));
        worst.takes(rank, pass).then_some((worst, rank))
    }

    fn keep(&self, pass: Ended<'_>, exit: &Exit) {
        let first = self.kinds.first(pass.missing);
        aside(pass.cpu, pass.mode, pass.here, || {
            if let Some(groups) = &self.groups {
                groups.add(self, pass, exit);
            }
            if let Some((worst, rank)) = self.dear(pass, first) {
                worst.add(rank, self, pass, exit);
            }
            let is_above = || first.map(|counter| pass.value(counter)) > self.above;
            if pass.mode & RECORDS != 0 && (self.above.is_none() || is_above()) {
                self.record_pass(pass.index, pass.cpu, pass.missing, pass.here);
            }
        });
    }
}
