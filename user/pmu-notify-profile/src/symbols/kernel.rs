// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of the kernel and its modules, from kallsyms.

use super::table::{obscurity, SymbolTable};
use crate::perf_data::format::KERNEL_MAP;
use anyhow::{ensure, Result};
use memchr::memmem;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

pub const KALLSYMS: &str = "/proc/kallsyms";

/// The kernel's symbols.
#[derive(Default)]
pub struct Kallsyms {
    /// By owner: [`KERNEL_MAP`], or a module's name in brackets.
    tables: FxHashMap<String, SymbolTable>,
    /// The kernel's own, if it lists them.
    variables: SymbolTable,
    /// The symbols by which a recording says where the kernel lay.
    anchors: FxHashMap<String, u64>,
}

struct Line<'a> {
    address: u64,
    kind: u8,
    name: &'a [u8],
    /// Empty for the kernel itself.
    owner: &'a [u8],
}

/// This runs for every symbol, and is much of a short report's cost.
fn parse_line(line: &[u8]) -> Option<Line<'_>> {
    let line = line.trim_ascii_start();
    let (digits, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line)?);
    let digit = |high: u64, &byte: &u8| Some((high << 4) | u64::from((byte as char).to_digit(16)?));
    let (&kind, rest) = rest.trim_ascii_start().split_first()?;
    let rest = rest.trim_ascii();
    let (name, owner) = rest.split_at(memchr::memchr2(b' ', b'\t', rest).unwrap_or(rest.len()));
    Some(Line {
        address: digits.iter().try_fold(0, digit)?,
        kind,
        name,
        owner: owner.trim_ascii_start(),
    })
}

/// Appends a file's text through `last`, or a little further, and returns where that ends.
fn read_through(file: &File, last: &str, text: &mut Vec<u8>) -> io::Result<usize> {
    loop {
        let from = text.len().saturating_sub(last.len());
        let length = file.take(4096).read_to_end(text)?;
        match memmem::find(&text[from..], last.as_bytes()) {
            Some(at) => return Ok(from + at + last.len()),
            None if length == 0 => return Ok(text.len()),
            None => {}
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.filter_map(move |end| parse_line(&text[std::mem::replace(&mut start, end + 1)..end]))
}

impl Kallsyms {
    /// Reads `/proc/kallsyms` or a copy of it.
    pub fn load(path: &Path) -> Result<Self> {
        Self::of_text(&fs::read(path)?, path)
    }

    /// Only the running kernel's functions, which come first; on request its modules' too, which
    /// come after its variables.
    pub(crate) fn functions(with_modules: bool) -> Result<Self> {
        let (mut file, mut text) = (File::open(KALLSYMS)?, Vec::new());
        let end = read_through(&file, " _etext\n", &mut text)?;
        if with_modules {
            file.read_to_end(&mut text)?;
        }
        let owned = memmem::find(&text[end..], b"\t[").filter(|_| with_modules);
        let line = owned.map(|at| memchr::memrchr(b'\n', &text[..end + at]).map_or(0, |it| it + 1));
        text.drain(end..line.unwrap_or(text.len()));
        Self::of_text(&text, KALLSYMS.as_ref())
    }

    fn of_text(text: &[u8], path: &Path) -> Result<Self> {
        let symbols = Self::parse(text);
        ensure!(
            !symbols.tables.is_empty(),
            "{} shows no addresses; run as root, with kernel.kptr_restrict below 2",
            path.display()
        );
        Ok(symbols)
    }

    fn parse(text: &[u8]) -> Self {
        let is_symbol = |it: &Line| it.address != 0 && !matches!(it.name, [b'$' | b'.', ..]);
        let mut lines: Vec<_> = lines(text).filter(is_symbol).collect();
        lines.sort_by_key(|it| it.address);
        let (mut own, mut symbols) = (SymbolTable::default(), Kallsyms::default());
        let is_text = |it: &Line| matches!(it.kind, b't' | b'T');
        let rank = |it: &&Line| (!is_text(it), obscurity(it.name, it.kind == b'T'));
        let aliases = lines.chunk_by(|a, b| a.address == b.address);
        let best = aliases.filter_map(|it| it.iter().min_by_key(rank));
        let mut best = best.peekable();
        while let Some(line) = best.next() {
            let table = match (line.kind, line.owner, best.peek()) {
                // What follows the kernel's last symbol is not the kernel's.
                (_, [], next) if next.is_none_or(|it| !it.owner.is_empty()) => continue,
                (b't' | b'T' | b'w' | b'W', [], _) => &mut own,
                (b't' | b'T' | b'w' | b'W', owner, _) => symbols
                    .tables
                    .entry(String::from_utf8_lossy(owner).into())
                    .or_default(),
                (_, [], _) => &mut symbols.variables,
                _ => continue,
            };
            // A symbol ends where the next one starts.
            let end = best.peek().map_or(u64::MAX, |it| it.address);
            table.push(line.address..end, line.name);
        }
        if !lines.is_empty() {
            symbols.tables.insert(KERNEL_MAP.into(), own);
        }
        symbols.anchors = lines.iter().filter_map(anchor).collect();
        symbols
    }

    /// The address of `_text` or `_stext`.
    pub(crate) fn anchor(&self, name: &str) -> Option<u64> {
        self.anchors.get(name).copied()
    }

    /// The kernel's variable at an address.
    pub(crate) fn variable(&self, address: u64) -> Option<(String, u64)> {
        self.variables.find(address)
    }

    /// The function of `owner` at an address, as the owner's file spells it, and the offset in it.
    pub(crate) fn find(&self, owner: &str, address: u64) -> Option<(Cow<'_, str>, u64)> {
        self.tables.get(owner)?.find_mangled(address)
    }

    /// The function at an address, whoever owns it, and the offset in it.
    pub fn find_anywhere(&self, address: u64) -> Option<(String, u64)> {
        self.tables.values().find_map(|table| table.find(address))
    }
}

fn anchor(line: &Line) -> Option<(String, u64)> {
    matches!(line.name, b"_text" | b"_stext")
        .then(|| (String::from_utf8_lossy(line.name).into(), line.address))
}

/// The name of the symbol that starts the running kernel's text, and its address.
pub fn text_start() -> Option<(String, u64)> {
    let mut text = Vec::new();
    let end = read_through(&File::open(KALLSYMS).ok()?, " _stext\n", &mut text).ok()?;
    let start = lines(&text[..end]).find_map(|line| anchor(&line));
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
    let file = map.rsplit('/').next().unwrap_or_default();
    match file.split_once(".ko") {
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
            "\u{feff}1000 T _text\r\n1000 T start\n1100 t __alias\n1100 T vfs_read\n1108 t $x\n\
             1200 D data\n1300 T _einittext\n2000 t probe\t[demo]\n0000 T hidden\n"
                .as_bytes(),
        );
        assert_eq!(symbols.anchor("_text"), Some(0x1000));
        assert_eq!(
            symbols.find(KERNEL_MAP, 0x1110),
            Some(("vfs_read".into(), 0x10))
        );
        assert_eq!(symbols.find(KERNEL_MAP, 0x1200), None);
        assert_eq!(symbols.variable(0x1208), Some(("data".into(), 8)));
        assert_eq!(symbols.find(KERNEL_MAP, 0x1800), None);
        assert_eq!(symbols.find("[demo]", 0x2004), Some(("probe".into(), 4)));
        assert_eq!(symbols.find("[other]", 0x2004), None);
    }
}
