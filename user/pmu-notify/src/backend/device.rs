// SPDX-License-Identifier: MIT OR Apache-2.0

//! The operations on a monitor, as ioctls of `/dev/pmu_notify`.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::ptr;

use super::config::{Command, Mode, Options};
use super::rings::{Geometry, Mapped};
use crate::abi;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::MAX_COUNTERS;
use crate::os;
use crate::reasons::Refusal;

/// One open file of `/dev/pmu_notify`. It never blocks in `read`, and does not survive an exec.
#[derive(Debug)]
pub(crate) struct Device(File);

impl Device {
    pub(crate) fn open() -> Result<Self> {
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK);
        let file = options
            .open("/dev/pmu_notify")
            .map_err(|error| match error.raw_os_error() {
                Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Error::new(
                    ErrorKind::NoModule,
                    libc::ENODEV,
                    "the pmu_notify module is not loaded",
                    "run `sudo modprobe pmu_notify`",
                ),
                Some(errno @ (libc::EACCES | libc::EPERM)) => Error::new(
                    ErrorKind::DeviceDenied,
                    errno,
                    "this user may not open /dev/pmu_notify",
                    "join the group that owns it, or run as root",
                ),
                _ => Error::system("cannot open /dev/pmu_notify", &error),
            })?;
        Ok(Self(file))
    }

    /// Makes an ioctl, and fills in the argument's size and flags. It is async-signal-safe.
    ///
    /// # Safety
    ///
    /// `request` is one of the module's, and `A` is the struct that the ABI gives it. Each address
    /// in `argument` is valid for what the request does with it.
    #[inline]
    pub(super) unsafe fn call<A>(
        &self,
        request: u32,
        flags: u32,
        argument: &mut A,
    ) -> Result<(), Refusal> {
        let call = ptr::from_mut(argument).cast::<abi::pmu_notify_call>();
        let size = size_of::<A>() as u32;
        loop {
            // SAFETY: the ABI's arguments are integers that start with the call, and the module
            // writes at most `size` bytes of one. The caller answers for the addresses in it.
            let (status, abi::pmu_notify_call { reason, index, .. }) = unsafe {
                call.write(abi::pmu_notify_call {
                    size,
                    flags,
                    reason: 0,
                    index: -1,
                });
                let status = libc::ioctl(self.0.as_raw_fd(), request as _, call);
                (status, call.read())
            };
            if status >= 0 {
                return Ok(());
            }
            let (errno, index) = (os::errno(), index.try_into().ok());
            if errno != libc::EINTR {
                return Err(Refusal {
                    errno,
                    reason,
                    index,
                });
            }
        }
    }

    pub(super) fn info(&self) -> Result<abi::pmu_notify_info, Refusal> {
        let mut info = abi::pmu_notify_info::default();
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_INFO, 0, &mut info) }.map(|()| info)
    }

    /// Sets the monitor up, once. After a refusal it can be asked again.
    pub(crate) fn configure(
        &self,
        counters: &[abi::pmu_notify_event],
        mode: Mode,
        options: &Options,
    ) -> Result<Geometry, Refusal> {
        let (mut config, cpus) = options.config(mode)?;
        let flags = config.call.flags;
        (config.events, config.nr_events) = (counters.as_ptr() as u64, counters.len() as u32);
        (config.cpus, config.cpus_size) = (address_of(&cpus), cpus.len() as u32);
        // SAFETY: the request takes this struct, and only reads the two arrays, which outlive it.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_CONFIGURE, flags, &mut config) }?;
        Ok(Geometry(config))
    }

    /// Maps the rings, if the monitor has any.
    pub(crate) fn rings(&self, geometry: &Geometry) -> Result<Option<Mapped>> {
        Mapped::map(self.as_fd(), geometry)
            .map_err(|error| Error::system("cannot map the monitor's rings", &error))
    }

    #[inline]
    pub(crate) fn command(&self, command: Command) -> Result<(), Refusal> {
        let (request, flags) = match command {
            Command::Start => (abi::PMU_NOTIFY_IOC_START, 0),
            Command::StartFromZero => (abi::PMU_NOTIFY_IOC_START, abi::PMU_NOTIFY_START_RESET),
            Command::StartOnExec => (abi::PMU_NOTIFY_IOC_START, abi::PMU_NOTIFY_START_ON_EXEC),
            Command::Reset => (abi::PMU_NOTIFY_IOC_RESET, 0),
            Command::Leave => (abi::PMU_NOTIFY_IOC_LEAVE, 0),
            Command::TearDown => (abi::PMU_NOTIFY_IOC_TEARDOWN, 0),
        };
        // SAFETY: each of these requests takes a bare call, which holds no address.
        unsafe { self.call(request, flags, &mut abi::pmu_notify_call::default()) }
    }

    #[inline]
    pub(crate) fn stop(&self, counts: &mut abi::pmu_notify_counts) -> Result<(), Refusal> {
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_STOP, 0, counts) }
    }

    #[inline]
    pub(crate) fn read(&self, counts: &mut abi::pmu_notify_counts) -> Result<(), Refusal> {
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_READ, 0, counts) }
    }

    pub(crate) fn set_period(&self, counter: usize, period: u64) -> Result<(), Refusal> {
        let mut raw = abi::pmu_notify_period::default();
        (raw.counter, raw.period) = (counter as u32, period);
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_SET_PERIOD, 0, &mut raw) }
    }

    pub(crate) fn set_budget(&self, overflows: u64) -> Result<(), Refusal> {
        let call = Default::default();
        let mut raw = abi::pmu_notify_budget { call, overflows };
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_SET_BUDGET, 0, &mut raw) }
    }

    /// Those of one counter, or of all.
    pub(crate) fn stats(&self, counter: Option<usize>) -> Result<abi::pmu_notify_stats, Refusal> {
        let mut raw = abi::pmu_notify_stats {
            counter: counter.map_or(abi::PMU_NOTIFY_ALL_COUNTERS, |index| index as u32),
            ..Default::default()
        };
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_STATS, 0, &mut raw) }.map(|()| raw)
    }

    /// Each counter's overflows since the last call, in [`Mode::CountOnly`].
    pub(crate) fn take_overflows(&self) -> Result<[u64; MAX_COUNTERS]> {
        let mut words = [[0; 8]; MAX_COUNTERS];
        match (&self.0).read(words.as_flattened_mut()) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                Err(Error::system("cannot read the monitor", &error))
            }
            _ => Ok(words.map(u64::from_ne_bytes)),
        }
    }
}

/// The descriptor to wait on.
impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The ABI wants no address where there are no bytes.
pub(super) fn address_of(bytes: &[u8]) -> u64 {
    bytes.first().map_or(0, |_| bytes.as_ptr() as u64)
}
