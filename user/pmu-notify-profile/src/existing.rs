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

/// perf's pid for the host's kernel.
const KERNEL_PID: u32 = u32::MAX;

/// The kernel, or one loading of a module.
#[derive(PartialEq, Eq, Hash)]
struct Text {
    owner: String,
    start: u64,
    /// That of the module's folder in sysfs, which is made anew each time.
    inode: u64,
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
        let own = self
            .start
            .iter()
            .map(|it| (KERNEL_MAP.into(), it.1..u64::MAX));
        let all: Vec<_> = own.chain(kernel::modules()).collect();
        let text = |(owner, range): &(String, Range<u64>)| {
            let starts = all.iter().map(|(_, other)| other.start);
            let end = starts
                .filter(|&at| at > range.start)
                .fold(range.end, u64::min);
            let folder = kernel::module_name(owner).map(|name| format!("/sys/module/{name}"));
            let inode = folder
                .and_then(|it| fs::metadata(it).ok())
                .map_or(0, |it| it.ino());
            let (owner, start) = (owner.clone(), range.start);
            (
                Text {
                    owner,
                    start,
                    inode,
                },
                end - start,
            )
        };
        all.iter().map(text).collect()
    }

    /// Describes what has come and gone, which happened within `when`. If one module took the place
    /// of another, neither has it meanwhile.
    pub fn update(&mut self, writer: &mut Writer, when: Range<u64>) {
        let (present, mut successors) = (self.present(), Vec::new());
        let is_new = |text: &Text| !self.described.contains_key(text);
        let mut new: Vec<_> = present.iter().filter(|it| is_new(it.0)).collect();
        new.sort_by_key(|(text, _)| (text.owner != KERNEL_MAP, text.start));
        self.described.retain(|text, (position, written)| {
            let (start, length) = (text.start, *written);
            match present.get(text) {
                Some(&shorter) if shorter < length => {
                    writer.set_mapping_length(*position, shorter);
                    *written = shorter;
                }
                Some(_) => {}
                None => {
                    let overlaps = new
                        .iter()
                        .filter(|it| it.0.start < start + length && start < it.0.start + it.1);
                    let before = successors.len();
                    successors.extend(overlaps.map(|it| it.0.start));
                    writer.describe_as_of(if successors.len() > before {
                        when.start
                    } else {
                        when.end
                    });
                    let (maker, name) = (Maker::Kernel, None);
                    writer.code(&Code {
                        maker,
                        start,
                        length,
                        name,
                    });
                }
            }
            present.contains_key(text)
        });
        for (
            Text {
                owner,
                start,
                inode,
            },
            &length,
        ) in new
        {
            let (name, offset) = match &self.start {
                Some((anchor, _)) if owner == KERNEL_MAP => (owner.clone() + anchor, *start),
                _ => (owner.clone(), 0),
            };
            writer.describe_as_of(if successors.contains(start) {
                when.end
            } else {
                when.start
            });
            let position = writer.mapping(&Mapping {
                kernel: true,
                pid: KERNEL_PID,
                start: *start,
                length,
                offset,
                build_id: &kernel::build_id(owner),
                path: name.as_bytes(),
                ..Mapping::default()
            });
            let (owner, start, inode) = (owner.clone(), *start, *inode);
            self.described.insert(
                Text {
                    owner,
                    start,
                    inode,
                },
                (position, length),
            );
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
        self.maps
            .iter()
            .any(|(map, id)| id.is_empty() && is_made(map))
    }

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
                inode: map.inode,
                is_data: map.is_data,
                is_shared: map.is_shared,
                path: if map.path.is_empty() {
                    b"//anon"
                } else {
                    &map.path
                },
                ..Mapping::default()
            });
        }
    }
}

/// One process or, with `None`, all; with their mappings of data too, on request. `now` reads the
/// recording's clock.
pub fn processes(
    only: Option<u32>,
    with_data: bool,
    now: impl Fn() -> u64,
) -> impl Iterator<Item = Snapshot> {
    let pids = only.map_or_else(procfs::processes, |pid| vec![pid]);
    let mut build_ids: FxHashMap<(u64, u64), Vec<u8>> = FxHashMap::default();
    pids.into_iter().map(move |pid| {
        let (time, home) = (now(), procfs::home(pid));
        let name = |tid| Some((tid, fs::read(procfs::folder(tid)?.join("comm")).ok()?));
        let mut identify = |map: &Map| {
            let home = home.as_ref().filter(|_| map.inode != 0)?;
            let link = Map::link(home, &map.range);
            // Another file may have taken the name.
            let named = program::under(&home.join("root"), &map.path);
            let is_it = |file: &fs::Metadata| file.ino() == map.inode;
            let (path, file) = match fs::metadata(&link) {
                Ok(file) => (link, file),
                Err(_) => (named.clone(), fs::metadata(named).ok().filter(is_it)?),
            };
            let read = || Binary::build_id_of(&path).unwrap_or_default();
            Some(
                build_ids
                    .entry((file.dev(), file.ino()))
                    .or_insert_with(read)
                    .clone(),
            )
        };
        let maps = home.iter().flat_map(|home| procfs::maps(home));
        let maps = maps.filter(|map| with_data || !map.is_data);
        Snapshot {
            pid,
            time,
            threads: procfs::threads(pid).into_iter().filter_map(name).collect(),
            maps: maps
                .map(|map| {
                    let id = identify(&map).unwrap_or_default();
                    (map, id)
                })
                .collect(),
        }
    })
}
