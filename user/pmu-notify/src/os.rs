// SPDX-License-Identifier: MIT OR Apache-2.0

//! Memory mappings, `poll` and other calls that the standard library lacks.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem, ptr, slice};

use crate::error::{Error, Result};

/// Memory that the kernel may share.
///
/// # Invariants
///
/// `start` is a readable mapping of `size` bytes, which only this value unmaps. A forked child may
/// lack it, and so neither uses nor drops this value.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut c_void,
    size: usize,
}

// SAFETY: a mapping belongs to the process, so any thread may use or unmap it.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Shares a file from an offset, or else makes private zeroes, which cause no page faults.
    pub(crate) fn new(
        file: Option<(BorrowedFd<'_>, u32)>,
        size: usize,
        writable: bool,
    ) -> io::Result<Self> {
        let rights = libc::PROT_READ | (c_int::from(writable) * libc::PROT_WRITE);
        let (flags, fd, offset) = match file {
            Some((fd, offset)) => (libc::MAP_SHARED, fd.as_raw_fd(), offset),
            None => (
                libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_POPULATE,
                -1,
                0,
            ),
        };
        // SAFETY: without `MAP_FIXED` the kernel chooses a free address, so nothing is replaced.
        match unsafe { libc::mmap(ptr::null_mut(), size, rights, flags, fd, offset as _) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            // INVARIANT: the mapping is new and readable, and nothing else knows of it.
            start => Ok(Self { start, size }),
        }
    }

    #[inline]
    pub(crate) fn start(&self) -> *const c_void {
        self.start
    }

    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: by the invariant the bytes stay mapped while `self` is borrowed. They start on a
        // page, and atomics allow the kernel to change them.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size / size_of::<u64>()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: by the invariant the mapping is this value's alone, and no borrow of it is left.
        unsafe { libc::munmap(self.start, self.size) };
    }
}

/// Waits for input on `fds`, and returns the events of each. A signal ends the wait early.
pub(crate) fn poll<const N: usize>(
    fds: [Option<BorrowedFd<'_>>; N],
    timeout: Option<Duration>,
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
    // SAFETY: the call uses `N` entries, which is what `fds` has.
    if unsafe { libc::poll(fds.as_mut_ptr(), N as _, millis) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(Error::system("cannot wait for the monitor", &error));
        }
    }
    Ok(fds.map(|fd| fd.revents))
}

/// One descriptor that becomes readable when any of many has news.
#[derive(Debug)]
pub(crate) struct Epoll(OwnedFd);

/// Each method that fails gives an errno.
impl Epoll {
    pub(crate) fn new() -> Result<Self, c_int> {
        // SAFETY: the call takes no pointer.
        match unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) } {
            // SAFETY: the descriptor is new, and nothing else owns it.
            fd @ 0.. => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
            _ => Err(errno()),
        }
    }

    /// Only a change is news, so that one that has hung up is so only once.
    pub(crate) fn add(&self, fd: BorrowedFd<'_>) -> Result<(), c_int> {
        let mut event = libc::epoll_event {
            events: (libc::EPOLLIN | libc::EPOLLET) as u32,
            u64: 0,
        };
        // SAFETY: the call only reads `event`.
        match unsafe {
            libc::epoll_ctl(
                self.0.as_raw_fd(),
                libc::EPOLL_CTL_ADD,
                fd.as_raw_fd(),
                &mut event,
            )
        } {
            0 => Ok(()),
            _ => Err(errno()),
        }
    }

    /// Forgets the news so far.
    pub(crate) fn clear(&self) {
        const ROOM: c_int = 64;
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; ROOM as usize];
        // SAFETY: the call writes at most so many events.
        while unsafe { libc::epoll_wait(self.0.as_raw_fd(), events.as_mut_ptr(), ROOM, 0) } == ROOM
        {
        }
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// That of the call that has just failed.
pub(crate) fn errno() -> c_int {
    io::Error::last_os_error()
        .raw_os_error()
        .unwrap_or(libc::EIO)
}

pub(crate) fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The nanoseconds from one tick of the kernel's to the next.
pub(crate) fn tick() -> u64 {
    let mut step = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes only `step`.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut step) };
    step.tv_nsec as u64
}

/// Lets another thread finish, even one of a lower real-time priority. It is async-signal-safe.
pub(crate) fn pause(time: Duration) {
    let time = libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos() as _,
    };
    // Unlike the C library's wrappers, this is not a cancellation point.
    // SAFETY: the call only reads `time`, and takes null for the remainder.
    unsafe { libc::syscall(libc::SYS_nanosleep, &time, ptr::null_mut::<c_void>()) };
}

/// Keeps `dlclose` from unmapping the shared object that this copy of the library is part of.
pub(crate) fn stay_loaded() {
    static DONE: AtomicBool = AtomicBool::new(false);

    if DONE.load(Relaxed) {
        return;
    }
    // SAFETY: zeroes are a valid `Dl_info`. The name is that of a loaded object, and `RTLD_NOLOAD`
    // runs no code. It fails for a program, which nothing can unload.
    unsafe {
        let mut object: libc::Dl_info = mem::zeroed();
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        if libc::dladdr(DONE.as_ptr().cast(), &mut object) != 0
            && libc::dlopen(object.dli_fname, flags).is_null()
        {
            libc::dlerror();
        }
    }
    DONE.store(true, Relaxed);
}
