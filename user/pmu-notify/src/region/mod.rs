// SPDX-License-Identifier: MIT OR Apache-2.0

//! Regions: what happens between two points in kernel code.

mod advice;
mod distribution;
mod marker;
mod point;
mod symbols;

pub use distribution::{Bucket, Distribution, Miss, NoSlot};
pub use marker::Marker;

use std::fmt;

use crate::abi;
use crate::backend::{Backend, Filter, Point};
use crate::error::{invalid, Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::reasons::{self, Refusal};
use symbols::Symbols;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Shape {
    Marker(String),
    Function(String),
    Between(String, String),
}

/// A stretch of kernel code to measure. Its names are looked up when it is attached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Region {
    shape: Shape,
    flags: u32,
}

impl Region {
    fn new(shape: Shape) -> Self {
        Self { shape, flags: 0 }
    }

    /// A region that kernel code has defined: `name` or `module:name`.
    pub fn marker(name: &str) -> Self {
        Self::new(Shape::Marker(name.into()))
    }

    /// A function from entry to return: `symbol`, `module:symbol` or an address such as `0xffff…`.
    ///
    /// The kernel's own code is the module `vmlinux`.
    pub fn function(name: &str) -> Self {
        Self::new(Shape::Function(name.into()))
    }

    /// From one point to another. Each is a tracepoint such as `sched:sched_switch`, or is named
    /// like a function, with an optional `+offset` in bytes.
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

    fn flag(mut self, flag: u32, on: bool) -> Self {
        self.flags = self.flags & !flag | if on { flag } else { 0 };
        self
    }

    /// The text of its first or its second point.
    fn text(&self, end: bool) -> &str {
        match &self.shape {
            Shape::Between(_, text) if end => text,
            Shape::Marker(text) | Shape::Function(text) | Shape::Between(text, _) => text,
        }
    }

    fn resolve(&self, symbols: &Symbols) -> Result<[Point; 2]> {
        let about = |text: &str, point: Result<Point>| point.map_err(|error| error.about(text));
        Ok(match &self.shape {
            Shape::Marker(name) => [Point::marker(name), Point::default()],
            Shape::Function(name) => [
                about(name, Point::function(name, symbols))?,
                Point::default(),
            ],
            Shape::Between(begin, end) => [
                about(begin, Point::parse(begin, symbols))?,
                about(end, Point::parse(end, symbols))?,
            ],
        })
    }
}

/// Its name, or `BEGIN..END`.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Shape::Marker(name) | Shape::Function(name) => f.write_str(name),
            Shape::Between(begin, end) => write!(f, "{begin}..{end}"),
        }
    }
}

/// The regions of one monitor, and whose passes count. They are numbered from 0.
///
/// ```no_run
#[doc = concat!("# ", include_str!("../../tests/doc/regions.rs"))]
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Regions {
    regions: Vec<Region>,
    process: Option<u32>,
    descendants: bool,
    on_exec: bool,
    max_sleepers: u32,
}

impl Regions {
    /// No regions yet, and every task's passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a region.
    pub fn region(mut self, region: Region) -> Self {
        self.regions.push(region);
        self
    }

    /// Counts only this process's passes, and those of interrupts that land in it.
    pub fn process(mut self, pid: u32) -> Self {
        self.process = Some(pid);
        self
    }

    /// With a process: counts its descendants too, existing and later.
    pub fn descendants(mut self, follow: bool) -> Self {
        self.descendants = follow;
        self
    }

    /// With a process: counts nothing until its next `exec`.
    pub fn on_exec(mut self, wait: bool) -> Self {
        self.on_exec = wait;
        self
    }

    /// Makes room for this many tasks to be off their CPU in mid-pass. The default is 4096.
    pub fn max_sleepers(mut self, tasks: u32) -> Self {
        self.max_sleepers = tasks;
        self
    }

    fn filter(&self) -> Result<Filter> {
        let flags = (u32::from(self.descendants) * abi::PMU_NOTIFY_ATTACH_DESCENDANTS)
            | (u32::from(self.on_exec) * abi::PMU_NOTIFY_ATTACH_ON_EXEC);
        let (flags, pid) = match self.process.map(i32::try_from) {
            None if flags == 0 => (0, 0),
            None => return Err(invalid("descendants and exec need a process", "name one")),
            Some(Ok(pid @ 1..)) => (flags | abi::PMU_NOTIFY_ATTACH_PROCESS, pid),
            Some(_) => return Err(reasons::explain(abi::PMU_NOTIFY_REASON_PID, libc::ESRCH)),
        };
        Ok(Filter {
            flags,
            pid,
            max_sleepers: self.max_sleepers,
        })
    }

    pub(crate) fn attach(&self, backend: &Backend, layout: &Layout) -> Result<()> {
        let (filter, symbols) = (self.filter()?, Symbols::default());
        let resolve = |region: &Region| Ok((region.resolve(&symbols)?, region.flags));
        let regions: Vec<_> = self.regions.iter().map(resolve).collect::<Result<_>>()?;
        let attached = backend.attach(&regions, filter, layout.joined());
        attached.map_err(|why| self.explain(why).unwrap_or_else(|| layout.explain(why)))
    }

    /// Puts a refusal in words, if it is about one of the points.
    fn explain(&self, refusal: Refusal) -> Option<Error> {
        let about_point = abi::PMU_NOTIFY_REASON_POINT..abi::PMU_NOTIFY_REASON_REGIONS;
        let index = refusal
            .index
            .filter(|_| about_point.contains(&refusal.reason))?;
        let region = self.regions.get(index / 2)?;
        let is_probe_event = refusal.reason == abi::PMU_NOTIFY_REASON_PROBE_EVENT;
        let mut error = Error::from(refusal);
        if is_probe_event {
            error = advice::name_the_places(error, [region.text(false), region.text(true)]);
        }
        Some(error.about(region.text(index % 2 == 1)))
    }
}
