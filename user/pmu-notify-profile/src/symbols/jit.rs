// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `START SIZE NAME` lines that JITs leave in `/tmp/perf-PID.map`.

use super::table::demangle;
use crate::procfs;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

/// The file of a process. One in a container has it in its own `/tmp`, under its own id.
pub fn path(pid: u32) -> Option<PathBuf> {
    let inside = procfs::home(pid).zip(procfs::own_id(pid));
    let path = match inside {
        Some((home, id)) => home.join(format!("root/tmp/perf-{id}.map")),
        None => format!("/tmp/perf-{pid}.map").into(),
    };
    // Opening a pipe or a device could block or do harm.
    path.is_file().then_some(path)
}

/// The functions of such a text, in the order in which they were made.
pub fn functions(text: &str) -> impl Iterator<Item = (Range<u64>, &str)> {
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    text.lines().filter_map(move |line| {
        let line = line.trim_start_matches('\u{feff}').trim();
        let (start, rest) = line.split_once([' ', '\t'])?;
        let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
        let start = hex(start)?;
        Some((start..start.checked_add(hex(size)?)?, name.trim_start()))
    })
}

/// A whole file, which does not say when each function was in place.
#[derive(Default)]
pub(crate) struct JitMap {
    /// By address, each with its line's number.
    functions: Vec<(Range<u64>, usize, Box<str>)>,
    longest: u64,
}

impl JitMap {
    pub fn of(pid: u32) -> Self {
        let text = path(pid).and_then(|path| fs::read(path).ok());
        Self::parse(&String::from_utf8_lossy(&text.unwrap_or_default()))
    }

    fn parse(text: &str) -> Self {
        let numbered = functions(text).enumerate();
        let mut functions = Vec::from_iter(numbered.map(|(line, it)| (it.0, line, it.1.into())));
        functions.sort_by_key(|it| it.0.start);
        let longest = functions.iter().map(|it| it.0.end - it.0.start).max();
        let longest = longest.unwrap_or(0);
        JitMap { functions, longest }
    }

    /// The function at an address and the offset in it. If several have been there: "new or old".
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let after = self.functions.partition_point(|it| it.0.start <= address);
        let near = self.functions[..after].iter().rev();
        let near = near.take_while(|it| address - it.0.start < self.longest);
        let mut found: Vec<_> = near.filter(|it| it.0.contains(&address)).collect();
        found.sort_by_key(|it| std::cmp::Reverse(it.1));
        let mut names = Vec::new();
        for name in found.iter().map(|it| demangle(&it.2)) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Some((names.join(" or "), address - found.first()?.0.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_was_used_twice_has_both_names() {
        let map = JitMap::parse("\u{feff}14 8 old\r\njunk\n0x10\t8  a b\n10 8 a b");
        assert_eq!(map.find(0x13), Some(("a b".into(), 3)));
        assert_eq!(map.find(0x17), Some(("a b or old".into(), 7)));
        assert_eq!(map.find(0x18), Some(("old".into(), 4)));
        assert_eq!((map.find(0xf), map.find(0x1c)), (None, None));
    }
}
