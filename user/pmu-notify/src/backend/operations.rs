// SPDX-License-Identifier: MIT OR Apache-2.0

//! The operations on an open monitor, whatever it runs on.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::ring::{parse_header, WORD};

use super::choice::BackendKind;
use super::config::Command;
use super::device::Device;
use super::perf::{Own, Perf};
use super::rings::{lend, Mapped, MAX_WORDS};
use crate::abi;
use crate::error::Result;
use crate::layout::{Layout, MAX_COUNTERS};
use crate::os::poll;
use crate::reasons::{Lack, Refusal};
use crate::record::Record;

pub(crate) enum Backend {
    Device(Device),
    Perf(Arc<Perf>),
    /// Also on perf, for a thread that reads its counters itself.
    Own(Own),
}

impl Backend {
    pub(crate) fn kind(&self) -> BackendKind {
        match self {
            Self::Device(_) => BackendKind::Module,
            Self::Perf(_) | Self::Own(_) => BackendKind::Perf,
        }
    }

    /// For what only the module does.
    pub(crate) fn device(&self) -> Result<&Device, Refusal> {
        match self {
            Self::Device(device) => Ok(device),
            Self::Perf(_) | Self::Own(_) => Err(Lack::Kernel.into()),
        }
    }

    #[inline]
    pub(crate) fn command(&self, command: Command) -> Result<(), Refusal> {
        match self {
            Self::Device(device) => device.command(command),
            Self::Perf(perf) => perf.command(command),
            Self::Own(own) => own.command(command),
        }
    }

    /// Gives the counts, after stopping if `stop`.
    #[inline]
    pub(crate) fn read(
        &self,
        stop: bool,
        counts: &mut abi::pmu_notify_counts,
    ) -> Result<(), Refusal> {
        let give = |counter: usize, value| counts.values[counter % MAX_COUNTERS] = value;
        match (self, stop) {
            (Self::Own(own), true) => own.stop::<false>(give),
            (Self::Own(own), false) => own.read::<false>(give),
            (Self::Device(device), true) => device.stop(counts),
            (Self::Device(device), false) => device.read(counts),
            (Self::Perf(perf), _) => perf.read(stop, counts),
        }
    }

    pub(crate) fn set_period(&self, counter: usize, period: u64) -> Result<(), Refusal> {
        match self {
            Self::Device(device) => device.set_period(counter, period),
            Self::Perf(perf) => perf.set_period(counter, period),
            Self::Own(_) => Err(Reason::NO_PERIOD.of(counter).into()),
        }
    }

    pub(crate) fn set_budget(&self, overflows: u64) -> Result<(), Refusal> {
        match self {
            Self::Device(device) => device.set_budget(overflows),
            Self::Perf(perf) => perf.set_budget(overflows),
            Self::Own(_) => Ok(()),
        }
    }

    /// Those of one counter, or of all.
    pub(crate) fn stats(&self, counter: Option<usize>) -> Result<abi::pmu_notify_stats, Refusal> {
        match self {
            Self::Device(device) => device.stats(counter),
            Self::Perf(perf) => perf.stats(counter),
            Self::Own(own) => Ok(own.stats()),
        }
    }

    /// Each counter's overflows since the last call, if it is count-only.
    pub(crate) fn take_overflows(&self) -> Result<[u64; MAX_COUNTERS]> {
        match self {
            Self::Device(device) => device.take_overflows(),
            Self::Perf(perf) => Ok(perf.take_overflows()?),
            Self::Own(_) => Ok([0; MAX_COUNTERS]),
        }
    }

    /// Waits, and tells whether there is something to read and whether the target is gone.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> Result<[bool; 2]> {
        if let Self::Perf(perf) = self {
            return perf.wait(timeout);
        }
        let [events] = poll([Some(self.as_fd())], timeout)?;
        Ok([libc::POLLIN, libc::POLLHUP].map(|event| events & event != 0))
    }

    /// Visits every descriptor that it has.
    pub(crate) fn for_each_fd(&self, mut visit: impl FnMut(BorrowedFd<'_>)) {
        match self {
            Self::Device(device) => visit(device.as_fd()),
            Self::Perf(perf) => perf.for_each_fd(visit),
            Self::Own(own) => own.fds().for_each(visit),
        }
    }
}

/// The descriptor to wait on.
impl AsFd for Backend {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Device(device) => device.as_fd(),
            Self::Perf(perf) => perf.as_fd(),
            Self::Own(own) => own.as_fd(),
        }
    }
}

/// The reader's end of a monitor's rings.
pub(crate) enum Rings {
    Device(Mapped),
    /// With room for the records on their way.
    Perf(Arc<Perf>, Vec<u64>),
}

impl Rings {
    pub(crate) fn of_perf(perf: Arc<Perf>) -> Self {
        // Not zeroes, which would leave its page faults to be counted in a drain.
        Self::Perf(perf, vec![u64::MAX; MAX_WORDS])
    }

    pub(crate) fn clock(&self) -> i32 {
        match self {
            Self::Device(rings) => rings.clock(),
            Self::Perf(..) => libc::CLOCK_MONOTONIC,
        }
    }

    /// Passes what each ring holds now to `handle`. Returns whether more has come meanwhile.
    #[inline]
    pub(crate) fn drain(
        &mut self,
        layout: &Layout,
        mut handle: impl FnMut(Record<'_>),
    ) -> Result<bool> {
        let (perf, room) = match self {
            Self::Device(rings) => return rings.drain(layout, handle),
            Self::Perf(perf, room) => (perf, room),
        };
        let mut lend_all = |mut words: &[u64]| {
            while let Some(&first) = words.first() {
                let record;
                (record, words) = words.split_at(usize::from(parse_header(first).size) / WORD);
                lend(record, layout, &mut handle);
            }
        };
        Ok(perf.drain(room, &mut lend_all)?)
    }
}
