// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a monitor is to count and to tell.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use crate::abi;
use crate::reasons::Refusal;

/// Far above any kernel's `NR_CPUS`. It bounds the bitmap.
const MAX_CPUS: u32 = 1 << 16;

/// Whose events to count. CPUs, and other users' tasks, need `CAP_PERFMON`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The thread that opens the monitor.
    CurrentThread,
    /// Every thread of this process, existing and later.
    #[default]
    CurrentProcess,
    /// One thread, by its id.
    Thread(u32),
    /// Every thread of a process, existing and later.
    Process(u32),
    /// Whatever runs on these CPUs. They need not be online.
    Cpus(Vec<u32>),
    /// Whatever runs anywhere.
    AllCpus,
}

impl Target {
    /// The ABI's target, pid and bitmap of CPUs.
    fn encode(&self) -> Result<(abi::pmu_notify_target, i32, Vec<u8>), Refusal> {
        let pid = |id: u32| {
            let id = i32::try_from(id).ok().filter(|&id| id != 0);
            id.ok_or(Refusal::new(abi::PMU_NOTIFY_REASON_PID, libc::ESRCH))
        };
        Ok(match self {
            Self::CurrentThread => (abi::PMU_NOTIFY_TARGET_THREAD, 0, vec![]),
            Self::CurrentProcess => (abi::PMU_NOTIFY_TARGET_PROCESS, 0, vec![]),
            Self::Thread(id) => (abi::PMU_NOTIFY_TARGET_THREAD, pid(*id)?, vec![]),
            Self::Process(id) => (abi::PMU_NOTIFY_TARGET_PROCESS, pid(*id)?, vec![]),
            Self::AllCpus => (abi::PMU_NOTIFY_TARGET_ALL_CPUS, 0, vec![]),
            Self::Cpus(cpus) => {
                let last = cpus.iter().max().filter(|&&last| last < MAX_CPUS);
                let last = last.ok_or(Refusal::new(abi::PMU_NOTIFY_REASON_CPUS, libc::EINVAL))?;
                let mut bitmap = vec![0; *last as usize / 8 + 1];
                for cpu in cpus {
                    bitmap[*cpu as usize / 8] |= 1 << (cpu % 8);
                }
                (abi::PMU_NOTIFY_TARGET_CPUS, 0, bitmap)
            }
        })
    }

    pub(crate) fn is_another_task(&self) -> bool {
        matches!(self, Self::Thread(_) | Self::Process(_))
    }

    pub(crate) fn is_this_process(&self) -> bool {
        *self == Self::CurrentProcess || *self == Self::Process(std::process::id())
    }
}

/// An operation with no argument and no answer.
#[derive(Clone, Copy)]
pub(crate) enum Command {
    Start,
    StartFromZero,
    StartOnExec,
    Reset,
    Leave,
    TearDown,
}

/// What happens at an overflow.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Count,
    /// A record goes to a ring of this many bytes.
    Rings(u32),
    CountOnly,
    Kernel,
    Signal {
        signal: i32,
        id: i32,
    },
}

/// The rest of a monitor's description, beside its counters and its mode.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) target: Target,
    pub(crate) children: bool,
    pub(crate) max_threads: u32,
    pub(crate) watermark: Option<u32>,
    pub(crate) fields: u32,
    pub(crate) no_sample_times: bool,
    /// Only overflows inside its regions count.
    pub(crate) within: bool,
    pub(crate) eventfd: Option<Arc<OwnedFd>>,
    /// The counter and its threshold.
    pub(crate) alarm: Option<(usize, u64)>,
}

impl Options {
    /// As the ABI has them, but for the counters. The bitmap of CPUs comes apart.
    pub(super) fn config(&self, mode: Mode) -> Result<(abi::pmu_notify_config, Vec<u8>), Refusal> {
        let (target, pid, cpus) = self.target.encode()?;
        let (alarm_counter, alarm_threshold) = self.alarm.unwrap_or_default();
        let mut config = abi::pmu_notify_config {
            event_size: size_of::<abi::pmu_notify_event>() as u32,
            target,
            pid,
            max_threads: self.max_threads,
            fields: self.fields,
            eventfd: self.eventfd.as_ref().map_or(0, |fd| fd.as_raw_fd()),
            alarm_counter: alarm_counter as u32,
            alarm_threshold,
            ..Default::default()
        };
        match mode {
            Mode::Count => config.delivery = abi::PMU_NOTIFY_DELIVERY_NONE,
            Mode::Rings(size) => config.ring_size = size,
            Mode::CountOnly => {}
            Mode::Kernel => config.delivery = abi::PMU_NOTIFY_DELIVERY_KERNEL,
            Mode::Signal { signal, id } => {
                config.delivery = abi::PMU_NOTIFY_DELIVERY_SIGNAL;
                (config.signal, config.signal_id) = (signal, id);
            }
        }
        config.watermark = self.watermark.unwrap_or(config.ring_size / 2);
        config.call.flags = (u32::from(self.children) * abi::PMU_NOTIFY_CONFIG_CHILDREN)
            | (u32::from(self.eventfd.is_some()) * abi::PMU_NOTIFY_CONFIG_EVENTFD)
            | (u32::from(self.within) * abi::PMU_NOTIFY_CONFIG_WITHIN)
            | (u32::from(self.no_sample_times) * abi::PMU_NOTIFY_CONFIG_NO_STAMPS);
        Ok((config, cpus))
    }

    /// Whether they ask for the calling thread, and nothing more.
    pub(super) fn are_only_this_thread(&self) -> bool {
        self.target == Target::CurrentThread
            && !(self.children || self.within)
            && (self.max_threads, self.fields) == (0, 0)
            && (self.watermark, self.alarm) == (None, None)
            && self.eventfd.is_none()
    }
}
