// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of a program or a shared library.

use super::table::{obscurity, SymbolTable};
use crate::procfs::executable_maps;
use anyhow::{ensure, Result};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::read::{ReadCache, ReadRef};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SymbolKind};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// An ELF file's symbols.
pub struct Elf {
    /// Each loaded range of the file, and its virtual address.
    segments: Vec<(Range<u64>, u64)>,
    symbols: SymbolTable,
}

/// A recording may name anything, and opening a pipe or a device could block or do harm.
fn open(path: &Path) -> Result<ReadCache<File>> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Ok(ReadCache::new(File::open(path)?))
}

/// The build ID of a file; empty if it has none or cannot be read.
pub fn build_id(path: &Path) -> Vec<u8> {
    let read = || {
        let data = open(path).ok()?;
        Some(object::File::parse(&data).ok()?.build_id().ok()??.to_vec())
    };
    read().unwrap_or_default()
}

/// Whether a program has this function, or takes it from a library; `None` if it cannot be read.
pub fn has_function(program: &Path, name: &str) -> Option<bool> {
    let data = open(program).ok()?;
    let file = object::File::parse(&data).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|it| it.kind() == SymbolKind::Text && it.name() == Ok(name)))
}

/// Whether a program runs without the loader; `None` unless it can be read as 64-bit ELF.
pub fn is_static(program: &Path) -> Option<bool> {
    let data = open(program).ok()?;
    let elf = ElfFile64::<object::Endianness, _>::parse(&data).ok()?;
    let mut headers = elf.elf_program_headers().iter();
    Some(!headers.any(|header| header.p_type(elf.endian()) == object::elf::PT_INTERP))
}

impl Elf {
    /// Reads a file, and its separate debugging symbols if they are installed. Unless
    /// `build_id` is empty, the file must have it.
    pub fn load(path: &Path, build_id: &[u8]) -> Result<Self> {
        Self::parse(&open(path)?, build_id)
    }

    /// The running kernel's vDSO, which this process has a copy of.
    pub fn vdso() -> Result<Self> {
        let maps = executable_maps(std::process::id());
        let map = maps.iter().find(|map| map.path == b"[vdso]");
        let range = map.map_or(0..0, |map| map.range.clone());
        let mut image = vec![0; (range.end - range.start) as usize];
        File::open("/proc/self/mem")?.read_exact_at(&mut image, range.start)?;
        Self::parse(&image[..], &[])
    }

    fn parse<'a>(data: impl ReadRef<'a>, wanted: &[u8]) -> Result<Self> {
        let file = object::File::parse(data)?;
        let build_id = file.build_id()?.unwrap_or_default();
        ensure!(
            wanted.is_empty() || wanted == build_id,
            "it has changed since the recording"
        );
        let mut symbols = functions(&file);
        if let [first, rest @ ..] = build_id {
            let rest: Vec<String> = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            let rest = rest.concat();
            let path = format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug");
            if let Ok(data) = open(Path::new(&path)) {
                symbols.extend(object::File::parse(&data).iter().flat_map(functions));
            }
        }
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        Ok(Elf {
            segments: segments.collect(),
            symbols: SymbolTable::new(symbols),
        })
    }

    /// The address that `objdump` and `addr2line` use for an offset in the file.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let (range, base) = self
            .segments
            .iter()
            .find(|(range, _)| range.contains(&offset))?;
        base.checked_add(offset - range.start)
    }

    /// The function at such an address, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        self.symbols.find(address)
    }
}

/// A file's functions, with the best of any aliases first.
fn functions<'a, R: ReadRef<'a>>(file: &object::File<'a, R>) -> Vec<(Range<u64>, Box<str>)> {
    let mut found = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let section = symbol
            .section_index()
            .and_then(|index| file.section_by_index(index).ok());
        let (Some(section), Ok(name)) = (section, symbol.name_bytes()) else {
            continue;
        };
        let is_label = symbol.is_global() && section.kind() == SectionKind::Text;
        if name.is_empty() || !(symbol.kind() == SymbolKind::Text || is_label) {
            continue;
        }
        // Assembly often gives no size. The next symbol then ends the function.
        let end = match symbol.size() {
            0 => section.address().saturating_add(section.size()),
            size => symbol.address().saturating_add(size),
        };
        let name = String::from_utf8_lossy(name);
        let rank = (
            symbol.size() == 0,
            symbol.is_weak(),
            obscurity(&name, symbol.is_global()),
        );
        found.push((rank, (symbol.address()..end, name.into())));
    }
    found.sort_by_key(|(rank, _)| *rank);
    found.into_iter().map(|(_, symbol)| symbol).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_this_program_is_found_unless_the_file_changed() {
        let here = build_id as fn(&Path) -> Vec<u8> as usize as u64;
        let maps = executable_maps(std::process::id());
        let map = maps.iter().find(|map| map.range.contains(&here)).unwrap();
        let path = Path::new("/proc/self/exe");
        let elf = Elf::load(path, &build_id(path)).unwrap();
        let address = elf.address(here - map.range.start + map.offset).unwrap();
        assert_eq!(
            elf.find(address + 1),
            Some(("pmu_notify_profile::symbols::elf::build_id".into(), 1))
        );

        let error = Elf::load(path, b"another").err().unwrap();
        assert!(error.to_string().contains("has changed"));
    }
}
