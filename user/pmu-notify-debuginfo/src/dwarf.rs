// SPDX-License-Identifier: MIT OR Apache-2.0

//! A file's debug sections, and the files and rows of their line tables.

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::relocate::relocate;
use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectKind, ObjectSection};
use std::borrow::Cow;
use std::ops::Range;

pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
pub type Unit<'a> = gimli::Unit<Slice<'a>>;

/// The debug sections, unpacked and relocated.
pub struct Sections<'a>(DwarfSections<Cow<'a, [u8]>>, RunTimeEndian);

fn contents<'a>(elf: &Elf, section: &object::Section<'a, '_>) -> Result<Cow<'a, [u8]>> {
    let contents = section.uncompressed_data();
    contents.map_err(|cause| elf.damaged(cause))
}

impl<'a> Sections<'a> {
    pub fn load(elf: &Elf, file: &object::File<'a>, layout: &Layout) -> Result<Self> {
        let sections = DwarfSections::load(|id| {
            use SectionId::*;
            let unused = matches!(id, DebugAranges | DebugLoc | DebugLocLists | DebugTypes);
            let Some(section) = file.section_by_name(id.name()).filter(|_| !unused) else {
                return Ok::<_, Error>(Cow::default());
            };
            let mut bytes = contents(elf, &section)?;
            // A vmlinux may keep relocations too, but they have been applied.
            if file.kind() == ObjectKind::Relocatable {
                relocate(elf, file, layout, &section, bytes.to_mut())?;
            }
            Ok(bytes)
        })?;
        let endian = match file.is_little_endian() {
            true => RunTimeEndian::Little,
            false => RunTimeEndian::Big,
        };
        Ok(Sections(sections, endian))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        self.0.borrow(|bytes| EndianSlice::new(bytes, self.1))
    }
}

/// False if no line table can have a file of this name. It costs far less than loading them.
pub fn may_name(elf: &Elf, file: &object::File, name: &str) -> Result<bool> {
    for strings in [".debug_line_str", ".debug_line", ".debug_str"] {
        if let Some(section) = file.section_by_name(strings) {
            if memchr::memmem::find(&contents(elf, &section)?, name.as_bytes()).is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A path without `.`, `..` and repeated slashes, as far as its text allows.
pub fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let root = if path.starts_with('/') { "/" } else { "" };
    format!("{root}{}", parts.join("/"))
}

/// The whole path of a unit's file, by its number in the line table.
pub fn path_of(dwarf: &Dwarf, unit: &Unit, number: u64) -> gimli::Result<Option<String>> {
    let header = unit.line_program.as_ref().map(|it| it.header());
    let Some((header, file)) = header.and_then(|it| Some((it, it.file(number)?))) else {
        return Ok(None);
    };
    let mut path = String::new();
    let mut push = |part: Slice| match part.to_string_lossy() {
        part if part.starts_with('/') || path.is_empty() => path = part.into(),
        part => path = format!("{path}/{part}"),
    };
    // Folder 0 is the compiler's own, and the others are relative to it.
    let folders = [Some(0), Some(file.directory_index()).filter(|&it| it != 0)];
    for folder in folders.into_iter().flatten() {
        if let Some(folder) = header.directory(folder) {
            push(dwarf.attr_string(unit, folder)?);
        }
    }
    push(dwarf.attr_string(unit, file.path_name())?);
    Ok(Some(tidy(&path)))
}

/// The numbers of a unit's files whose own names end in `name`.
pub fn files_named(dwarf: &Dwarf, unit: &Unit, name: &str) -> gimli::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    if let Some(header) = unit.line_program.as_ref().map(|it| it.header()) {
        let first = u64::from(header.version() < 5);
        for (number, file) in (first..).zip(header.file_names()) {
            let path = dwarf.attr_string(unit, file.path_name())?;
            if path.slice().ends_with(name.as_bytes()) {
                numbers.push(number);
            }
        }
    }
    Ok(numbers)
}

/// A row of a line table.
pub struct Row {
    /// Empty if the next row has the same address, as when a statement starts with an inlined call.
    pub code: Range<u64>,
    pub file: u64,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub is_statement: bool,
}

/// A unit's rows, but for those of code that the linker has dropped.
pub fn rows(unit: &Unit, layout: &Layout) -> gimli::Result<Vec<Row>> {
    let Some(program) = unit.line_program.clone() else {
        return Ok(Vec::new());
    };
    let (mut all, mut sequence) = (Vec::new(), Vec::<Row>::new());
    let mut program = program.rows();
    while let Some((_, row)) = program.next_row()? {
        let address = row.address();
        if let Some(previous) = sequence.last_mut() {
            previous.code.end = address;
        }
        if !row.end_sequence() {
            let line = row.line().and_then(|it| it.get().try_into().ok());
            sequence.push(Row {
                code: address..address,
                file: row.file_index(),
                line: line.unwrap_or(0),
                is_statement: row.is_stmt(),
            });
            continue;
        }
        let start = sequence.first().map(|first| first.code.start);
        let kept = start.is_some_and(|start| layout.is_code(start));
        all.extend(
            sequence
                .drain(..)
                .filter(|it| kept && it.code.start < address),
        );
    }
    Ok(all)
}
