// SPDX-License-Identifier: MIT OR Apache-2.0

//! One region, as the user names it.

use std::fmt;
use std::path::Path;

use super::forms::is_path;
use super::marker::Marker;
use super::symbols::{split_module, Symbols};
use crate::abi;
use crate::backend::Point;
use crate::error::{ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Marker(String),
    Function(String),
    /// A function that has been looked up already, and the name to show.
    Found(String, Point),
    Between(String, String),
}

/// A stretch of code to measure. Its names are looked up when it is attached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Region {
    pub(super) shape: Shape,
    pub(super) flags: u32,
}

/// One of the symbols into which the compiler has turned a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// Such as `vfs_open.part.0`.
    pub symbol: String,
    /// Whether each call of it is a pass.
    pub covered: bool,
}

impl Region {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, flags: 0 }
    }

    /// A region that kernel code has defined: `name` or `module:name`.
    pub fn marker(name: &str) -> Self {
        Self::new(Shape::Marker(name.into()))
    }

    /// A function from entry to return: `symbol`, `module:symbol`, `syscall:name`, an address such
    /// as `0xffff…`, or `/path:symbol` in a program or library.
    ///
    /// The kernel's own code is the module `vmlinux`.
    pub fn function(name: &str) -> Self {
        Self::new(Shape::Function(name.into()))
    }

    /// From one point to another. Each is a tracepoint such as `sched:sched_switch`, a line such as
    /// `fs/read_write.c:560`, or is named like a kernel function, with an optional `+offset` in
    /// bytes or `%return`.
    pub fn between(begin: &str, end: &str) -> Self {
        Self::new(Shape::Between(begin.into(), end.into()))
    }

    /// The marker of that name if there is one now, and otherwise the function.
    pub fn named(name: &str) -> Result<Self> {
        match Marker::list()?.iter().any(|marker| marker.is_called(name)) {
            true => Ok(Self::marker(name)),
            false => Ok(Self::function(name)),
        }
    }

    /// Whether it is a marker, and a function has the same name. [`named`](Self::named) would
    /// never choose that function.
    pub fn hides_function(&self) -> bool {
        let Shape::Marker(name) = &self.shape else {
            return false;
        };
        match Symbols::default().unique(name) {
            Ok(found) => found.is_some(),
            Err(error) => error.kind() == ErrorKind::AmbiguousPoint,
        }
    }

    /// If it is a kernel function that the compiler has split or renamed, its symbols. Otherwise,
    /// and for what a pattern has matched, none.
    pub fn parts(&self) -> Result<Vec<Part>> {
        let (Shape::Function(name), symbols) = (&self.shape, Symbols::default()) else {
            return Ok(Vec::new());
        };
        if is_path(name) {
            return Ok(Vec::new());
        }
        let (family, chosen) = (symbols.family(name)?, symbols.unique(name)?);
        let is_changed = family.iter().any(|it| it.name != split_module(name).1);
        let parts = family.iter().filter(|_| is_changed).map(|it| Part {
            symbol: it.name.into(),
            covered: Some(it.full_name()) == chosen,
        });
        Ok(parts.collect())
    }

    /// Also writes a [`Pass`](crate::Pass) to the rings for each pass. Marks are always written.
    pub fn record(self, record: bool) -> Self {
        self.flag(abi::PMU_NOTIFY_REGION_RECORD, record)
    }

    /// For a marker: accepts that its module is not loaded yet.
    pub fn wait(self, wait: bool) -> Self {
        self.flag(abi::PMU_NOTIFY_REGION_WAIT, wait)
    }

    /// Between two points: a second begin nests, where by default it abandons the first.
    pub fn recursive(self, recursive: bool) -> Self {
        self.flag(abi::PMU_NOTIFY_REGION_RECURSIVE, recursive)
    }

    /// Accepts that the kernel allows no probe there. Its
    /// [distribution](crate::Distribution::refusal) then says why.
    pub(super) fn optional(self) -> Self {
        self.flag(abi::PMU_NOTIFY_REGION_OPTIONAL, true)
    }

    fn flag(mut self, flag: u32, on: bool) -> Self {
        self.flags = self.flags & !flag | if on { flag } else { 0 };
        self
    }

    /// The text of its first or its second point.
    pub(super) fn text(&self, end: bool) -> &str {
        match &self.shape {
            Shape::Between(_, text) if end => text,
            Shape::Marker(text)
            | Shape::Function(text)
            | Shape::Found(text, _)
            | Shape::Between(text, _) => text,
        }
    }

    /// For kernel code.
    pub(super) fn resolve(&self, symbols: &Symbols, image: Option<&Path>) -> Result<[Point; 2]> {
        let about = |text: &str, point: Result<Point>| point.map_err(|error| error.about(text));
        Ok(match &self.shape {
            Shape::Marker(name) => [Point::marker(name), Point::default()],
            Shape::Found(_, point) => [point.clone(), Point::default()],
            Shape::Function(name) => [
                about(name, Point::function(name, symbols))?,
                Point::default(),
            ],
            Shape::Between(begin, end) => [
                about(begin, Point::parse(begin, symbols, image))?,
                about(end, Point::parse(end, symbols, image))?,
            ],
        })
    }
}

/// Its name, or `BEGIN..END`.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Shape::Between(begin, end) => write!(f, "{begin}..{end}"),
            _ => f.write_str(self.text(false)),
        }
    }
}
