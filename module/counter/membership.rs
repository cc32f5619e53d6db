// SPDX-License-Identifier: GPL-2.0

//! Which threads belong to a target.

use crate::{
    config::{Config, Target},
    sys::{Task, TaskRef},
};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Which threads join a target, and how far they have been given their events.
#[derive(Default)]
pub(crate) struct Membership {
    /// A thread of the process that holds the whole target, if one does.
    pub(super) process: Option<TaskRef>,
    pub(super) takes_threads: bool,
    pub(super) takes_children: bool,
    /// Its signals must not reach a program that did not ask for them.
    pub(super) ends_at_exec: bool,
    /// Its owner has `CAP_PERFMON`.
    pub(super) privileged: bool,
    /// New threads should be inheriting events.
    pub(crate) inheriting: AtomicBool,
    /// Every thread has been given its events.
    pub(crate) attached: AtomicBool,
    /// A new thread lacks events, because its clone began before they were made.
    pub(crate) has_straggler: AtomicBool,
    /// The `Task::execs` of the only program that events may be made for, if there is such a limit.
    pub(super) program: Option<AtomicU64>,
}

impl Membership {
    pub(crate) fn new(config: &Config) -> Self {
        let signals = config.delivery.signal().is_some();
        let takes_children = matches!(config.target, Target::Process { children: true, .. });
        let task = config.target.task();
        let one_program = task.filter(|_| signals || !config.privileged);
        Self {
            process: task.filter(|_| !takes_children).map(|task| task.hold()),
            takes_threads: config.target.is_process(),
            takes_children,
            ends_at_exec: signals,
            privileged: config.privileged,
            program: one_program.map(|task| AtomicU64::new(task.execs())),
            ..Self::default()
        }
    }

    /// Whether events may be made for `task`. Its process must be kept from exec meanwhile.
    pub(crate) fn may_attach(&self, task: &Task) -> bool {
        self.program
            .as_ref()
            .is_none_or(|program| program.load(Relaxed) == task.execs())
    }
}
