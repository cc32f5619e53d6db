// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describes what the kernel makes no records of: the kernel, its modules, and earlier processes.

use crate::perf_data::{format::KERNEL_MAP, Mapping, Writer};
use crate::procfs;
use crate::symbols::{elf, kernel};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// perf's pid for the host's kernel.
const KERNEL_PID: u32 = u32::MAX;

/// The text of the kernel and its modules.
pub struct Kernel {
    /// The symbol that starts the kernel's own, and its address, unless that is hidden.
    start: Option<(String, u64)>,
    /// By owner and address, what has been described: where its record is, and its length.
    described: FxHashMap<(String, u64), (u64, u64)>,
}

impl Kernel {
    pub fn running() -> Self {
        Kernel {
            start: kernel::text_start(),
            described: FxHashMap::default(),
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.start.is_none()
    }

    /// Describes what is new.
    ///
    /// Where text ends is not known. A module's size takes in its data, which lies elsewhere, and
    /// the kernel's end would mean reading all of kallsyms. perf cannot search ranges that overlap,
    /// so each is cut where the next starts, even if that one comes later.
    pub fn update(&mut self, writer: &mut Writer) {
        let own = self
            .start
            .iter()
            .map(|&(_, start)| (KERNEL_MAP.into(), start..u64::MAX));
        let all: Vec<_> = own.chain(kernel::modules()).collect();
        for (owner, range) in &all {
            let starts = all.iter().map(|(_, other)| other.start);
            let end = starts
                .filter(|&at| at > range.start)
                .fold(range.end, u64::min);
            let (start, length) = (range.start, end - range.start);
            let describe = || {
                let (name, offset) = match &self.start {
                    Some((anchor, _)) if owner == KERNEL_MAP => (owner.clone() + anchor, start),
                    _ => (owner.clone(), 0),
                };
                let position = writer.mapping(&Mapping {
                    kernel: true,
                    pid: KERNEL_PID,
                    start,
                    length,
                    offset,
                    build_id: &kernel::build_id(owner),
                    path: name.as_bytes(),
                });
                (position, length)
            };
            let entry = self.described.entry((owner.clone(), start));
            let (position, written) = entry.or_insert_with(describe);
            if length < *written {
                writer.set_mapping_length(*position, length);
                *written = length;
            }
        }
    }
}

/// A process, as `/proc` showed it.
pub struct Snapshot {
    pub pid: u32,
    /// When that was.
    pub time: u64,
    threads: Vec<(u32, Vec<u8>)>,
    /// Each with its file's build ID.
    maps: Vec<(procfs::Map, Vec<u8>)>,
}

impl Snapshot {
    pub fn describe(&self, writer: &mut Writer) {
        for (tid, name) in &self.threads {
            writer.thread(self.pid, *tid, name.strip_suffix(b"\n").unwrap_or(name));
        }
        for (map, build_id) in &self.maps {
            writer.mapping(&Mapping {
                kernel: false,
                pid: self.pid,
                start: map.range.start,
                length: map.range.end - map.range.start,
                offset: map.offset,
                build_id,
                path: if map.path.is_empty() {
                    b"//anon"
                } else {
                    &map.path
                },
            });
        }
    }
}

/// One process or, with `None`, all. `now` reads the recording's clock.
pub fn processes(only: Option<u32>, now: impl Fn() -> u64) -> impl Iterator<Item = Snapshot> {
    let pids = only.map_or_else(|| procfs::ids_in("/proc"), |pid| vec![pid]);
    let mut build_ids: FxHashMap<(u64, u64), Vec<u8>> = FxHashMap::default();
    pids.into_iter().map(move |pid| {
        let time = now();
        let name = |tid| Some((tid, fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?));
        let threads = procfs::ids_in(format!("/proc/{pid}/task"));
        let identify = |map: procfs::Map| {
            // The link leads to the very file that is mapped, even if it has been replaced.
            let link = format!(
                "/proc/{pid}/map_files/{:x}-{:x}",
                map.range.start, map.range.end
            );
            let paths = [Path::new(&link), Path::new(OsStr::from_bytes(&map.path))];
            let file = paths
                .iter()
                .find_map(|path| Some((path, fs::metadata(path).ok()?)));
            let build_id = file.map(|(path, file)| {
                let known = build_ids.entry((file.dev(), file.ino()));
                known.or_insert_with(|| elf::build_id(path)).clone()
            });
            (map, build_id.unwrap_or_default())
        };
        Snapshot {
            pid,
            time,
            threads: threads.into_iter().filter_map(name).collect(),
            maps: procfs::executable_maps(pid)
                .into_iter()
                .map(identify)
                .collect(),
        }
    })
}
