// SPDX-License-Identifier: MIT OR Apache-2.0

//! From the name of a point to what the module takes.

use std::path::Path;

use super::advice::{check_form, Others};
use super::forms::{line_of, without_syscall};
use super::symbols::{unknown, Symbols, KERNEL};
use crate::backend::Point;
use crate::error::{invalid, Error, ErrorKind, Result};
use crate::{abi, event};
use pmu_notify_debuginfo::KernelPlace;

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

    /// A tracepoint, an instruction or a return. `image` has the lines of the kernel or a module.
    pub(super) fn parse(text: &str, symbols: &Symbols, image: Option<&Path>) -> Result<Self> {
        if let Some(function) = text.strip_suffix("%return") {
            let kind = abi::PMU_NOTIFY_POINT_RETURN;
            return Self::function(function, symbols).map(|point| Self { kind, ..point });
        }
        if let Some((file, line)) = line_of(text) {
            return Self::line(file, line, symbols, image);
        }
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

    fn line(file: &str, line: u32, symbols: &Symbols, image: Option<&Path>) -> Result<Self> {
        const SHOWN: usize = 8;
        let places = pmu_notify_debuginfo::places_of_line(file, line, image);
        let places = places.map_err(|error| unknown(error.to_string(), ""))?;
        let owner =
            |it: &KernelPlace| format!("{}:{}", it.module.as_deref().unwrap_or(KERNEL), it.symbol);
        if let [place] = &places[..] {
            return Self::symbol(
                abi::PMU_NOTIFY_POINT_INSTRUCTION,
                &owner(place),
                place.offset,
                symbols,
            );
        }
        let choices = places
            .iter()
            .take(SHOWN)
            .map(|it| format!("{}+{:#x}", owner(it), it.offset));
        Err(Error::new(
            ErrorKind::AmbiguousPoint,
            libc::ENOTUNIQ,
            format!("the compiler has made {} copies of this line", places.len()),
            format!("choose one, such as {}", Vec::from_iter(choices).join(", ")),
        ))
    }

    fn symbol(kind: u32, text: &str, offset: u64, symbols: &Symbols) -> Result<Self> {
        let text = &*without_syscall(text, symbols)?;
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
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::region::symbols::tests::symbols;

    fn parse(text: &str) -> Result<(String, u64)> {
        let point = Point::parse(text, &symbols(), None)?;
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
            ("copy", "copy.isra.0", 0),
            ("vfs_readv%return", "vfs_readv", 0),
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
            ("twice", AmbiguousPoint, "vmlinux:twice.constprop.1"),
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
