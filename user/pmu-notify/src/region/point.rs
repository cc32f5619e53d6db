// SPDX-License-Identifier: MIT OR Apache-2.0

//! From the name of a point to what the module takes.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs;

use super::advice::{check_form, Others};
use crate::error::invalid;
use crate::{abi, event, reasons, Error, ErrorKind, Result};

/// What stands for the kernel itself where a module is named.
pub(super) const KERNEL: &str = "vmlinux";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Point {
    kind: abi::pmu_notify_point_kind,
    name: String,
    value: u64,
}

impl Point {
    pub(super) fn marker(name: &str) -> Self {
        Self {
            kind: abi::PMU_NOTIFY_POINT_MARKER,
            name: name.into(),
            value: 0,
        }
    }

    pub(super) fn function(text: &str, symbols: &Symbols) -> Result<Self> {
        check_form(text, symbols)?;
        if text.contains('+') {
            return Err(invalid("a function takes no offset", "give two points"));
        }
        Self::symbol(abi::PMU_NOTIFY_POINT_FUNCTION, text, 0, symbols)
    }

    /// A tracepoint or an instruction.
    pub(super) fn parse(text: &str, symbols: &Symbols) -> Result<Self> {
        check_form(text, symbols)?;
        let kind = abi::PMU_NOTIFY_POINT_INSTRUCTION;
        if let Some((symbol, offset)) = text.split_once('+') {
            let malformed = || invalid("the offset is not a number", "write it as 16 or 0x10");
            let offset = hex(offset).or(offset.parse().ok()).ok_or_else(malformed)?;
            return Self::symbol(kind, symbol, offset, symbols);
        }
        let id = |(system, name)| event::tracepoint_id(system, name).ok()?;
        if let Some(value) = text.split_once(':').and_then(id) {
            let (kind, name) = (abi::PMU_NOTIFY_POINT_TRACEPOINT, String::new());
            return Ok(Self { kind, name, value });
        }
        Self::symbol(kind, text, 0, symbols)
    }

    fn symbol(kind: u32, text: &str, offset: u64, symbols: &Symbols) -> Result<Self> {
        let (name, value) = match hex(text) {
            Some(address) => (Some(String::new()), address.wrapping_add(offset)),
            None => (symbols.unique(text)?, offset),
        };
        let alone = kind == abi::PMU_NOTIFY_POINT_FUNCTION;
        match name {
            Some(name) => Ok(Self { kind, name, value }),
            None => Err(Others::here().explain(text, alone, symbols)?),
        }
    }

    /// The result borrows the name.
    pub(super) fn encode(&self) -> abi::pmu_notify_point {
        abi::pmu_notify_point {
            kind: self.kind,
            name_size: self.name.len().try_into().unwrap_or(u32::MAX),
            name: if self.name.is_empty() {
                0
            } else {
                self.name.as_ptr() as u64
            },
            value: self.value,
        }
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

pub(super) fn unknown(cause: impl Into<Cow<'static, str>>, remedy: impl Into<String>) -> Error {
    Error::new(ErrorKind::UnknownPoint, libc::ENOENT, cause, remedy.into())
}

/// `/proc/kallsyms`, read when first needed. The module cannot see that a name is ambiguous.
#[derive(Default)]
pub(super) struct Symbols(OnceCell<std::io::Result<String>>);

pub(super) struct Symbol<'a> {
    address: &'a str,
    pub(super) name: &'a str,
    pub(super) module: &'a str,
    pub(super) is_function: bool,
}

impl<'a> Symbol<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let (address, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
        let module = fields.next().map(|name| name.trim_matches(['[', ']']));
        Some(Symbol {
            address,
            name,
            module: module.unwrap_or(KERNEL),
            is_function: matches!(kind, "t" | "T" | "w" | "W"),
        })
    }
}

impl Symbols {
    fn table(&self) -> Result<&str> {
        let read = || fs::read("/proc/kallsyms").map(|all| String::from_utf8_lossy(&all).into());
        let table = self.0.get_or_init(read).as_deref();
        table.map_err(|error| Error::system("cannot read /proc/kallsyms", error))
    }

