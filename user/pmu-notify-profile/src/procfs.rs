// SPDX-License-Identifier: MIT OR Apache-2.0

//! Processes, as `/proc` shows them.

use std::fs;
use std::ops::Range;
use std::path::Path;

/// The numbers among a folder's names: processes in `/proc`, threads in `task`.
pub fn ids_in(folder: impl AsRef<Path>) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// A line of `/proc/PID/maps`.
pub struct Map {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: Vec<u8>,
}

/// The executable mappings of a process; none if it has gone or is closed to us.
pub fn executable_maps(pid: u32) -> Vec<Map> {
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |&byte| byte == b' ').collect();
        let text = |index: usize| std::str::from_utf8(fields.get(index)?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text(0)?.split_once('-')?;
        text(1)?.contains('x').then_some(Map {
            range: hex(start)?..hex(end)?,
            offset: hex(text(2)?)?,
            path: fields
                .get(5)
                .map_or(Vec::new(), |path| path.trim_ascii_start().to_vec()),
        })
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect()
}
