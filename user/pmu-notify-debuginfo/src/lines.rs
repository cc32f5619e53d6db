// SPDX-License-Identifier: MIT OR Apache-2.0

//! From addresses to lines of source, and to the functions that were inlined there.

use crate::dwarf::{self, Dwarf, Sections, Slice, Unit};
use crate::elf::Elf;
use crate::error::Result;
use crate::layout::Layout;
use addr2line::Context;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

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

/// A function whose code lies in its caller's.
#[derive(Clone, Debug, PartialEq)]
pub struct Inlined {
    /// As the linker would have it.
    pub name: String,
    /// The line of the call.
    pub call: Option<SourceLine>,
}

/// What the compiler said of an address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spot {
    /// In inlined code, that of the inlined function.
    pub line: Option<SourceLine>,
    /// The innermost first.
    pub inlined: Vec<Inlined>,
}

/// The spot of each address that has a line.
pub fn spots(elf: &Elf, addresses: &BTreeSet<u64>) -> Result<BTreeMap<u64, Spot>> {
    let file = elf.parse()?;
    let layout = Layout::new(&file);
    let sections = Sections::load(elf, &file, &layout)?;
    let read = || -> gimli::Result<_> {
        let context = Context::from_dwarf(sections.dwarf())?;
        let mut spots: BTreeMap<_, Spot> = BTreeMap::new();
        for (address, line) in lines_at(&sections.dwarf(), &layout, addresses)? {
            spots.entry(address).or_default().line = Some(line);
        }
        for &address in addresses {
            let inlined = inlined_at(&context, &layout, address)?;
            if !inlined.is_empty() {
                spots.entry(address).or_default().inlined = inlined;
            }
        }
        Ok(spots)
    };
    read().map_err(|cause| elf.damaged(cause))
}

fn inlined_at(context: &Context<Slice>, layout: &Layout, at: u64) -> gimli::Result<Vec<Inlined>> {
    let mut found = context.find_frames(at).skip_all_loads()?;
    let frames = std::iter::from_fn(|| found.next().transpose());
    let frames: Vec<_> = frames.collect::<gimli::Result<_>>()?;
    let outermost = frames.iter().skip(1).last().and_then(|it| it.dw_die_offset);
    let Some(function) = outermost else {
        return Ok(Vec::new());
    };
    let Some(unit) = context.find_dwarf_and_unit(at).skip_all_loads() else {
        return Ok(Vec::new());
    };
    // Code that the linker has dropped is described as if it began at 0, and may reach this far.
    let mut ranges = unit.die_ranges(&unit.entry(function)?)?;
    if !ranges.next()?.is_some_and(|it| layout.is_code(it.begin)) {
        return Ok(Vec::new());
    }
    let inlined = |pair: &[addr2line::Frame<Slice>]| {
        let call = pair[1].location.as_ref().and_then(|it| {
            let (file, line) = (dwarf::tidy(it.file?), it.line?);
            Some(SourceLine { file, line })
        });
        let name = pair[0].function.as_ref()?.name.to_string_lossy().into();
        Some(Inlined { name, call })
    };
    Ok(frames.windows(2).filter_map(inlined).collect())
}

/// addr2line's own search would give the lines of dropped code too.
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
