// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a function's name to its place in the file of a program or a library.

use crate::elf::{has_flag, Elf};
use crate::error::{Error, Result};
use crate::search::System;
use object::read::elf::{ElfFile, FileHeader};
use object::{elf, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolFlags};
use std::collections::BTreeSet;
use std::path::Path;

/// Where a function starts in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserFunction {
    /// From the start of the file, as a uprobe takes it.
    pub offset: u64,
    /// Its first instructions, and zeros if it is shorter than this.
    pub first_bytes: [u8; 16],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Function,
    Ifunc,
    Data,
    Import,
}

struct Symbol<'a> {
    name: &'a str,
    version: Option<Version<'a>>,
    kind: Kind,
    address: u64,
    size: u64,
}

#[derive(Clone, Copy)]
struct Version<'a> {
    name: &'a str,
    /// Only programs that were linked before the default came use it.
    is_old: bool,
}

impl Symbol<'_> {
    fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Ifunc)
    }

    fn is_old(&self) -> bool {
        self.version.is_some_and(|version| version.is_old)
    }

    fn is_called(&self, text: &str) -> bool {
        let (name, version) = split_version(text);
        let own = self.version.map(|it| it.name);
        self.name == name && version.is_none_or(|it| own == Some(it.name))
    }
}

/// Finds a function by its symbol, in the file or in its separate debug file. Of several versions
/// it takes the default, unless `name` is `NAME@VERSION`.
pub fn function_in(path: &Path, name: &str) -> Result<UserFunction> {
    let elf = Elf::open(path)?;
    let file = elf.parse()?;
    let not_program = |what| Error::NotProgram {
        path: path.into(),
        what,
    };
    match file.kind() {
        ObjectKind::Executable | ObjectKind::Dynamic => {}
        ObjectKind::Relocatable => return Err(not_program("an object file or a kernel module")),
        _ => return Err(not_program("a core dump or the like")),
    }
    if file.section_by_name(".go.buildinfo").is_some() {
        return Err(Error::Go { path: path.into() });
    }
    let mut all = symbols(&file);
    let is_known = elf.has_symbols || all.iter().any(|it| it.is_code() && it.is_called(name));
    let debug = (!is_known).then(|| System::at("/").debug_file(&elf));
    let debug = debug.flatten();
    if let Some(debug) = &debug {
        all.extend(symbols(&debug.parse()?));
    }
    let symbol = choose(&all, path, name, !elf.has_symbols && debug.is_none())?;
    let place = file.sections().find_map(|section| {
        let within = symbol.address.checked_sub(section.address())?;
        let (start, size) = section.file_range()?;
        let holds = has_flag(&section, elf::SHF_EXECINSTR) && within < size;
        holds.then(|| (start.saturating_add(within), size - within))
    });
    let (offset, room) = place.ok_or_else(|| not_program("a debug file, without the code"))?;
    let size = if symbol.size == 0 { room } else { symbol.size };
    let mut first_bytes = [0; 16];
    let length = first_bytes.len().min(size.min(room) as usize);
    let code = elf.bytes.get(offset as usize..);
    let code = code.and_then(|code| code.get(..length));
    first_bytes[..length].copy_from_slice(code.ok_or_else(|| elf.damaged("its code is cut off"))?);
    Ok(UserFunction {
        offset,
        first_bytes,
    })
}

fn choose<'a>(
    all: &'a [Symbol<'a>],
    path: &Path,
    name: &str,
    stripped: bool,
) -> Result<&'a Symbol<'a>> {
    let named: Vec<_> = all.iter().filter(|it| it.is_called(name)).collect();
    let mut code: Vec<_> = named.iter().filter(|it| it.is_code()).collect();
    if code.iter().any(|it| !it.is_old()) {
        code.retain(|it| !it.is_old());
    }
    code.sort_by_key(|it| (it.address, it.version.is_none()));
    code.dedup_by_key(|it| it.address);
    let has = |kind| named.iter().any(|it| it.kind == kind);
    let (path, name) = (path.into(), name.to_owned());
    Err(match code[..] {
        [one] if one.kind == Kind::Function => return Ok(one),
        [_] => Error::Ifunc { path, name },
        [] if has(Kind::Data) => Error::Data { path, name },
        [] if has(Kind::Import) => Error::Import { path, name },
        [] => Error::UnknownFunction {
            near: near(all, &name),
            path,
            name,
            stripped,
        },
        _ => {
            let which = code.iter().map(|it| match it.version {
                Some(version) => format!("{}@{}", it.name, version.name),
                None => format!("at {:#x}", it.address),
            });
            let which = which.collect();
            Error::SeveralFunctions { path, name, which }
        }
    })
}

