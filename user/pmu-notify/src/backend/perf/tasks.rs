// SPDX-License-Identifier: MIT OR Apache-2.0

//! The target: its threads, and its end.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process;
use std::time::Duration;

use pmu_notify_common::refusal::Refusal as Reason;

use crate::backend::config::Target;
use crate::os;
use crate::reasons::{Lack, Refusal};
use crate::thread::thread_id;

pub(super) struct Tasks {
    pub(super) id: libc::pid_t,
    /// For a process, the folder of its threads.
    folder: Option<(String, File)>,
    /// Readable once it has exited. Before Linux 6.9 a thread has none.
    pidfd: Option<OwnedFd>,
    /// The threads that are left out.
    pub(super) left: Vec<libc::pid_t>,
}

fn file_error(error: std::io::Error) -> Refusal {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE) => Lack::Files.into(),
        _ if fs::metadata("/proc/self").is_err() => Lack::Procfs.into(),
        _ => Reason::PID.into(),
    }
}

impl Tasks {
    pub(super) fn find(target: &Target) -> Result<Self, Refusal> {
        let (id, is_process) = match *target {
            Target::CurrentThread => (thread_id() as u32, false),
            Target::CurrentProcess => (process::id(), true),
            Target::Thread(id) => (id, false),
            Target::Process(id) => (id, true),
            Target::Cpus(_) | Target::AllCpus => return Err(Lack::Cpus.into()),
        };
        let id = libc::pid_t::try_from(id)
            .ok()
            .filter(|&id| id != 0)
            .ok_or(Reason::PID)?;
        let flags = if is_process { 0 } else { libc::PIDFD_THREAD };
        // SAFETY: the call takes no pointer.
        let pidfd = match unsafe { libc::syscall(libc::SYS_pidfd_open, id, flags) } as c_int {
            // SAFETY: the descriptor is new, and nothing else owns it.
            fd @ 0.. => Some(unsafe { OwnedFd::from_raw_fd(fd) }),
            _ if os::errno() == libc::ESRCH => return Err(Reason::PID.into()),
            _ => None,
        };
        let open = || {
            let path = format!("/proc/{id}/task");
            File::open(&path)
                .map(|folder| (path, folder))
                .map_err(file_error)
        };
        let tasks = Self {
            id,
            folder: is_process.then(open).transpose()?,
            pidfd,
            left: Vec::new(),
        };
        // In a pid namespace that has its parent's /proc, the ids there are of other tasks.
        let seen_as = || fs::read_link("/proc/self").ok()?.to_str()?.parse().ok();
        match is_process && seen_as() != Some(process::id()) {
            true => Err(Lack::Procfs.into()),
            false => Ok(tasks),
        }
    }

    pub(super) fn is_process(&self) -> bool {
        self.folder.is_some()
    }

    /// In ascending order.
    pub(super) fn threads(&self) -> Result<Vec<libc::pid_t>, Refusal> {
        let Some((path, _)) = &self.folder else {
            return Ok(vec![self.id]);
        };
        let entries = fs::read_dir(path).map_err(file_error)?.flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut ids = Vec::from_iter(ids.filter(|id| !self.left.contains(id)));
        ids.sort_unstable();
        Ok(ids)
    }

    /// How many threads it has now. It is async-signal-safe.
    pub(super) fn count(&self) -> u64 {
        let links = |(_, folder): &(_, File)| folder.metadata().map_or(0, |it| it.nlink());
        let others = 2 + self.left.len() as u64;
        self.folder
            .as_ref()
            .map_or(1, |folder| links(folder).saturating_sub(others))
    }

    pub(super) fn has_exited(&self) -> bool {
        let events = os::poll([self.exit_fd()], Some(Duration::ZERO));
        events.is_ok_and(|[events]| events != 0)
    }

    pub(super) fn exit_fd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let folder = self.folder.iter().map(|(_, folder)| folder.as_fd());
        folder.chain(self.exit_fd())
    }
}

/// Every CPU that a thread could move to, online or not.
pub(super) fn cpus() -> Vec<c_int> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<c_int>().ok()?..=last.parse().ok()?)
    };
    let list = fs::read_to_string("/sys/devices/system/cpu/present").ok();
    let ranges = list.and_then(|list| {
        list.trim()
            .split(',')
            .map(range)
            .collect::<Option<Vec<_>>>()
    });
    // The C library's count may be of the possible CPUs, which can be many times more.
    // SAFETY: the call takes no pointer.
    let all = || vec![0..=unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as c_int - 1];
    ranges.unwrap_or_else(all).into_iter().flatten().collect()
}
