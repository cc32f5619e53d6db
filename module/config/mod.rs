// SPDX-License-Identifier: GPL-2.0

//! A monitor's configuration: copied in, checked for sense, and checked against the caller's rights.

pub(crate) mod event;

use crate::{
    abi::{self, pmu_notify_config, pmu_notify_event},
    config::event::Spec,
    support::refusal::{Outcome, Refusal},
    sys::{self, caller, EventFd, Signal, TaskRef, User, GFP, PAGE_SIZE},
};
use core::mem::size_of;
use kernel::prelude::*;

pub(crate) const MAX_COUNTERS: usize = abi::PMU_NOTIFY_MAX_COUNTERS as usize;
const DEFAULT_THREADS: usize = 4096;
pub(crate) const MAX_THREADS: usize = 1 << 18;
/// Not a page, which can be so large that one for each CPU passes `RLIMIT_MEMLOCK`.
pub(crate) const MIN_RING_SIZE: usize = 4096;
pub(crate) const MAX_RING_SIZE: usize = 1 << 30;
pub(crate) const HAS_KERNEL_STACKS: bool = cfg!(CONFIG_STACKTRACE);

/// The flags of `PMU_NOTIFY_IOC_CONFIGURE`.
pub(crate) const FLAGS: u32 =
    abi::PMU_NOTIFY_CONFIG_CHILDREN | abi::PMU_NOTIFY_CONFIG_EVENTFD | NO_TIMES | NO_STAMPS;
