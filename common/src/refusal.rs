// SPDX-License-Identifier: MIT OR Apache-2.0

//! Why a call failed: an errno, a reason and the counter at fault.

use super::{abi, errno};

/// The result of a call, or of a part of one.
pub type Outcome<T = ()> = core::result::Result<T, Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub errno: u16,
    pub reason: u16,
    pub index: i32,
}

/// Defines a refusal for each reason, with the errno that the UAPI header gives it.
macro_rules! refusals {
    ($($name:ident = $reason:ident, $errno:ident;)*) => {
        impl Refusal {
            $(pub const $name: Self = Self::new(abi::$reason, errno::$errno as u16);)*
        }
    };
}

refusals! {
    SIZE = PMU_NOTIFY_REASON_SIZE, EINVAL;
    TOO_NEW = PMU_NOTIFY_REASON_TOO_NEW, E2BIG;
    FLAGS = PMU_NOTIFY_REASON_FLAGS, EINVAL;
    RESERVED = PMU_NOTIFY_REASON_RESERVED, EINVAL;
    POINTER = PMU_NOTIFY_REASON_POINTER, EFAULT;
    MEMORY = PMU_NOTIFY_REASON_MEMORY, ENOMEM;

    UNCONFIGURED = PMU_NOTIFY_REASON_UNCONFIGURED, EBADFD;
    CONFIGURED = PMU_NOTIFY_REASON_CONFIGURED, EBADFD;
    RUNNING = PMU_NOTIFY_REASON_RUNNING, EBADFD;
    STOPPED = PMU_NOTIFY_REASON_STOPPED, EBADFD;
    TORN_DOWN = PMU_NOTIFY_REASON_TORN_DOWN, EBADFD;

    COUNTERS = PMU_NOTIFY_REASON_COUNTERS, EINVAL;
    INDEX = PMU_NOTIFY_REASON_INDEX, EINVAL;
    EVENT = PMU_NOTIFY_REASON_EVENT, ENOENT;
    PMU = PMU_NOTIFY_REASON_PMU, EOPNOTSUPP;
    MODES = PMU_NOTIFY_REASON_MODES, EINVAL;
    PRECISE = PMU_NOTIFY_REASON_PRECISE, EOPNOTSUPP;
    BREAKPOINT = PMU_NOTIFY_REASON_BREAKPOINT, EOPNOTSUPP;
    PERIOD = PMU_NOTIFY_REASON_PERIOD, EINVAL;
    PERIOD_SHORT = PMU_NOTIFY_REASON_PERIOD_SHORT, ERANGE;
    PERIOD_STEP = PMU_NOTIFY_REASON_PERIOD_STEP, EINVAL;
    NO_PERIOD = PMU_NOTIFY_REASON_NO_PERIOD, EINVAL;
    NO_INTERRUPT = PMU_NOTIFY_REASON_NO_INTERRUPT, EOPNOTSUPP;
    NO_FREE_COUNTER = PMU_NOTIFY_REASON_NO_FREE_COUNTER, EBUSY;
    TIME = PMU_NOTIFY_REASON_TIME, EINVAL;

    TARGET = PMU_NOTIFY_REASON_TARGET, EINVAL;
    PID = PMU_NOTIFY_REASON_PID, ESRCH;
    CPUS = PMU_NOTIFY_REASON_CPUS, EINVAL;
    THREADS = PMU_NOTIFY_REASON_THREADS, ENOSPC;

    RING_SIZE = PMU_NOTIFY_REASON_RING_SIZE, EINVAL;
    WATERMARK = PMU_NOTIFY_REASON_WATERMARK, EINVAL;
    FIELDS = PMU_NOTIFY_REASON_FIELDS, EINVAL;
    DELIVERY = PMU_NOTIFY_REASON_DELIVERY, EINVAL;
    SIGNAL = PMU_NOTIFY_REASON_SIGNAL, EINVAL;
    EVENTFD = PMU_NOTIFY_REASON_EVENTFD, EBADF;
    ALARM = PMU_NOTIFY_REASON_ALARM, EINVAL;

    PERFMON_KERNEL = PMU_NOTIFY_REASON_PERFMON_KERNEL, EACCES;
    PERFMON_TARGET = PMU_NOTIFY_REASON_PERFMON_TARGET, EACCES;
    LOCKDOWN = PMU_NOTIFY_REASON_LOCKDOWN, EPERM;
    STRANGER = PMU_NOTIFY_REASON_STRANGER, EPERM;
    MEMLOCK = PMU_NOTIFY_REASON_MEMLOCK, ENOMEM;
    MONITORS = PMU_NOTIFY_REASON_MONITORS, EMFILE;

    POINT = PMU_NOTIFY_REASON_POINT, EINVAL;
    MARKER = PMU_NOTIFY_REASON_MARKER, ENOENT;
    SYMBOL = PMU_NOTIFY_REASON_SYMBOL, ENOENT;
    TRACEPOINT = PMU_NOTIFY_REASON_TRACEPOINT, ENOENT;
    AMBIGUOUS = PMU_NOTIFY_REASON_AMBIGUOUS, ENOTUNIQ;
    OFFSET = PMU_NOTIFY_REASON_OFFSET, ERANGE;
    UNPROBEABLE = PMU_NOTIFY_REASON_UNPROBEABLE, EINVAL;
    NO_PROBES = PMU_NOTIFY_REASON_NO_PROBES, EOPNOTSUPP;
    NO_RING = PMU_NOTIFY_REASON_NO_RING, EINVAL;
    UNTRACED = PMU_NOTIFY_REASON_UNTRACED, EINVAL;
    PROBE_EVENT = PMU_NOTIFY_REASON_PROBE_EVENT, EINVAL;
    NO_UPROBES = PMU_NOTIFY_REASON_NO_UPROBES, EOPNOTSUPP;
    ADMIN = PMU_NOTIFY_REASON_ADMIN, EACCES;
    FILE = PMU_NOTIFY_REASON_FILE, ENOENT;
    NO_CALL = PMU_NOTIFY_REASON_NO_CALL, EINVAL;

    REGIONS = PMU_NOTIFY_REASON_REGIONS, EINVAL;
    NO_REGION = PMU_NOTIFY_REASON_NO_REGION, EINVAL;
    ATTACHED = PMU_NOTIFY_REASON_ATTACHED, EBADFD;
    SAMPLING = PMU_NOTIFY_REASON_SAMPLING, EINVAL;
    NAME = PMU_NOTIFY_REASON_NAME, EINVAL;
    NAME_TAKEN = PMU_NOTIFY_REASON_NAME_TAKEN, EEXIST;
    DETAILS = PMU_NOTIFY_REASON_DETAILS, EINVAL;
    NO_FPROBES = PMU_NOTIFY_REASON_NO_FPROBES, EOPNOTSUPP;
    NO_CGROUPS = PMU_NOTIFY_REASON_NO_CGROUPS, EOPNOTSUPP;
}

impl Refusal {
    pub const fn new(reason: u32, errno: u16) -> Self {
        Self {
            errno,
            reason: reason as u16,
            index: -1,
        }
    }

    /// Blames a counter.
    pub fn of(self, counter: usize) -> Self {
        let index = counter as i32;
        Self { index, ..self }
    }

    /// Whether the reason is one of those about a region's point.
    pub fn is_about_a_point(self) -> bool {
        (Self::POINT.reason..Self::REGIONS.reason).contains(&self.reason)
    }

    /// Blames a region's first or second point, if it is about one.
    pub fn of_point(self, region: usize, end: bool) -> Self {
        if self.is_about_a_point() {
            self.of(region.wrapping_mul(2) | usize::from(end))
        } else {
            self
        }
    }

    /// Refuses unless `condition` holds.
    #[inline]
    pub fn unless(self, condition: bool) -> Outcome {
        if condition {
            Ok(())
        } else {
            Err(self)
        }
    }
}
