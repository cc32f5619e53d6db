// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of the kernel and its modules, from kallsyms.

use super::table::{obscurity, SymbolTable};
use crate::perf_data::format::KERNEL_MAP;
use anyhow::{ensure, Result};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

pub const KALLSYMS: &str = "/proc/kallsyms";
const ANCHORS: [&str; 2] = ["_text", "_stext"];

/// The kernel's symbols.
#[derive(Default)]
pub struct Kallsyms {
    /// By owner: [`KERNEL_MAP`], or a module's name in brackets.
    tables: FxHashMap<String, SymbolTable>,
    /// The symbols by which a recording says where the kernel lay.
    anchors: FxHashMap<String, u64>,
}

/// A line of kallsyms: address, type, name and owner.
fn parse_line(line: &str) -> Option<(u64, &str, &str, &str)> {
    let mut words = line.split_ascii_whitespace();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    Some((
        address,
        words.next()?,
        words.next()?,
        words.next().unwrap_or(KERNEL_MAP),
    ))
}

impl Kallsyms {
    /// Reads `/proc/kallsyms` or a copy of it.
    pub fn load(path: &Path) -> Result<Self> {
        let symbols = Self::parse(&String::from_utf8_lossy(&fs::read(path)?));
        ensure!(
            !symbols.tables.is_empty(),
            "{} shows no addresses; run as root, with kernel.kptr_restrict below 2",
            path.display()
        );
        Ok(symbols)
    }

    fn parse(text: &str) -> Self {
        let mut lines: Vec<_> = text.lines().filter_map(parse_line).collect();
        lines.retain(|&(address, _, name, _)| address != 0 && !name.starts_with(['$', '.']));
        lines.sort_by_key(|&(address, kind, name, _)| {
            (
                address,
                !matches!(kind, "t" | "T"),
                obscurity(name, kind == "T"),
            )
        });
        let mut owners: FxHashMap<&str, Vec<_>> = FxHashMap::default();
        let mut end = u64::MAX;
        // Backwards, because a symbol ends where the next one starts.
        for aliases in lines.chunk_by(|a, b| a.0 == b.0).rev() {
            let (address, kind, name, owner) = aliases[0];
            if matches!(kind, "t" | "T" | "w" | "W") {
                owners
                    .entry(owner)
                    .or_default()
                    .push((address..end, name.into()));
            }
            end = address;
        }
        let tables = owners.into_iter();
        let anchors = lines.iter().filter(|line| ANCHORS.contains(&line.2));
        Kallsyms {
            tables: tables
                .map(|(owner, symbols)| (owner.into(), SymbolTable::new(symbols)))
                .collect(),
            anchors: anchors.map(|line| (line.2.into(), line.0)).collect(),
        }
    }

    /// The address of `_text` or `_stext`.
    pub(crate) fn anchor(&self, name: &str) -> Option<u64> {
        self.anchors.get(name).copied()
    }

    /// The function of `owner` at an address, and the offset in it.
    pub(crate) fn find(&self, owner: &str, address: u64) -> Option<(String, u64)> {
        self.tables.get(owner)?.find(address)
    }

    /// The same, with the name that the owner's file has for it.
    pub(crate) fn find_mangled(&self, owner: &str, address: u64) -> Option<(&str, u64)> {
        self.tables.get(owner)?.find_mangled(address)
    }

    /// The function at an address, whoever owns it, and the offset in it.
    pub fn find_anywhere(&self, address: u64) -> Option<(String, u64)> {
        self.tables.values().find_map(|table| table.find(address))
    }
}

/// The name of the symbol that starts the running kernel's text, and its address.
pub fn text_start() -> Option<(String, u64)> {
    let lines = BufReader::new(File::open(KALLSYMS).ok()?).lines();
    let start = lines.map_while(Result::ok).find_map(|line| {
        let (address, _, name, _) = parse_line(&line)?;
        ANCHORS.contains(&name).then(|| (name.to_owned(), address))
    });
    start.filter(|&(_, address)| address != 0)
}

/// The loaded modules: each one's name in brackets, and its addresses.
pub fn modules() -> Vec<(String, Range<u64>)> {
    let module = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        let size: u64 = words.get(1)?.parse().ok()?;
        let start = u64::from_str_radix(words.get(5)?.strip_prefix("0x")?, 16).ok()?;
        (start != 0).then(|| (format!("[{}]", words[0]), start..start.saturating_add(size)))
    };
    let text = fs::read_to_string("/proc/modules").unwrap_or_default();
    text.lines().filter_map(module).collect()
}

/// The build ID of the running kernel or of a loaded module; empty if it has none.
pub fn build_id(owner: &str) -> Vec<u8> {
    pmu_notify_debuginfo::running_build_id(module_name(owner)).unwrap_or_default()
}

/// An owner's name without its brackets; `None` for the kernel itself.
pub fn module_name(owner: &str) -> Option<&str> {
    (owner != KERNEL_MAP).then(|| owner.trim_matches(['[', ']']))
}

/// A map's owner as kallsyms spells it. perf names a module by its file, if it finds that.
pub fn owner(map: &str) -> String {
    match map
        .rsplit('/')
        .next()
        .and_then(|file| file.split_once(".ko"))
    {
        Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
        None if map.starts_with(KERNEL_MAP) => KERNEL_MAP.into(),
        None => map.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kallsyms_are_split_by_owner_and_end_at_the_next_symbol() {
        let symbols = Kallsyms::parse(
            "1000 T _text\n1000 T start\n1100 t __alias\n1100 T vfs_read\n1108 t $x\n\
             1200 D data\n2000 t probe\t[demo]\n0000 T hidden\n",
        );
        assert_eq!(symbols.anchor("_text"), Some(0x1000));
        assert_eq!(
            symbols.find(KERNEL_MAP, 0x1110),
            Some(("vfs_read".into(), 0x10))
        );
        assert_eq!(symbols.find(KERNEL_MAP, 0x1200), None);
        assert_eq!(symbols.find("[demo]", 0x2004), Some(("probe".into(), 4)));
        assert_eq!(symbols.find("[other]", 0x2004), None);
    }
}
