// SPDX-License-Identifier: MIT OR Apache-2.0

//! A file's functions and variables.

use crate::elf::has_flag;
use crate::layout::Layout;
use object::{elf, Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::borrow::Cow;
use std::ops::Range;

/// A function or a variable.
pub struct Symbol<'a> {
    /// As the linker has it.
    pub name: Cow<'a, [u8]>,
    /// Without a size, it runs to the end of its section.
    pub range: Range<u64>,
    /// Otherwise it is a variable.
    pub is_code: bool,
    /// Whether it has a size.
    pub is_sized: bool,
    /// Whether another could have replaced it.
    pub is_weak: bool,
    /// Whether other files can see it.
    pub is_global: bool,
}

/// Those of both its tables.
pub fn of<'a>(file: &object::File<'a>) -> Vec<Symbol<'a>> {
    let layout = Layout::new(file);
    let all = file.symbols().chain(file.dynamic_symbols());
    all.filter_map(|it| symbol(file, &layout, it)).collect()
}

fn symbol<'a>(
    file: &object::File<'a>,
    layout: &Layout,
    symbol: object::Symbol<'a, '_>,
) -> Option<Symbol<'a>> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let is_code = has_flag(&section, elf::SHF_EXECINSTR);
    let is_wanted = match symbol.kind() {
        SymbolKind::Text => is_code,
        SymbolKind::Data => !is_code && symbol.size() > 0 && has_flag(&section, elf::SHF_ALLOC),
        // Assembly often gives no kind, and no size.
        _ => is_code && symbol.is_global(),
    };
    let name = is_wanted.then(|| symbol.name_bytes().ok())??;
    let section_end = section.address().saturating_add(section.size());
    let size = match symbol.size() {
        // The symbols that would end it have been stripped.
        0 if file.symbol_table().is_none() => return None,
        0 => section_end.saturating_sub(symbol.address()),
        size => size,
    };
    let start = layout.address(&symbol);
    (!name.is_empty()).then(|| Symbol {
        name: name.into(),
        range: start..start.saturating_add(size),
        is_code,
        is_sized: symbol.size() > 0,
        is_weak: symbol.is_weak(),
        is_global: symbol.is_global(),
    })
}
