// SPDX-License-Identifier: MIT OR Apache-2.0

//! The open device, and its ioctls.

use std::fs::OpenOptions;
use std::io;
use std::mem::size_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use crate::{abi, reasons, Error, ErrorKind, Result};

/// The argument of an ioctl.
///
/// # Safety
///
/// The type is `repr(C)`, starts with a `pmu_notify_call`, and is valid for any bytes.
pub(crate) unsafe trait Argument {}

macro_rules! arguments {
    ($($name:ident),*) => {$(
        // SAFETY: the ABI's arguments start with the call and hold only integers.
        unsafe impl Argument for abi::$name {}
    )*};
}

arguments!(
    pmu_notify_call,
    pmu_notify_info,
    pmu_notify_config,
    pmu_notify_counts
);
arguments!(pmu_notify_period, pmu_notify_budget, pmu_notify_stats);
arguments!(pmu_notify_attach, pmu_notify_result);
arguments!(pmu_notify_markers, pmu_notify_name);

/// A failed ioctl.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub(crate) errno: i32,
    pub(crate) reason: abi::pmu_notify_reason,
    /// The module's counter at fault.
    pub(crate) counter: Option<usize>,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        reasons::explain(refusal.reason, refusal.errno)
    }
}

/// One open file of `/dev/pmu_notify`. It never blocks in `read`, and does not survive an exec.
#[derive(Debug)]
pub(crate) struct Device(OwnedFd);

impl Device {
    pub(crate) fn open() -> Result<Self> {
        let mut options = OpenOptions::new();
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
        Ok(Self(file.into()))
    }

    /// Makes an ioctl, and fills in the argument's size and flags. It is async-signal-safe.
    ///
    /// The module checks the addresses in an argument. Where it writes through one, the caller must
    /// own that memory.
    #[inline]
    pub(crate) fn call<A: Argument>(
        &self,
        request: u32,
        flags: u32,
        argument: &mut A,
    ) -> Result<(), Refusal> {
        let call: *mut abi::pmu_notify_call = (argument as *mut A).cast();
        let size = size_of::<A>() as u32;
        loop {
            // SAFETY: `A` starts with the call. The module writes at most `size` bytes, and any
            // bytes are a valid `A`.
            let (status, call) = unsafe {
                call.write(abi::pmu_notify_call {
                    size,
                    flags,
                    reason: 0,
                    index: -1,
                });
                (
                    libc::ioctl(self.0.as_raw_fd(), request as _, call),
                    call.read(),
                )
            };
            if status >= 0 {
                return Ok(());
            }
            let errno = io::Error::last_os_error()
                .raw_os_error()
                .unwrap_or(libc::EIO);
            if errno != libc::EINTR {
                return Err(Refusal {
                    errno,
                    reason: call.reason,
                    counter: call.index.try_into().ok(),
                });
            }
        }
    }

    /// Makes an ioctl that takes only flags.
    #[inline]
    pub(crate) fn command(&self, request: u32, flags: u32) -> Result<(), Refusal> {
        self.call(request, flags, &mut abi::pmu_notify_call::default())
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits for input on `fds`, and returns the events of each. A signal ends the wait early.
pub(crate) fn poll<const N: usize>(
    fds: [Option<BorrowedFd<'_>>; N],
    timeout: Option<std::time::Duration>,
) -> Result<[libc::c_short; N]> {
    let mut fds = fds.map(|fd| libc::pollfd {
        fd: fd.map_or(-1, |fd| fd.as_raw_fd()),
        events: libc::POLLIN,
        revents: 0,
    });
    let millis = timeout.map_or(-1, |time| {
        time.as_nanos()
            .div_ceil(1_000_000)
            .try_into()
            .unwrap_or(i32::MAX)
    });
    // SAFETY: `fds` has `N` entries.
    if unsafe { libc::poll(fds.as_mut_ptr(), N as _, millis) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(Error::system("cannot wait for the monitor", &error));
        }
    }
    Ok(fds.map(|fd| fd.revents))
}
