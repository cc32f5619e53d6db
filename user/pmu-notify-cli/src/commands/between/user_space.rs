// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tells a function of the measured program from a misspelt one of the kernel.

use object::read::ReadCache;
use object::{Object, ObjectSymbol, SymbolKind};
use std::ffi::CString;
use std::fs::File;
use std::path::Path;

/// Whether the program has this function, or takes it from a library.
fn is_in(program: &Path, name: &str) -> Option<bool> {
    let data = ReadCache::new(File::open(program).ok()?);
    let file = object::File::parse(&data).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|it| it.kind() == SymbolKind::Text && it.name() == Ok(name)))
}

fn is_in_the_c_library(name: &str) -> bool {
    let Ok(name) = CString::new(name) else {
        return false;
    };
    // SAFETY: `name` ends with a null byte, and the address is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null()
}

/// What in user space has a function of this name.
pub fn owner(name: &str, program: Option<&Path>) -> Option<String> {
    match program.filter(|program| is_in(program, name) == Some(true)) {
        Some(program) => Some(program.display().to_string()),
        None => is_in_the_c_library(name).then(|| "the C library".into()),
    }
}
