// SPDX-License-Identifier: MIT OR Apache-2.0

//! The regions of one monitor, and attaching them.

use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;

use super::details::By;
use super::forms::{is_path, is_syscall};
use super::span::{Region, Shape};
use super::symbols::Symbols;
use super::{advice, user};
use crate::abi;
use crate::backend::{Device, Point, Span, Terms};
use crate::error::{invalid, Error, Result};
use crate::layout::Layout;
use crate::reasons::{self, Refusal};

/// The regions of one monitor, whose passes count, and what is kept of them. They are numbered
/// from 0.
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
    by: Option<By>,
    max_groups: u32,
    worst: u32,
    tree: Option<u32>,
    above: Option<i64>,
    image: Option<PathBuf>,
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

    /// Also keeps a distribution for each key: see [`Monitor::groups`](crate::Monitor::groups).
    pub fn by(mut self, key: By) -> Self {
        self.by = Some(key);
        self
    }

    /// Makes room for this many keys, in all the regions. The default is 256, and the limit 4096.
    pub fn max_groups(mut self, keys: u32) -> Self {
        self.max_groups = keys;
        self
    }

    /// Also keeps this many of each region's dearest passes, by the first event; up to 1024. See
    /// [`Monitor::worst`](crate::Monitor::worst).
    pub fn worst(mut self, passes: u32) -> Self {
        self.worst = passes;
        self
    }

    /// Also keeps one [tree](crate::Monitor::tree) of the regions' callees. Calls deeper than
    /// `depth` count as their caller's own; 0 sets no limit.
    ///
    /// Every function of the kernel is probed meanwhile, so all of it runs more slowly.
    pub fn tree(mut self, depth: u32) -> Self {
        self.tree = Some(depth);
        self
    }

    /// [Records](Region::record) only the passes whose first event is greater than this.
    pub fn above(mut self, value: i64) -> Self {
        self.above = Some(value);
        self
    }

    /// Takes lines of source from this vmlinux or module's file, and not from the usual places.
    pub fn vmlinux(mut self, path: impl Into<PathBuf>) -> Self {
        self.image = Some(path.into());
        self
    }

    fn terms(&self) -> Result<Terms> {
        let flags = (u32::from(self.descendants) * abi::PMU_NOTIFY_ATTACH_DESCENDANTS)
            | (u32::from(self.on_exec) * abi::PMU_NOTIFY_ATTACH_ON_EXEC);
        let (flags, pid) = match self.process.map(i32::try_from) {
            None if flags == 0 => (0, 0),
            None => return Err(invalid("descendants and exec need a process", "name one")),
            Some(Ok(pid @ 1..)) => (flags | abi::PMU_NOTIFY_ATTACH_PROCESS, pid),
            Some(_) => return Err(reasons::explain(abi::PMU_NOTIFY_REASON_PID, libc::ESRCH)),
        };
        let (by, log2) = match self.by.map(By::encode) {
            None if self.max_groups == 0 => (abi::PMU_NOTIFY_BY_NOTHING, 0),
            None => {
                return Err(invalid(
                    "room for groups needs a key",
                    "say what to group by",
                ))
            }
            Some(by) => {
                by.ok_or_else(|| invalid("there is no such argument", "number them from 1 to 6"))?
            }
        };
        Ok(Terms {
            flags: flags
                | log2
                | self.tree.map_or(0, |_| abi::PMU_NOTIFY_ATTACH_TREE)
                | self.above.map_or(0, |_| abi::PMU_NOTIFY_ATTACH_ABOVE),
            pid,
            max_sleepers: self.max_sleepers,
            by,
            max_groups: self.max_groups,
            worst: self.worst,
            tree_depth: self.tree.unwrap_or(0),
            above: self.above.unwrap_or(0),
        })
    }

    /// `calibrated` has the counters for which a probe in a program is to be calibrated.
    fn spans(&self, calibrated: Option<&Layout>) -> Result<Vec<Span>> {
        let (symbols, mut known) = (Symbols::default(), HashMap::new());
        let keeps_arguments = self.by.is_some() || self.worst != 0;
        let span = |region: &Region| {
            let mut span = Span {
                flags: region.flags,
                ..Span::default()
            };
            match &region.shape {
                Shape::Function(text) if is_path(text) => {
                    let (point, twins) = user::resolve(text).map_err(|error| error.about(text))?;
                    span.points = [point, Point::default()];
                    span.costs = match (calibrated, known.entry(twins.short as usize)) {
                        (None, _) => Vec::new(),
                        (_, Entry::Occupied(costs)) => Vec::clone(costs.get()),
                        (Some(layout), Entry::Vacant(room)) => {
                            room.insert(user::costs(twins, layout)?).clone()
                        }
                    };
                }
                _ => span.points = region.resolve(&symbols, self.image.as_deref())?,
            }
            let [begin, _] = &span.points;
            if keeps_arguments
                && begin.kind == abi::PMU_NOTIFY_POINT_FUNCTION
                && is_syscall(&begin.name)
            {
                span.flags |= abi::PMU_NOTIFY_REGION_SYSCALL;
            }
            Ok(span)
        };
        self.regions.iter().map(span).collect()
    }

    /// Regions that only limit a monitor's overflows, `within`, measure none of its counters.
    pub(crate) fn attach(&self, device: &Device, layout: &Layout, within: bool) -> Result<()> {
        let (terms, measured) = (self.terms()?, (!within).then_some(layout));
        let joined = measured.map_or(0, Layout::joined);
        let attached = device.attach(&self.spans(measured)?, terms, joined);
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
