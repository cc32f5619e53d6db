// SPDX-License-Identifier: GPL-2.0

//! What a monitor counts: a thread, a process, or CPUs.

use crate::{
    abi::{self, pmu_notify_config},
    support::refusal::{Outcome, Refusal},
    sys::{self, TaskRef, User, PAGE_SIZE},
};
use kernel::prelude::*;

const DEFAULT_THREADS: usize = 4096;
pub(crate) const MAX_THREADS: usize = 1 << 18;

pub(crate) enum Target {
    Thread(TaskRef),
    Process {
        /// Any thread of it.
        task: TaskRef,
        children: bool,
        max_threads: usize,
    },
    /// Whether each CPU is in the set.
    Cpus(KVVec<bool>),
}

impl Target {
    pub(crate) fn all_cpus() -> Result<Self> {
        sys::table(sys::cpu_ids(), |cpu| Ok(sys::cpu_possible(cpu))).map(Self::Cpus)
    }

    /// A lane is what one CPU at a time writes to: there is one per CPU, or one for a thread.
    pub(crate) fn lanes(&self) -> usize {
        match self {
            Self::Thread(_) => 1,
            Self::Process { .. } | Self::Cpus(_) => sys::cpu_ids(),
        }
    }

    pub(crate) fn uses_lane(&self, lane: usize) -> bool {
        match self {
            Self::Thread(_) => lane == 0,
            Self::Process { .. } => sys::cpu_possible(lane),
            Self::Cpus(set) => set.get(lane) == Some(&true),
        }
    }

    pub(crate) fn is_thread(&self) -> bool {
        matches!(self, Self::Thread(_))
    }

    pub(crate) fn is_process(&self) -> bool {
        matches!(self, Self::Process { .. })
    }

    /// `None` for CPUs.
    pub(crate) fn max_threads(&self) -> Option<usize> {
        match self {
            Self::Thread(_) => Some(1),
            Self::Process { max_threads, .. } => Some(*max_threads),
            Self::Cpus(_) => None,
        }
    }

    pub(crate) fn task(&self) -> Option<&TaskRef> {
        match self {
            Self::Thread(task) | Self::Process { task, .. } => Some(task),
            Self::Cpus(_) => None,
        }
    }

    /// Whether it lies wholly within the caller's process.
    pub(super) fn is_callers(&self) -> bool {
        !matches!(self, Self::Process { children: true, .. })
            && self
                .task()
                .is_some_and(|task| task.shares_process(&TaskRef::current()))
    }

    pub(super) fn parse(raw: &pmu_notify_config) -> Outcome<Self> {
        let children = raw.call.flags & abi::PMU_NOTIFY_CONFIG_CHILDREN != 0;
        let is_process = raw.target == abi::PMU_NOTIFY_TARGET_PROCESS;
        let is_set = raw.target == abi::PMU_NOTIFY_TARGET_CPUS;
        Refusal::TARGET.unless(raw.target <= abi::PMU_NOTIFY_TARGET_ALL_CPUS)?;
        Refusal::TARGET.unless(is_process || !children)?;
        Refusal::RESERVED.unless(is_process || raw.max_threads == 0)?;
        Refusal::RESERVED.unless(is_set || (raw.cpus == 0 && raw.cpus_size == 0))?;

        if is_set || raw.target == abi::PMU_NOTIFY_TARGET_ALL_CPUS {
            Refusal::RESERVED.unless(raw.pid == 0)?;
            return match is_set {
                true => parse_cpus(User::new(raw.cpus), raw.cpus_size as usize).map(Self::Cpus),
                false => Ok(Self::all_cpus()?),
            };
        }

        let task = match raw.pid {
            0 => TaskRef::current(),
            pid => TaskRef::find(pid).ok_or(Refusal::PID)?,
        };
        if !is_process {
            return Ok(Self::Thread(task));
        }
        let max_threads = match raw.max_threads as usize {
            0 => DEFAULT_THREADS,
            wanted => wanted,
        };
        Refusal::THREADS.unless(max_threads <= MAX_THREADS)?;
        Ok(Self::Process {
            task,
            children,
            max_threads,
        })
    }
}

fn parse_cpus(from: User, size: usize) -> Outcome<KVVec<bool>> {
    Refusal::CPUS.unless(size <= PAGE_SIZE)?;
    let mut bitmap = sys::table(size, |_| Ok(0u8))?;
    from.get_slice(&mut bitmap, size)?;

    let has = |cpu: usize| {
        bitmap
            .get(cpu / 8)
            .is_some_and(|byte| byte >> (cpu % 8) & 1 != 0)
    };
    let named = || (0..size.saturating_mul(8)).filter(|cpu| has(*cpu));
    Refusal::CPUS.unless(named().next().is_some() && named().all(sys::cpu_possible))?;
    Ok(sys::table(sys::cpu_ids(), |cpu| Ok(has(cpu)))?)
}
