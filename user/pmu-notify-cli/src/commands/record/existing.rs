// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describes what was there before the recording began: the kernel, its modules, and processes.

use crate::perf_data::{Mapping, Writer, KERNEL_MAP};
use crate::symbols::{elf, kernel};
use crate::system;
use pmu_notify::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// perf's pid for the host's kernel.
const KERNEL_PID: u32 = u32::MAX;

fn kernel_mapping(writer: &mut Writer, owner: &str, name: &str, range: Range<u64>, offset: u64) {
    writer.mapping(&Mapping {
        kernel: true,
        pid: KERNEL_PID,
        start: range.start,
        length: range.end - range.start,
        offset,
        build_id: &kernel::build_id(owner),
        path: name.as_bytes(),
    });
}

/// The kernel's text. Returns false if its address is hidden.
pub fn kernel(writer: &mut Writer) -> bool {
    let Some((anchor, start)) = kernel::text_start() else {
        return false;
    };
    // Finding the true end would mean reading all of kallsyms.
    let modules = kernel::modules().into_iter().map(|(_, range)| range.start);
    let end = modules
        .filter(|&module| module > start)
        .min()
        .unwrap_or(u64::MAX);
    kernel_mapping(
        writer,
        KERNEL_MAP,
        &format!("{KERNEL_MAP}{anchor}"),
        start..end,
        start,
    );
    true
}

/// The modules that have been described.
#[derive(Default)]
pub struct Modules(FxHashSet<(String, Range<u64>)>);

impl Modules {
    /// Describes those that are new.
    pub fn update(&mut self, writer: &mut Writer) {
        for (name, range) in kernel::modules() {
            if self.0.insert((name.clone(), range.clone())) {
                kernel_mapping(writer, &name, &name, range, 0);
            }
        }
    }
}

/// The threads and mappings of every process that the target may sample.
pub fn processes(writer: &mut Writer, target: &Target) {
    let pids = match *target {
        Target::Process(id) | Target::Thread(id) => system::process_of(id).into_iter().collect(),
        _ => system::ids_in("/proc"),
    };
    let mut build_ids: FxHashMap<(u64, u64), Vec<u8>> = FxHashMap::default();
    for pid in pids {
        for tid in system::ids_in(format!("/proc/{pid}/task")) {
            if let Ok(name) = fs::read(format!("/proc/{pid}/task/{tid}/comm")) {
                writer.thread(pid, tid, name.strip_suffix(b"\n").unwrap_or(&name));
            }
        }
        for map in system::executable_maps(pid) {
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
                &build_ids
                    .entry((file.dev(), file.ino()))
                    .or_insert_with(|| elf::build_id(path))[..]
            });
            writer.mapping(&Mapping {
                kernel: false,
                pid,
                start: map.range.start,
                length: map.range.end - map.range.start,
                offset: map.offset,
                build_id: build_id.unwrap_or_default(),
                path: if map.path.is_empty() {
                    b"//anon"
                } else {
                    &map.path
                },
            });
        }
    }
}
