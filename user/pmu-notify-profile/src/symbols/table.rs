// SPDX-License-Identifier: MIT OR Apache-2.0

//! A table of functions, and their names as people write them.

use cpp_demangle::DemangleOptions;
use pmu_notify_debuginfo::Symbol;
use std::borrow::Cow;
use std::ops::Range;

/// Symbols, sorted by address.
#[derive(Default)]
pub struct SymbolTable {
    /// Each with the place of its name in `names`.
    symbols: Vec<(Range<u64>, Range<usize>)>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// Adds a symbol that starts after the others.
    pub fn push(&mut self, range: Range<u64>, name: &[u8]) {
        let start = self.names.len();
        self.names.extend(name);
        self.symbols.push((range, start..self.names.len()));
    }

    /// A file's functions, or its variables, each under the best of its names.
    pub fn of_file(symbols: &[Symbol], is_code: bool) -> Self {
        let mut kept: Vec<_> = symbols.iter().filter(|it| it.is_code == is_code).collect();
        kept.sort_by_key(|it| it.range.start);
        let rank = |it: &&&Symbol| (!it.is_sized, it.is_weak, obscurity(&it.name, it.is_global));
        let mut table = Self::default();
        for aliases in kept.chunk_by(|a, b| a.range.start == b.range.start) {
            let best = aliases.iter().min_by_key(rank).unwrap_or(&aliases[0]);
            table.push(best.range.clone(), &best.name);
        }
        table
    }

    /// The name of the symbol that holds an address, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let (name, offset) = self.find_mangled(address)?;
        Some((demangle(&name), offset))
    }

    /// The same, with the name as the linker has it.
    pub fn find_mangled(&self, address: u64) -> Option<(Cow<'_, str>, u64)> {
        let after = self.symbols.partition_point(|it| it.0.start <= address);
        let (range, name) = &self.symbols[after.checked_sub(1)?];
        let name = range
            .contains(&address)
            .then(|| &self.names[name.clone()])?;
        Some((String::from_utf8_lossy(name), address - range.start))
    }
}

pub fn demangle(name: &str) -> String {
    if let Some(target) = name.strip_suffix("@plt") {
        return demangle(target) + "@plt";
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = name
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(name));
    let demangled = cpp.and_then(|it| it.ok()?.demangle(&options).ok());
    demangled.unwrap_or_else(|| name.to_owned())
}

/// Among aliases, the name that a programmer would write sorts first.
pub fn obscurity(name: &[u8], global: bool) -> (bool, usize) {
    let underscores = name.iter().take_while(|&&byte| byte == b'_');
    (!global, underscores.count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_between_symbols_has_no_name() {
        let mut table = SymbolTable::default();
        table.push(0x10..0x18, b"a b");
        table.push(0x20..0x24, b"_ZN1n1fEi@plt");
        assert_eq!(table.find(0x17), Some(("a b".into(), 7)));
        assert_eq!(table.find(0x20), Some(("n::f@plt".into(), 0)));
        assert_eq!((table.find(0xf), table.find(0x18)), (None, None));
    }
}
