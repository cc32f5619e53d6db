// SPDX-License-Identifier: GPL-2.0

//! The processes whose passes count.

use crate::sys::{self, ProcessHandler, SchedHook, Shared, Words, PID_LIMIT};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::prelude::*;

const NOBODY: u32 = u32::MAX;

/// Which processes a user asked for.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    /// In the initial pid namespace.
    pub(super) process: u32,
    pub(super) descendants: bool,
    pub(super) on_exec: bool,
}

/// A member stays one until its pid is given to another process.
pub(crate) struct Processes {
    root: AtomicU32,
    /// A bit for each pid, or none if descendants do not count.
    members: Words<1>,
    before_exec: AtomicBool,
}

/// Keeps the set up to date. Dropping it sleeps.
pub(super) struct ProcessHooks {
    _forks: SchedHook<Processes>,
    _execs: Option<SchedHook<Processes>>,
}

impl Processes {
    pub(super) fn new(filter: Filter) -> Result<(Shared<Self>, ProcessHooks)> {
        let pids = if filter.descendants { PID_LIMIT } else { 0 };
        let this = Shared::new(Self {
            root: AtomicU32::new(filter.process),
            members: Words::new(pids / 64, None)?,
            before_exec: AtomicBool::new(filter.on_exec),
        })?;
        let execs = filter.on_exec.then(|| SchedHook::execs(&this));
        let execs = execs.transpose()?;
        let forks = SchedHook::forks(&this)?;
        if filter.descendants {
            sys::each_descendant(filter.process, |process| this.set(process, true));
        }
        let hooks = ProcessHooks {
            _forks: forks,
            _execs: execs,
        };
        Ok((this, hooks))
    }

    #[inline]
    fn bit(&self, process: u32) -> Option<(&AtomicU64, u64)> {
        let [word] = self.members.get(process as usize / 64)?;
        Some((word, 1 << (process % 64)))
    }

    /// It costs the same for the root, a descendant and a stranger, as calibration is a stranger.
    #[inline]
    pub(super) fn has(&self, process: u32) -> bool {
        let is_set = |(word, bit): (&AtomicU64, u64)| word.load(Relaxed) & bit != 0;
        (process == self.root.load(Relaxed)) | self.bit(process).is_some_and(is_set)
    }

    #[inline]
    pub(super) fn counts(&self, process: u32) -> bool {
        self.has(process) & !self.before_exec.load(Relaxed)
    }

    fn set(&self, process: u32, member: bool) {
        match self.bit(process) {
            Some((word, bit)) if (word.load(Relaxed) & bit != 0) == member => {}
            Some((word, bit)) if member => drop(word.fetch_or(bit, Relaxed)),
            Some((word, bit)) => drop(word.fetch_and(!bit, Relaxed)),
            None => {}
        }
    }
}

impl ProcessHandler for Processes {
    fn forked(&self, parent: u32, child: u32) {
        if child == self.root.load(Relaxed) {
            self.root.store(NOBODY, Relaxed);
        }
        self.set(child, self.has(parent));
    }

    fn execed(&self, process: u32) {
        if process == self.root.load(Relaxed) {
            self.before_exec.store(false, Relaxed);
        }
    }
}
