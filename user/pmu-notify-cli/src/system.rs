// SPDX-License-Identifier: MIT OR Apache-2.0

//! Facts about this machine and its processes, from `/proc` and `/sys`.

use anyhow::{anyhow, Context, Result};
use pmu_notify_profile::perf_data::Machine;
use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

/// A small file's text, without the space around it.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(
        String::from_utf8_lossy(&fs::read(path).ok()?)
            .trim()
            .to_owned(),
    )
}

/// Every CPU that this machine has or could be given, in order.
pub fn possible_cpus() -> Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/possible";
    let list = fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    let cpus = crate::number::cpus(&list).map_err(|_| anyhow!("{PATH} is not a list of CPUs"))?;
    Ok(cpus.0)
}

/// This machine, as a recording describes it.
pub fn machine() -> Machine {
    // SAFETY: the call takes no pointer.
    let cpus_online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as u32;
    let last = possible_cpus().ok().and_then(|cpus| cpus.last().copied());
    Machine {
        release: read("/proc/sys/kernel/osrelease").unwrap_or_default(),
        arch: std::env::consts::ARCH,
        cpu_limit: last.map_or(cpus_online, |last| last + 1),
        cpus_online,
    }
}

/// Nanoseconds on a clock.
pub fn now(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The size of a page, in bytes.
pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Raises this process's limit on open files as far as it may go.
pub fn allow_many_files() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Fails unless so many more files can be open at once.
///
/// Much of `/proc` and `/sys` may be missing or closed, so their readers take a failure for an
/// answer. Call this before them, lest a lack of descriptors pass for one.
pub fn need_spare_files(count: usize) -> Result<()> {
    let spares = (0..count).map(|_| io::stderr().as_fd().try_clone_to_owned());
    let spares: io::Result<Vec<_>> = spares.collect();
    spares.map(drop).context("cannot open enough files")
}

/// Asks for the CPU ahead of other tasks, if this process may. Children inherit that.
pub fn raise_priority() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
}
