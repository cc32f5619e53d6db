// SPDX-License-Identifier: MIT OR Apache-2.0

//! Events that have been validated. The in-kernel perf API checks next to nothing itself.

use super::{
    abi::{self, pmu_notify_event},
    refusal::{Outcome, Refusal},
};

// From `include/uapi/linux/perf_event.h`.
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
const TYPE_BREAKPOINT: u32 = 5;
const SW_CPU_CLOCK: u64 = 0;
const SW_TASK_CLOCK: u64 = 1;
const SW_CONTEXT_SWITCHES: u64 = 3;
const SW_CPU_MIGRATIONS: u64 = 4;
const SW_DUMMY: u64 = 9;
const SW_BPF_OUTPUT: u64 = 10;
const SW_CGROUP_SWITCHES: u64 = 11;

/// An event cannot exclude both.
pub const MODES: u32 = abi::PMU_NOTIFY_EXCLUDE_USER | abi::PMU_NOTIFY_EXCLUDE_KERNEL;
const OTHER_FILTERS: u32 = abi::PMU_NOTIFY_EXCLUDE_HV
    | abi::PMU_NOTIFY_EXCLUDE_IDLE
    | abi::PMU_NOTIFY_EXCLUDE_HOST
    | abi::PMU_NOTIFY_EXCLUDE_GUEST;

/// Perf silently raises a clock's period to this many nanoseconds.
const MIN_CLOCK_PERIOD: u64 = 10_000;

/// What differs between kernels.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub x86: bool,
    pub breakpoints: bool,
    pub kernel_stacks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Hardware,
    Clock,
    Software,
    Tracepoint,
    Breakpoint,
}

/// An event whose fields make sense. Whether this machine has it, only a trial can tell.
#[derive(Clone, Copy)]
pub struct Spec {
    raw: pmu_notify_event,
    kind: Kind,
    is_time: bool,
}

impl Spec {
    /// One of a pass's times. Perf counts what it has of the time on a CPU: all or nothing.
    fn time(raw: pmu_notify_event) -> Outcome<Self> {
        let (kind, config) = match u32::try_from(raw.config) {
            Ok(abi::PMU_NOTIFY_TIME_DURATION) => (Kind::Clock, SW_CPU_CLOCK),
            Ok(abi::PMU_NOTIFY_TIME_OFF_CPU) => (Kind::Software, SW_DUMMY),
            _ => return Err(Refusal::EVENT),
        };
        Refusal::TIME.unless(raw.period == 0)?;
        Refusal::MODES.unless(raw.exclude == 0)?;
        Refusal::PRECISE.unless(raw.precise_ip == 0)?;
        Refusal::RESERVED
            .unless(raw.config1 | raw.config2 | raw.config3 == 0 && raw.bp_type == 0)?;
        let (type_, is_time) = (TYPE_SOFTWARE, true);
        let raw = pmu_notify_event {
            type_,
            config,
            ..raw
        };
        Ok(Self { raw, kind, is_time })
    }

    pub fn new(mut raw: pmu_notify_event, platform: Platform) -> Outcome<Self> {
        let kind = match (raw.type_, raw.config) {
            (abi::PMU_NOTIFY_TYPE_TIME, _) => return Self::time(raw),
            (TYPE_SOFTWARE, SW_CPU_CLOCK | SW_TASK_CLOCK) => Kind::Clock,
            (TYPE_SOFTWARE, SW_DUMMY | SW_BPF_OUTPUT) => return Err(Refusal::EVENT),
            (TYPE_SOFTWARE, _) => Kind::Software,
            (TYPE_TRACEPOINT, _) => Kind::Tracepoint,
            (TYPE_BREAKPOINT, _) => Kind::Breakpoint,
            _ => Kind::Hardware,
        };
        Refusal::FLAGS.unless(raw.exclude & !(MODES | OTHER_FILTERS) == 0)?;
        Refusal::MODES.unless(raw.exclude & MODES != MODES)?;
        Refusal::RESERVED.unless(kind == Kind::Breakpoint || raw.bp_type == 0)?;
        Refusal::BREAKPOINT.unless(kind != Kind::Breakpoint || platform.breakpoints)?;

        // Other drivers take `precise_ip` and ignore it.
        let can_be_precise = kind != Kind::Hardware || platform.x86;
        Refusal::PRECISE.unless(raw.precise_ip == 0 || (raw.precise_ip <= 3 && can_be_precise))?;

        if raw.exclude & abi::PMU_NOTIFY_EXCLUDE_KERNEL != 0 {
            // These happen in the kernel, and would read as a plain zero.
            let kernel_only = [SW_CONTEXT_SWITCHES, SW_CPU_MIGRATIONS, SW_CGROUP_SWITCHES];
            Refusal::MODES.unless(kind != Kind::Software || !kernel_only.contains(&raw.config))?;
            // The hypervisor is no less private than the kernel.
            raw.exclude |= abi::PMU_NOTIFY_EXCLUDE_HV;
        }

        let is_time = false;
        let spec = Self { raw, kind, is_time };
        match raw.period {
            0 => Ok(spec),
            period => spec.with_period(period, platform),
        }
    }

    pub fn with_period(mut self, period: u64, platform: Platform) -> Outcome<Self> {
        Refusal::PERIOD.unless((1..1 << 63).contains(&period))?;
        let minimum = match self.kind {
            Kind::Clock => MIN_CLOCK_PERIOD,
            // At 1, Intel turns branches into a trace, which bypasses the callback.
            Kind::Hardware if platform.x86 => 2,
            _ => 1,
        };
        Refusal::PERIOD_SHORT.unless(period >= minimum)?;
        self.raw.period = period;
        Ok(self)
    }

    pub fn raw(&self) -> &pmu_notify_event {
        &self.raw
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether a pass is also to be charged the nanoseconds that it spends off its CPU.
    pub fn is_time(&self) -> bool {
        self.is_time
    }

    /// 0 if it only counts.
    pub fn period(&self) -> u64 {
        self.raw.period
    }

    /// Whether the callback runs at the very instruction that caused the event.
    pub fn is_exact(&self) -> bool {
        matches!(self.kind, Kind::Software | Kind::Tracepoint)
    }

    pub fn excludes_kernel(&self) -> bool {
        self.raw.exclude & abi::PMU_NOTIFY_EXCLUDE_KERNEL != 0
    }

    /// Whether an overflow that interrupts a virtual machine is for that machine's doings. The
    /// clocks cannot leave guests out, and the other software events are all the host's.
    pub fn sees_guests(&self) -> bool {
        let excluded = self.raw.exclude & abi::PMU_NOTIFY_EXCLUDE_GUEST != 0;
        self.kind == Kind::Clock || (self.kind == Kind::Hardware && !excluded)
    }

    /// Whether it tells of the kernel's doings.
    pub fn sees_kernel(&self) -> bool {
        !self.excludes_kernel() || self.kind == Kind::Tracepoint
    }
}