    pub(super) fn all(&self) -> Result<impl Iterator<Item = Symbol<'_>>> {
        Ok(self.table()?.lines().filter_map(Symbol::parse))
    }

    pub(super) fn functions(&self) -> Result<impl Iterator<Item = Symbol<'_>>> {
        Ok(self.all()?.filter(|symbol| symbol.is_function))
    }

    /// The functions whose names start with `prefix`.
    fn starting<'a>(&'a self, prefix: &str) -> Result<Vec<Symbol<'a>>> {
        let table = self.table()?;
        let parse = |(at, _): (usize, &str)| {
            let line = table[table[..at].rfind('\n').map_or(0, |end| end + 1)..]
                .lines()
                .next()?;
            Symbol::parse(line).filter(|it| it.is_function && it.name.starts_with(prefix))
        };
        Ok(table
            .match_indices(&format!(" {prefix}"))
            .filter_map(parse)
            .collect())
    }

    /// The name that the kernel knows the function `text` by, if there is one. Several are an error.
    pub(super) fn unique(&self, text: &str) -> Result<Option<String>> {
        let (module, name) = match text.split_once(':') {
            Some((module, name)) => (Some(module.replace('-', "_")), name),
            None => (None, text),
        };
        if name.is_empty() {
            return Err(reasons::explain(abi::PMU_NOTIFY_REASON_POINT, libc::EINVAL));
        }
        let mut found = self.starting(name)?;
        found.retain(|symbol| module.as_ref().is_none_or(|module| module == symbol.module));
        found.dedup_by(|a, b| std::ptr::eq(a.name, b.name));
        let (exact, others): (Vec<_>, Vec<_>) = found.iter().partition(|s| s.name == name);
        match exact[..] {
            [one] if one.module == KERNEL => Ok(Some(name.into())),
            [one] => Ok(Some(format!("{}:{name}", one.module))),
            [] => match others
                .iter()
                .find(|s| s.name[name.len()..].starts_with('.'))
            {
                Some(copy) => Err(unknown(
                    "the compiler has renamed this function",
                    format!("try {}", copy.name),
                )),
                None => Ok(None),
            },
            _ => Err(ambiguous(&exact)),
        }
    }
}

fn ambiguous(symbols: &[&Symbol<'_>]) -> Error {
    const SHOWN: usize = 8;
    let choice = |symbol: &&Symbol<'_>| match symbols
        .iter()
        .filter(|other| other.module == symbol.module)
        .count()
    {
        1 => format!("{}:{}", symbol.module, symbol.name),
        _ => format!("0x{}", symbol.address),
    };
    let choices: Vec<_> = symbols.iter().take(SHOWN).map(choice).collect();
    let more = if symbols.len() > SHOWN {
        ", or see /proc/kallsyms"
    } else {
        ""
    };
    Error::new(
        ErrorKind::AmbiguousPoint,
        libc::ENOTUNIQ,
        format!("{} functions have this name", symbols.len()),
        format!("choose one of {}{more}", choices.join(", ")),
    )
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::region) fn symbols() -> Symbols {
        let table = "ffff01 T vfs_read\nffff02 T vfs_readv\nffff03 t show\nffff04 t show\n\
            ffff05 t init\nffff06 t init\t[my_fs]\nffff07 d jiffies\nffff08 t copy.isra.0\n\
            ffff09 t only\t[my_fs]\nffff0a t t\n";
        Symbols(Ok(table.to_owned()).into())
    }

    fn parse(text: &str) -> Result<(String, u64)> {
        let point = Point::parse(text, &symbols())?;
        Ok((point.name, point.value))
    }

    #[test]
    fn points_resolve_to_one_function() {
        for (text, name, value) in [
            ("vfs_read", "vfs_read", 0),
            ("vfs_read+0x10", "vfs_read", 16),
            ("vmlinux:init+12", "init", 12),
            ("my-fs:init", "my_fs:init", 0),
            ("only", "my_fs:only", 0),
            ("t", "t", 0),
            ("0xffff03+4", "", 0xffff07),
        ] {
            assert_eq!(parse(text).unwrap(), (name.into(), value));
        }
    }

    #[test]
    fn bad_points_get_a_remedy() {
        use ErrorKind::*;
        for (text, kind, remedy) in [
            ("show", AmbiguousPoint, "0xffff03, 0xffff04"),
            ("init", AmbiguousPoint, "vmlinux:init, my_fs:init"),
            ("copy", UnknownPoint, "copy.isra.0"),
            ("jiffies", UnknownPoint, "function"),
            ("vfs_rea", UnknownPoint, "kallsyms"),
            ("my_fs:vfs_read", UnknownPoint, "vmlinux:vfs_read"),
            ("vfs_read+x", InvalidInput, "0x10"),
            ("", InvalidInput, "name"),
        ] {
            let error = parse(text).unwrap_err();
            assert_eq!(error.kind(), kind, "{text}");
            assert!(error.remedy().unwrap().contains(remedy), "{text}: {error}");
        }
    }
}
