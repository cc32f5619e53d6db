// SPDX-License-Identifier: MIT OR Apache-2.0

//! One descriptor of `perf_event_open`, and what it means when there can be none.

use std::ffi::{c_int, c_ulong};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::spec::{Platform, Spec};

use crate::abi;
use crate::os::errno;
use crate::reasons::{Lack, Refusal};

pub(super) const PLATFORM: Platform = Platform {
    x86: cfg!(any(target_arch = "x86_64", target_arch = "x86")),
    breakpoints: cfg!(target_arch = "x86_64"),
    kernel_stacks: true,
};

/// As a thread, the caller; as a CPU, any.
pub(super) const CALLER: libc::pid_t = 0;
pub(super) const ANY_CPU: c_int = -1;

/// An event that counts nothing, and that anybody may open who may open any.
pub(super) fn dummy() -> perf_event_attr {
    attr(&abi::pmu_notify_event {
        type_: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_DUMMY.into(),
        exclude: abi::PMU_NOTIFY_EXCLUDE_KERNEL | abi::PMU_NOTIFY_EXCLUDE_HV,
        ..Default::default()
    })
}

/// It is pinned, disabled and only counts.
pub(super) fn attr(event: &abi::pmu_notify_event) -> perf_event_attr {
    let excludes = |bit: u32| u64::from(event.exclude & bit != 0);
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        ..Default::default()
    };
    (attr.type_, attr.config, attr.bp_type) = (event.type_, event.config, event.bp_type);
    (attr.config1, attr.config2, attr.config3) = (event.config1, event.config2, event.config3);
    attr.read_format =
        (perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    attr.set_disabled(1);
    attr.set_pinned(1);
    attr.set_exclude_user(excludes(abi::PMU_NOTIFY_EXCLUDE_USER));
    attr.set_exclude_kernel(excludes(abi::PMU_NOTIFY_EXCLUDE_KERNEL));
    attr.set_exclude_hv(excludes(abi::PMU_NOTIFY_EXCLUDE_HV));
    attr.set_exclude_idle(excludes(abi::PMU_NOTIFY_EXCLUDE_IDLE));
    attr.set_exclude_host(excludes(abi::PMU_NOTIFY_EXCLUDE_HOST));
    attr.set_exclude_guest(excludes(abi::PMU_NOTIFY_EXCLUDE_GUEST));
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr
}

/// Makes the module's own checks of the counters.
pub(super) fn validate(counters: &[abi::pmu_notify_event]) -> Result<Vec<Spec>, Refusal> {
    Reason::COUNTERS.unless(!counters.is_empty())?;
    let check = |(index, raw): (usize, &abi::pmu_notify_event)| {
        Spec::new(*raw, PLATFORM).map_err(|reason| reason.of(index).into())
    };
    counters.iter().enumerate().map(check).collect()
}

/// What an event has counted, with its inherited copies.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Reading {
    pub(super) count: u64,
    pub(super) enabled: u64,
    pub(super) running: u64,
    /// Records that found their ring full.
    pub(super) lost: u64,
}

#[derive(Debug)]
pub(super) struct Event(OwnedFd);

impl Event {
    /// Fails with an errno.
    pub(super) fn open(
        mut attr: perf_event_attr,
        thread: libc::pid_t,
        cpu: c_int,
    ) -> Result<Self, c_int> {
        let flags = c_ulong::from(perf::PERF_FLAG_FD_CLOEXEC);
        // SAFETY: `attr` has the size that it gives, and holds no address that the kernel follows.
        match unsafe { perf_event_open_sys::perf_event_open(&mut attr, thread, cpu, -1, flags) } {
            // SAFETY: the descriptor is new, and nothing else owns it.
            fd @ 0.. => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
            _ => Err(errno()),
        }
    }

    fn check(status: c_int) -> Result<(), Refusal> {
        match status {
            0.. => Ok(()),
            _ => Err(Refusal::system(errno())),
        }
    }

