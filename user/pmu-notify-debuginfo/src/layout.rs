// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where a file's code and functions lie. Each section of a module starts at 0 in its file, so here
//! they are given addresses that differ.

use crate::elf::has_flag;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};
use std::ops::Range;

/// Before each section, so that none starts at 0 or where another ends.
const GAP: u64 = 0x1000;

pub struct Layout {
    /// What to add to the values of each section's symbols.
    shifts: Vec<u64>,
    /// Each section of code, and whether a running kernel has freed it.
    code: Vec<(Range<u64>, bool)>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub range: Range<u64>,
    pub is_global: bool,
}

impl Layout {
    pub fn new(file: &object::File) -> Self {
        let is_module = file.kind() == ObjectKind::Relocatable;
        let (mut shifts, mut code, mut next) = (Vec::new(), Vec::new(), GAP);
        for section in file.sections().filter(|it| has_flag(it, SHF_ALLOC)) {
            let start = if is_module { next } else { section.address() };
            let end = start.saturating_add(section.size());
            if is_module {
                shifts.resize(section.index().0, 0);
                shifts.push(start);
                next = end.saturating_add(GAP);
            }
            if has_flag(&section, SHF_EXECINSTR) {
                let name = section.name().unwrap_or_default();
                let freed = name.starts_with(".init") || !is_module && name == ".exit.text";
                code.push((start..end, freed));
            }
        }
        Layout { shifts, code }
    }

    pub fn address(&self, symbol: &object::Symbol) -> u64 {
        let shift = symbol.section_index().and_then(|it| self.shifts.get(it.0));
        symbol.address().wrapping_add(*shift.unwrap_or(&0))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code.iter().any(|(range, _)| range.contains(&address))
    }

    pub fn is_freed(&self, address: u64) -> bool {
        let mut code = self.code.iter();
        code.any(|(range, freed)| *freed && range.contains(&address))
    }

    /// The symbols of code, by address. The range of a mere label is empty.
    pub fn functions<'a>(&self, file: &object::File<'a>) -> Vec<Function<'a>> {
        let function = |symbol: object::Symbol<'a, '_>| {
            let start = self.address(&symbol);
            let name = symbol.name().ok().filter(|name| !name.is_empty())?;
            (!symbol.is_undefined() && self.is_code(start)).then(|| Function {
                name,
                range: start..start.saturating_add(symbol.size()),
                is_global: symbol.is_global(),
            })
        };
        let mut functions: Vec<_> = file.symbols().filter_map(function).collect();
        functions.sort_by_key(|function| function.range.start);
        functions
    }
}
