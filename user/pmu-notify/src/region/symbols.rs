// SPDX-License-Identifier: MIT OR Apache-2.0

//! The kernel's symbols, by name.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs;

use crate::error::{Error, ErrorKind, Result};
use crate::{abi, reasons};

/// What stands for the kernel itself where a module is named.
pub(super) const KERNEL: &str = "vmlinux";

pub(super) fn unknown(cause: impl Into<Cow<'static, str>>, remedy: impl Into<String>) -> Error {
    Error::new(ErrorKind::UnknownPoint, libc::ENOENT, cause, remedy.into())
}

/// `/proc/kallsyms`, read when first needed. The module cannot see that a name is ambiguous.
#[derive(Default)]
pub(super) struct Symbols(OnceCell<std::io::Result<String>>);

pub(super) struct Symbol<'a> {
    pub(super) address: &'a str,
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

    /// As the module takes it.
    pub(super) fn full_name(&self) -> String {
        match self.module {
            KERNEL => self.name.into(),
            module => format!("{module}:{}", self.name),
        }
    }

    /// Whether calls go to it. Padding, local labels and a function's cold half also have symbols.
    pub(super) fn is_entry(&self) -> bool {
        let is_label = ["$", ".", "__pfx_", "__cfi_"]
            .iter()
            .any(|start| self.name.starts_with(start));
        self.is_function
            && !is_label
            && !self.name.split('.').skip(1).any(|suffix| suffix == "cold")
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

    /// The function `text`, and the copies and parts that the compiler has made of it.
    pub(super) fn family(&self, text: &str) -> Result<Vec<Symbol<'_>>> {
        let (module, name) = split_module(text);
        if name.is_empty() {
            return Err(reasons::explain(abi::PMU_NOTIFY_REASON_POINT, libc::EINVAL));
        }
        let mut found = self.starting(name)?;
        found.retain(|symbol| module.as_ref().is_none_or(|module| module == symbol.module));
        found.retain(|it| {
            it.name == name || it.name[name.len()..].starts_with('.') && it.is_entry()
        });
        found.dedup_by(|a, b| std::ptr::eq(a.name, b.name));
        Ok(found)
    }

    /// The name that the kernel knows the function `text` by, if there is one. Several are an error.
    pub(super) fn unique(&self, text: &str) -> Result<Option<String>> {
        let (found, name) = (self.family(text)?, split_module(text).1);
        let (exact, copies): (Vec<_>, Vec<_>) = found.iter().partition(|s| s.name == name);
        match (&exact[..], &copies[..]) {
            ([], []) => Ok(None),
            ([one], _) | ([], [one]) => Ok(Some(one.full_name())),
            ([], _) => Err(ambiguous(&copies)),
            _ => Err(ambiguous(&exact)),
        }
    }
}

/// Takes `module:name` apart.
pub(super) fn split_module(text: &str) -> (Option<String>, &str) {
    match text.split_once(':') {
        Some((module, name)) => (Some(module.replace('-', "_")), name),
        None => (None, text),
    }
}

fn ambiguous(symbols: &[&Symbol<'_>]) -> Error {
    const SHOWN: usize = 8;
    let choice = |symbol: &&Symbol<'_>| match symbols
        .iter()
        .filter(|other| (other.module, other.name) == (symbol.module, symbol.name))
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

    pub(crate) fn symbols() -> Symbols {
        let table = "ffff01 T vfs_read\nffff02 T vfs_readv\nffff03 t show\nffff04 t show\n\
            ffff05 t init\nffff06 t init\t[my_fs]\nffff07 d jiffies\nffff08 t copy.isra.0\n\
            ffff09 t only\t[my_fs]\nffff0a t t\nffff0b t vfs_readv.part.0\nffff0c t vfs_readv.cold\n\
            ffff0d t __pfx_vfs_read\nffff0e t twice.constprop.0\nffff0f t twice.constprop.1\n";
        Symbols(Ok(table.to_owned()).into())
    }
}