const NO_STAMPS: u32 = abi::PMU_NOTIFY_CONFIG_NO_STAMPS;
const NO_TIMES: u32 = abi::PMU_NOTIFY_CONFIG_NO_TIMES;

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
    fn is_callers(&self) -> bool {
        !matches!(self, Self::Process { children: true, .. })
            && self
                .task()
                .is_some_and(|task| task.shares_process(&TaskRef::current()))
    }

    fn parse(raw: &pmu_notify_config) -> Outcome<Self> {
        let children = raw.call.flags & abi::PMU_NOTIFY_CONFIG_CHILDREN != 0;
        let is_process = raw.target == abi::PMU_NOTIFY_TARGET_PROCESS;
        let is_set = raw.target == abi::PMU_NOTIFY_TARGET_CPUS;
        Refusal::TARGET.unless(raw.target <= abi::PMU_NOTIFY_TARGET_ALL_CPUS)?;
        Refusal::TARGET.unless(is_process || !children)?;
        Refusal::RESERVED.unless(is_process || raw.max_threads == 0)?;
        Refusal::RESERVED.unless(is_set || (raw.cpus == 0 && raw.cpus_size == 0))?;

        if is_set || raw.target == abi::PMU_NOTIFY_TARGET_ALL_CPUS {
            Refusal::RESERVED.unless(raw.pid == 0)?;
            return Ok(Self::Cpus(if is_set {
                parse_cpus(User::new(raw.cpus), raw.cpus_size as usize)?
            } else {
                sys::table(sys::cpu_ids(), |cpu| Ok(sys::cpu_possible(cpu)))?
            }));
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

fn parse_events(raw: &pmu_notify_config) -> Outcome<KVec<Spec>> {
    let (count, stride) = (raw.nr_events as usize, raw.event_size as usize);
    Refusal::COUNTERS.unless((1..=MAX_COUNTERS).contains(&count))?;
    Refusal::SIZE.unless(stride >= size_of::<pmu_notify_event>())?;
    Refusal::TOO_NEW.unless(stride <= PAGE_SIZE)?;

    let mut specs = KVec::with_capacity(count, GFP)?;
    for index in 0..count {
        let event = User::new(raw.events)
            .at(index.wrapping_mul(stride))
            .get(stride);
        let spec = event.map_err(Refusal::from).and_then(Spec::new);
        specs.push(spec.map_err(|refusal| refusal.of(index))?, GFP)?;
    }
    Ok(specs)
}

pub(crate) enum Delivery {
    Wake(Option<EventFd>),
    Signal(Signal),
    None,
    Kernel,
}

impl Delivery {
    fn parse(raw: &pmu_notify_config) -> Outcome<Self> {
        let has_eventfd = raw.call.flags & abi::PMU_NOTIFY_CONFIG_EVENTFD != 0;
        let delivery = match raw.delivery {
            abi::PMU_NOTIFY_DELIVERY_WAKE if has_eventfd => Self::Wake(Some(
                EventFd::new(raw.eventfd).map_err(|_| Refusal::EVENTFD)?,
            )),
            _ if has_eventfd => return Err(Refusal::DELIVERY),
            abi::PMU_NOTIFY_DELIVERY_WAKE => Self::Wake(None),
            abi::PMU_NOTIFY_DELIVERY_SIGNAL => {
                Self::Signal(Signal::new(raw.signal, raw.signal_id).ok_or(Refusal::SIGNAL)?)
            }
            abi::PMU_NOTIFY_DELIVERY_NONE => Self::None,
            abi::PMU_NOTIFY_DELIVERY_KERNEL => Self::Kernel,
            _ => return Err(Refusal::DELIVERY),
        };
        Refusal::RESERVED.unless(has_eventfd || raw.eventfd == 0)?;
        let signals = delivery.signal().is_some();
        Refusal::RESERVED.unless(signals || (raw.signal == 0 && raw.signal_id == 0))?;
        Ok(delivery)
    }

    pub(crate) fn signal(&self) -> Option<Signal> {
        match self {
            Self::Signal(signal) => Some(*signal),
            Self::Wake(_) | Self::None | Self::Kernel => None,
        }
    }
}

/// A configuration that makes sense, and that the caller may have.
pub(crate) struct Config {
    pub(crate) specs: KVec<Spec>,
    pub(crate) target: Target,
    pub(crate) delivery: Delivery,
    /// 0 for no rings.
    pub(crate) ring_size: usize,
    pub(crate) watermark: usize,
    pub(crate) fields: u32,
    /// The counter to watch, and its threshold.
    pub(crate) alarm: Option<(usize, u64)>,
    /// Its values come with their times.
    pub(crate) value_times: bool,
    /// So do its samples.
    pub(crate) sample_times: bool,
    /// It needs `CAP_PERFMON`.
    pub(crate) privileged: bool,
}

impl Config {
    /// `perfmon` says whether both the file's opener and the caller have `CAP_PERFMON`.
    pub(crate) fn parse(raw: &pmu_notify_config, perfmon: bool) -> Outcome<Self> {
        let threshold = raw.alarm_threshold;
        Refusal::RESERVED.unless(threshold != 0 || raw.alarm_counter == 0)?;
        let mut config = Self {
            specs: parse_events(raw)?,
            target: Target::parse(raw)?,
            delivery: Delivery::parse(raw)?,
            ring_size: raw.ring_size as usize,
            watermark: raw.watermark as usize,
            fields: raw.fields,
            alarm: (threshold != 0).then_some((raw.alarm_counter as usize, threshold)),
            value_times: raw.call.flags & NO_TIMES == 0,
            sample_times: raw.call.flags & NO_STAMPS == 0,
            privileged: false,
        };
        config.check_rings()?;
        config.check_overflows()?;
        config.privileged = config.check_rights(perfmon)?;
        Ok(config)
    }

    /// How many counters have a period.
    pub(crate) fn overflowing(&self) -> usize {
        self.specs.iter().filter(|spec| spec.period() != 0).count()
    }

    fn check_rings(&self) -> Outcome {
        let size = self.ring_size;
        let fits = size.is_power_of_two() && (MIN_RING_SIZE..=MAX_RING_SIZE).contains(&size);
        Refusal::RING_SIZE.unless(size == 0 || fits)?;
        Refusal::WATERMARK.unless(self.watermark <= size / 2)?;

        let mut possible = abi::PMU_NOTIFY_FIELD_ADDR | abi::PMU_NOTIFY_FIELD_USER_STACK;
        if HAS_KERNEL_STACKS {
            possible |= abi::PMU_NOTIFY_FIELD_KERNEL_STACK;
        }
        if !self.target.is_process() {
            possible |= abi::PMU_NOTIFY_FIELD_VALUES;
        }
        Refusal::FIELDS.unless(self.fields & !possible == 0 && (size != 0 || self.fields == 0))
    }

    fn check_overflows(&self) -> Outcome {
        if let Some((watched, _)) = self.alarm {
            let only_counts = self
                .specs
                .get(watched)
                .is_some_and(|spec| spec.period() == 0);
            Refusal::ALARM.unless(only_counts && self.overflowing() == 1)?;
            Refusal::ALARM.unless(!self.target.is_process())?;
        }
        if let Delivery::Kernel = self.delivery {
            Refusal::TARGET.unless(self.target.task().is_none())?;
            Refusal::DELIVERY.unless(self.ring_size == 0)?;
            Refusal::NO_PERIOD.unless(self.overflowing() != 0)?;
        }
        Refusal::NO_PERIOD.unless(self.delivery.signal().is_none() || self.overflowing() != 0)
    }

    /// Returns whether it needs `CAP_PERFMON`.
    fn check_rights(&self, perfmon: bool) -> Outcome<bool> {
        let own = self.target.is_callers();
        Refusal::STRANGER.unless(own || self.delivery.signal().is_none())?;
        Refusal::PERFMON_TARGET.unless(own || perfmon)?;

        let for_kernel = match self.specs.iter().position(Spec::sees_kernel) {
            Some(index) => Some(Refusal::PERFMON_KERNEL.of(index)),
            None if self.fields & abi::PMU_NOTIFY_FIELD_KERNEL_STACK != 0 => {
                Some(Refusal::PERFMON_KERNEL)
            }
            None => None,
        };
        if let Some(refusal) = for_kernel {
            refusal.unless(perfmon && caller::may_see_kernel())?;
        }

        let privileged = !own || for_kernel.is_some();
        let lockdown = Refusal {
            index: for_kernel.map_or(-1, |refusal| refusal.index),
            ..Refusal::LOCKDOWN
        };
        lockdown.unless(!privileged || !caller::is_locked_down())?;
        Ok(privileged)
    }
}