    /// This reaches its inherited copies too.
    pub(super) fn turn(&self, on: bool) -> Result<(), Refusal> {
        use perf_event_open_sys::ioctls::{DISABLE, ENABLE};
        // SAFETY: neither request takes an address.
        Self::check(unsafe { (if on { ENABLE } else { DISABLE })(self.0.as_raw_fd(), 0) })
    }

    /// Starts a whole period. It must be off, or a software event would overflow at once.
    pub(super) fn set_period(&self, period: u64) -> Result<(), Refusal> {
        // SAFETY: the request only reads a `u64` at the address.
        Self::check(unsafe { libc::ioctl(self.0.as_raw_fd(), perf::PERIOD as _, &period) })
    }

    /// Sends its records to the ring of another.
    pub(super) fn set_output(&self, other: &Self) -> Result<(), Refusal> {
        let (ours, theirs) = (self.0.as_raw_fd(), other.0.as_raw_fd());
        // SAFETY: the request takes a descriptor, and no address.
        Self::check(unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(ours, theirs) })
    }

    /// Gives `None` if it has lost its hardware counter.
    pub(super) fn read(&self) -> Result<Option<Reading>, Refusal> {
        let mut reading = Reading::default();
        let (fd, size) = (self.0.as_raw_fd(), size_of::<Reading>());
        // Unlike the C library's wrapper, this is not a cancellation point.
        // SAFETY: the call writes at most `size` bytes, and any bytes are a `Reading`.
        match unsafe { libc::syscall(libc::SYS_read, fd, &raw mut reading, size) } {
            0 => Ok(None),
            1.. => Ok(Some(reading)),
            _ => Err(Refusal::system(errno())),
        }
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Finds out why `attr` was refused on a thread, by trying what is simpler.
pub(super) fn diagnose(errno: c_int, attr: perf_event_attr, thread: libc::pid_t) -> Refusal {
    let opens = |attr: perf_event_attr, thread| Event::open(attr, thread, ANY_CPU).is_ok();
    let opens_with = |change: &dyn Fn(&mut perf_event_attr)| {
        let mut simpler = attr;
        change(&mut simpler);
        opens(simpler, thread)
    };
    let as_dummy = |attr: &mut perf_event_attr| {
        (attr.type_, attr.config) = (dummy().type_, dummy().config);
        attr.set_precise_ip(0);
    };
    let only_counting = |attr: &mut perf_event_attr| {
        attr.sample_period = 0;
        attr.set_precise_ip(0);
    };
    let reason = match errno {
        libc::EMFILE | libc::ENFILE => return Lack::Files.into(),
        libc::ESRCH => Reason::PID,
        libc::ENOMEM => Reason::MEMORY,
        libc::ENOSPC | libc::EBUSY => Reason::NO_FREE_COUNTER,
        _ if !opens(dummy(), CALLER) => return Lack::Permission.into(),
        libc::EACCES | libc::EPERM if !opens(dummy(), thread) => Reason::PERFMON_TARGET,
        libc::EACCES => Reason::PERFMON_KERNEL,
        libc::EPERM if attr.exclude_kernel() == 0 => Reason::LOCKDOWN,
        libc::EINVAL | libc::E2BIG if !opens_with(&as_dummy) => return Lack::NewKernel.into(),
        _ if attr.precise_ip() != 0 && opens_with(&|attr| attr.set_precise_ip(0)) => {
            Reason::PRECISE
        }
        libc::EOPNOTSUPP if opens_with(&only_counting) => Reason::NO_INTERRUPT,
        libc::EINVAL if opens_with(&only_counting) => Reason::PERIOD_SHORT,
        _ => Reason::EVENT,
    };
    reason.into()
}

/// Opens one of a monitor's counters on the calling thread, running. It fails if no counter is free.
pub(super) fn try_out(mut attr: perf_event_attr, counter: usize) -> Result<Event, Refusal> {
    attr.set_disabled(0);
    let event = Event::open(attr, CALLER, ANY_CPU)
        .map_err(|errno| diagnose(errno, attr, CALLER).of(counter))?;
    Reason::NO_FREE_COUNTER
        .of(counter)
        .unless(event.read()?.is_some())?;
    Ok(event)
}
