// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describes what the kernel makes no records of: the kernel, its modules, and earlier processes.

use crate::perf_data::{format::KERNEL_MAP, Code, Maker, Mapping, Writer};
use crate::procfs::{self, Map};
use crate::symbols::{kernel, program};
use pmu_notify_debuginfo::Binary;
use rustc_hash::FxHashMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// perf's pid for the host's kernel.
const KERNEL_PID: u32 = u32::MAX;

/// The kernel, or one loading of a module.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Text {
    owner: String,
    start: u64,
    /// That of the module's folder in sysfs, which is made anew each time.
    inode: Option<u64>,
}

/// The text of the kernel and its modules.
pub struct Kernel {
    /// The symbol that starts the kernel's own, and its address, unless that is hidden.
    start: Option<(String, u64)>,
    /// What has been described: where its record is, and its length.
    described: FxHashMap<Text, (u64, u64)>,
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

    /// Describes the BPF programs that are loaded.
    pub fn describe_programs(writer: &mut Writer) {
        for (range, name) in crate::bpf::functions() {
            writer.code(&Code {
                maker: Maker::Bpf,
                start: range.start,
                length: range.end - range.start,
                name: Some(name.as_bytes()),
            });
        }
    }

    /// Where text ends is not known. A module's size takes in its data, which lies elsewhere, and
    /// the kernel's end would mean reading all of kallsyms. perf cannot search ranges that overlap,
    /// so each is cut where the next starts.
    fn present(&self) -> FxHashMap<Text, u64> {
        let own = self.start.iter().map(|it| it.1..u64::MAX);
        let own = own.map(|range| (KERNEL_MAP.into(), range));
        let all: Vec<_> = own.chain(kernel::modules()).collect();
        let text = |(owner, range): &(String, Range<u64>)| {
            let starts = all.iter().map(|(_, other)| other.start);
            let later = starts.filter(|&at| at > range.start);
            let folder = kernel::module_name(owner).map(|name| format!("/sys/module/{name}"));
            let inode = folder.and_then(|it| Some(fs::metadata(it).ok()?.ino()));
            let text = Text {
                owner: owner.clone(),
                start: range.start,
                inode,
            };
            (text, later.fold(range.end, u64::min) - range.start)
        };
        all.iter().map(text).collect()
    }

    /// Describes what has come and gone, which happened within `when`. If one module took the place
    /// of another, neither has it meanwhile.
    pub fn update(&mut self, writer: &mut Writer, when: Range<u64>) {
        let present = self.present();
        let mut new = Vec::from_iter(&present);
        new.retain(|(text, _)| !self.described.contains_key(text));
        new.sort_by_key(|(text, _)| (text.owner != KERNEL_MAP, text.start));
        let mut successors = Vec::new();
        self.described.retain(|text, (position, length)| {
            if let Some(&now) = present.get(text) {
                if now < *length {
                    writer.set_mapping_length(*position, now);
                    *length = now;
                }
                return true;
            }
            let mut gone_at = when.end;
            for &(next, next_length) in &new {
                if next.start < text.start + *length && text.start < next.start + next_length {
                    successors.push(next);
                    gone_at = when.start;
                }
            }
            writer.describe_as_of(gone_at);
            writer.code(&Code {
                maker: Maker::Kernel,
                start: text.start,
                length: *length,
                name: None,
            });
            false
        });
        for (text, &length) in new {
            let owner = &text.owner;
            let (name, offset) = match &self.start {
                Some((anchor, at)) if owner == KERNEL_MAP => (owner.clone() + anchor, *at),
                _ => (owner.clone(), 0),
            };
            let is_successor = successors.contains(&text);
            writer.describe_as_of(if is_successor { when.end } else { when.start });
            let position = writer.mapping(&Mapping {
                kernel: true,
                pid: KERNEL_PID,
                start: text.start,
                length,
                offset,
                build_id: &kernel::build_id(owner),
                path: name.as_bytes(),
                ..Mapping::default()
            });
            self.described.insert(text.clone(), (position, length));
        }
        writer.describe_as_of(0);
    }
}

/// A process, as `/proc` showed it.
pub struct Snapshot {
    pub pid: u32,
    /// When that was.
    pub time: u64,
    threads: Vec<(u32, Vec<u8>)>,
    /// Each with its file's build ID.
    maps: Vec<(Map, Vec<u8>)>,
}

impl Snapshot {
    /// Whether it has code that no program or library could have brought.
    pub fn may_have_a_jit(&self) -> bool {
        let is_made = |map: &Map| !map.is_data && !map.path.starts_with(b"[v");
        self.maps.iter().any(|it| it.1.is_empty() && is_made(&it.0))
    }

    pub fn describe(&self, writer: &mut Writer) {
        for (tid, name) in &self.threads {
            writer.thread(self.pid, *tid, name.strip_suffix(b"\n").unwrap_or(name));
        }
        for (map, build_id) in &self.maps {
            writer.mapping(&Mapping {
                pid: self.pid,
                start: map.range.start,
                length: map.range.end - map.range.start,
                offset: map.offset,
                build_id,
                inode: map.inode,
                is_data: map.is_data,
                is_shared: map.is_shared,
                path: &map.path,
                ..Mapping::default()
            });
        }
    }
}

/// By device and inode.
type BuildIds = FxHashMap<(u64, u64), Vec<u8>>;

/// That of a mapped file, which is read only once.
fn build_id(home: &Path, map: &Map, known: &mut BuildIds) -> Option<Vec<u8>> {
    let mut path = (map.inode != 0).then(|| procfs::map_file(home, &map.range))?;
    let file = fs::metadata(&path).ok().or_else(|| {
        path = program::under(&home.join("root"), &map.path);
        // Another file may have taken the name.
        fs::metadata(&path).ok().filter(|it| it.ino() == map.inode)
    })?;
    let read = || Binary::build_id_of(&path).unwrap_or_default();
    let id = known.entry((file.dev(), file.ino())).or_insert_with(read);
    Some(id.clone())
}

/// One process or, with `None`, all; with their mappings of data too, on request. `now` reads the
/// recording's clock.
pub fn processes(
    only: Option<u32>,
    with_data: bool,
    now: impl Fn() -> u64,
) -> impl Iterator<Item = Snapshot> {
    let pids = only.map_or_else(procfs::processes, |pid| vec![pid]);
    let mut known = BuildIds::default();
    pids.into_iter().map(move |pid| {
        let time = now();
        let name = |tid| Some((tid, fs::read(procfs::folder(tid)?.join("comm")).ok()?));
        let mut maps = Vec::new();
        if let Some(home) = procfs::home(pid) {
            for map in procfs::maps(&home) {
                if with_data || !map.is_data {
                    let id = build_id(&home, &map, &mut known);
                    maps.push((map, id.unwrap_or_default()));
                }
            }
        }
        Snapshot {
            pid,
            time,
            threads: procfs::threads(pid).into_iter().filter_map(name).collect(),
            maps,
        }
    })
}
