// SPDX-License-Identifier: MIT OR Apache-2.0

//! The stock `perf_event_open` call, for the two jobs that must not go through the library: to
//! follow mappings, of which the module makes no records, and to check the module's counts.

use pmu_notify_profile::perf_data::Attr;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

/// Opens an event on a task (or -1) and a CPU (or -1).
pub fn open(attr: Attr, pid: i32, cpu: i32) -> io::Result<File> {
    const FD_CLOEXEC: libc::c_ulong = 8;
    let mut bytes = attr.to_bytes();
    let attr = bytes.as_mut_ptr();
    // SAFETY: `attr` points to as many writable bytes as its size field says.
    let fd = unsafe { libc::syscall(libc::SYS_perf_event_open, attr, pid, cpu, -1, FD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has just made this descriptor, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd as i32) })
}