/// What the compiler may have made of a name, or else the names that are a slip away from it.
fn near(all: &[Symbol], typed: &str) -> Vec<String> {
    let typed = split_version(typed).0;
    let functions = all.iter().filter(|it| it.is_code());
    let names: BTreeSet<_> = functions.map(|it| it.name).collect();
    let parts: Vec<_> = typed
        .split("::")
        .map(|it| format!("{}{it}", it.len()))
        .collect();
    let (mangled, copy) = (parts.concat(), format!("{typed}."));
    let distance = |name: &str| {
        let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
        if name.starts_with(&copy) || is_mangled && name.contains(&mangled) {
            return Some(0);
        }
        let most = 1 + typed.len() / 4;
        let close = name.len().abs_diff(typed.len()) <= most;
        let distance = close.then(|| strsim::osa_distance(typed, name));
        distance.filter(|&distance| distance <= most)
    };
    let scored = names.into_iter().filter_map(|it| Some((distance(it)?, it)));
    let scored: Vec<_> = scored.collect();
    let least = scored.iter().map(|it| it.0).min();
    let nearest = scored.iter().filter(|it| Some(it.0) == least);
    nearest.map(|it| it.1.into()).collect()
}

/// `.symtab` spells a default version `NAME@@VERSION`, and an old one `NAME@VERSION`.
fn split_version(text: &str) -> (&str, Option<Version<'_>>) {
    let Some((name, version)) = text.split_once('@') else {
        return (text, None);
    };
    let version = Version {
        name: version.trim_start_matches('@'),
        is_old: !version.starts_with('@'),
    };
    (name, Some(version))
}

/// `.dynsym` keeps versions in a table of their own. This has one for each symbol's index.
fn dynamic_versions<'a, H: FileHeader>(file: &ElfFile<'a, H>) -> Vec<Option<Version<'a>>> {
    let table = file.elf_section_table();
    let Ok(Some(versions)) = table.versions(file.endian(), file.data()) else {
        return Vec::new();
    };
    let version = |index| {
        let index = versions.version_index(file.endian(), object::SymbolIndex(index));
        Some(Version {
            name: std::str::from_utf8(versions.version(index).ok()??.name()).ok()?,
            is_old: index.is_hidden(),
        })
    };
    let count = file.elf_dynamic_symbol_table().len();
    (0..count).map(version).collect()
}

fn symbols<'a>(file: &object::File<'a>) -> Vec<Symbol<'a>> {
    let versions = match file {
        object::File::Elf32(file) => dynamic_versions(file),
        object::File::Elf64(file) => dynamic_versions(file),
        _ => Vec::new(),
    };
    let describe = |symbol: object::Symbol<'a, '_>, version: Option<Version<'a>>| {
        let SymbolFlags::Elf { st_info, .. } = symbol.flags() else {
            return None;
        };
        let section = symbol.section_index();
        let section = section.and_then(|index| file.section_by_index(index).ok());
        let in_code = section.is_some_and(|it| has_flag(&it, elf::SHF_EXECINSTR));
        let kind = match st_info & 0xf {
            elf::STT_FILE | elf::STT_SECTION => return None,
            _ if symbol.is_undefined() => Kind::Import,
            elf::STT_GNU_IFUNC => Kind::Ifunc,
            elf::STT_FUNC | elf::STT_NOTYPE if in_code => Kind::Function,
            _ => Kind::Data,
        };
        let (name, spelled) = split_version(symbol.name().ok().filter(|it| !it.is_empty())?);
        Some(Symbol {
            name,
            version: version.or(spelled),
            kind,
            address: symbol.address(),
            size: symbol.size(),
        })
    };
    let dynamic = file.dynamic_symbols().filter_map(|symbol| {
        let version = versions.get(symbol.index().0).copied().flatten();
        describe(symbol, version)
    });
    let others = file.symbols().filter_map(|symbol| describe(symbol, None));
    dynamic.chain(others).collect()
}
