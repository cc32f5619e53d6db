// SPDX-License-Identifier: MIT OR Apache-2.0

//! From addresses to lines of source.

use crate::dwarf::{self, Dwarf, Sections, Unit};
use crate::elf::Elf;
use crate::error::Result;
use crate::layout::Layout;
use crate::search::{owner, System};
use object::{Object, ObjectSymbol};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::path::Path;

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// The whole path, as the compiler saw it.
    pub file: String,
    /// From 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The line tables of a recorded program, library, kernel or module.
pub struct Lines(Elf);

impl Lines {
    /// Those of a program or a library, or of its debug file. Unless `build_id` is empty, the file
    /// must have it.
    pub fn of_program(path: &Path, build_id: &[u8]) -> Result<Self> {
        let elf = Elf::open(path)?;
        if !build_id.is_empty() {
            elf.check_build(build_id, "the recorded file")?;
        }
        System::at("/").with_lines(elf).map(Lines)
    }

    /// Those of one build of the kernel or of a module: from one of the `given` files, or else from
    /// the usual places.
    pub fn of_kernel(
        module: Option<&str>,
        build_id: &[u8],
        given: &[impl AsRef<Path>],
    ) -> Result<Self> {
        let (system, mut refusal) = (System::at("/"), None);
        for path in given {
            let elf = Elf::open(path.as_ref())?;
            match elf.check_build(build_id, &owner("recorded", module)) {
                Ok(()) => return system.with_lines_and_symbols(elf).map(Lines),
                Err(error) if elf.module().as_deref() == module => refusal = Some(error),
                Err(_) => {}
            }
        }
        let found = system.image(module, build_id, "recorded");
        found.map(Lines).map_err(|error| refusal.unwrap_or(error))
    }

    /// Fails unless the path is that of an ELF file.
    pub fn check(path: &Path) -> Result<()> {
        Elf::open(path).map(drop)
    }

    /// The file that is read.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The addresses of each symbol, as [`Lines::at`] takes them; `None` if several have its name.
    pub fn symbols(&self) -> Result<HashMap<&str, Option<Range<u64>>>> {
        let (file, mut symbols) = (self.0.parse()?, HashMap::new());
        let layout = Layout::new(&file);
        for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
            let start = layout.address(&symbol);
            symbols
                .entry(symbol.name().unwrap_or_default())
                .and_modify(|known| *known = None)
                .or_insert(Some(start..start.saturating_add(symbol.size())));
        }
        Ok(symbols)
    }

    /// The line of each address that has one. In inlined code, that is the inlined function's.
    pub fn at(&self, addresses: &BTreeSet<u64>) -> Result<BTreeMap<u64, SourceLine>> {
        let file = self.0.parse()?;
        let layout = Layout::new(&file);
        let sections = Sections::load(&self.0, &file, &layout)?;
        lines_at(&sections.dwarf(), &layout, addresses).map_err(|cause| self.0.damaged(cause))
    }
}

fn lines_at(
    dwarf: &Dwarf,
    layout: &Layout,
    addresses: &BTreeSet<u64>,
) -> gimli::Result<BTreeMap<u64, SourceLine>> {
    let (mut lines, mut headers) = (BTreeMap::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        if !may_hold(dwarf, &unit, addresses)? {
            continue;
        }
        for row in dwarf::rows(&unit, layout)? {
            if row.line == 0 || row.code.is_empty() {
                continue;
            }
            for &address in addresses.range(row.code) {
                if let Some(file) = dwarf::path_of(dwarf, &unit, row.file)? {
                    let line = row.line;
                    lines.entry(address).or_insert(SourceLine { file, line });
                }
            }
        }
    }
    Ok(lines)
}

/// A unit need not say where its code is.
fn may_hold(dwarf: &Dwarf, unit: &Unit, addresses: &BTreeSet<u64>) -> gimli::Result<bool> {
    let (mut ranges, mut says) = (dwarf.unit_ranges(unit)?, false);
    while let Some(range) = ranges.next()? {
        let next = addresses.range(range.begin..).next();
        if next.is_some_and(|&address| address < range.end) {
            return Ok(true);
        }
        says = true;
    }
    Ok(!says)
}
