// SPDX-License-Identifier: MIT OR Apache-2.0

//! A table of functions, and their names as people write them.

use std::ops::Range;

/// Symbols, sorted by address.
#[derive(Default)]
pub struct SymbolTable(Vec<(Range<u64>, Box<str>)>);

impl SymbolTable {
    /// Of several symbols at one address, the first one given is kept.
    pub fn new(mut symbols: Vec<(Range<u64>, Box<str>)>) -> Self {
        symbols.sort_by_key(|(range, _)| range.start);
        symbols.dedup_by_key(|(range, _)| range.start);
        SymbolTable(symbols)
    }

    /// Parses the `START SIZE NAME` lines that JITs leave in `/tmp/perf-PID.map`.
    pub fn from_jit_map(text: &str) -> Self {
        let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        let symbol = |line: &str| {
            let mut words = line.splitn(3, ' ');
            let (start, size) = (hex(words.next()?)?, hex(words.next()?)?);
            Some((start..start.checked_add(size)?, words.next()?.into()))
        };
        Self::new(text.lines().rev().filter_map(symbol).collect())
    }

    /// The name of the function that holds an address, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let (name, offset) = self.find_mangled(address)?;
        Some((demangle(name), offset))
    }

    /// The same, with the name as the linker has it.
    pub fn find_mangled(&self, address: u64) -> Option<(&str, u64)> {
        let after = self.0.partition_point(|(range, _)| range.start <= address);
        let (range, name) = &self.0[after.checked_sub(1)?];
        range
            .contains(&address)
            .then(|| (&**name, address - range.start))
    }
}

fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let cpp = || {
        cpp_demangle::Symbol::new(name)
            .ok()?
            .demangle(&options)
            .ok()
    };
    let demangled = name.starts_with("_Z").then(cpp).flatten();
    demangled.unwrap_or_else(|| name.to_owned())
}

/// Among aliases, the name that a programmer would write sorts first.
pub fn obscurity(name: &str, global: bool) -> (bool, usize) {
    (
        !global,
        name.bytes().take_while(|&byte| byte == b'_').count(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_between_symbols_has_no_name() {
        let table = SymbolTable::from_jit_map("10 8 old\njunk\n0x10 8 a b\n20 4 _ZN1n1fEi\n");
        assert_eq!(table.find(0x17), Some(("a b".into(), 7)));
        assert_eq!(table.find(0x20), Some(("n::f".into(), 0)));
        assert_eq!((table.find(0xf), table.find(0x18)), (None, None));
    }
}
