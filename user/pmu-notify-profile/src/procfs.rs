// SPDX-License-Identifier: MIT OR Apache-2.0

//! Processes, as `/proc` shows them. Ids are those of our own pid namespace, which need not be the
//! one that mounted it.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The numbers on a line of a file such as `status`.
fn numbers(file: &Path, key: &str) -> Option<Vec<u32>> {
    let text = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&text);
    let line = text.lines().find_map(|line| line.strip_prefix(key))?;
    line.split_whitespace().map(|it| it.parse().ok()).collect()
}

/// How far our namespace lies below that of `/proc`.
fn depth() -> usize {
    static DEPTH: OnceLock<usize> = OnceLock::new();
    let ids = || numbers("/proc/self/status".as_ref(), "NSpid:");
    *DEPTH.get_or_init(|| ids().map_or(0, |ids| ids.len().saturating_sub(1)))
}

/// Whether some tasks may be hidden from us.
pub fn in_pid_namespace() -> bool {
    const FIRST: u64 = 0xefff_fffc;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|it| it.ino() != FIRST)
}

/// The folder of a process or a thread, which need not exist.
pub fn folder(mut id: u32) -> Option<PathBuf> {
    if depth() > 0 {
        // SAFETY: the call takes no pointer.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, id, libc::PIDFD_THREAD) } as i32;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let _open = (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })?;
        id = *numbers(format!("/proc/self/fdinfo/{fd}").as_ref(), "Pid:")?.first()?;
    }
    Some(format!("/proc/{id}").into())
}

/// The tasks that a folder lists: processes in `/proc`, threads in `task`.
fn tasks_in(parent: &Path) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let shown = entry.file_name().to_str()?.parse().ok()?;
        if depth() == 0 {
            return Some(shown);
        }
        let id = *numbers(&entry.path().join("status"), "NSpid:")?.get(depth())?;
        // It may be that of a namespace beside ours.
        (folder(id)?.file_name()? == entry.file_name()).then_some(id)
    })
}

pub(crate) fn processes() -> Vec<u32> {
    tasks_in("/proc".as_ref()).collect()
}

/// The threads of the process that a thread is in; none if it has gone.
pub fn threads(tid: u32) -> Vec<u32> {
    let tasks = folder(tid).map(|it| tasks_in(&it.join("task")).collect());
    tasks.unwrap_or_default()
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    let status = folder(tid)?.join("status");
    let ids = numbers(&status, if depth() == 0 { "Tgid:" } else { "NStgid:" })?;
    ids.get(depth()).copied()
}

/// The id by which a process knows itself.
pub(crate) fn own_id(pid: u32) -> Option<u32> {
    numbers(&folder(pid)?.join("status"), "NStgid:")?.pop()
}

/// A folder that shows a process's memory and root. Its own does not once its first thread has left.
pub(crate) fn home(pid: u32) -> Option<PathBuf> {
    let live = |tid| folder(tid).filter(|it| it.join("exe").read_link().is_ok());
    live(pid).or_else(|| threads(pid).into_iter().find_map(live))
}

/// A line of `/proc/PID/maps`.
pub(crate) struct Map {
    pub range: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    pub is_data: bool,
    pub is_shared: bool,
    pub path: Vec<u8>,
}

/// A link to the very file that is mapped, even if it has been replaced. It takes privileges.
pub(crate) fn map_file(home: &Path, range: &Range<u64>) -> PathBuf {
    home.join(format!("map_files/{:x}-{:x}", range.start, range.end))
}

/// The mappings of a process; none if it has gone or is closed to us.
pub(crate) fn maps(home: &Path) -> Vec<Map> {
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |&byte| byte == b' ').collect();
        let text = |index: usize| std::str::from_utf8(fields.get(index)?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text(0)?.split_once('-')?;
        Some(Map {
            range: hex(start)?..hex(end)?,
            offset: hex(text(2)?)?,
            inode: text(4)?.parse().ok()?,
            is_data: !text(1)?.contains('x'),
            is_shared: text(1)?.contains('s'),
            path: match fields.get(5).map(|it| it.trim_ascii_start()) {
                None | Some([]) => b"//anon".into(),
                Some(path) => path.into(),
            },
        })
    };
    let maps = fs::read(home.join("maps")).unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n');
    lines.filter_map(parse).collect()
}
