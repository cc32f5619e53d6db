// SPDX-License-Identifier: MIT OR Apache-2.0

//! Regions: what happens between two points in kernel code.

mod advice;
mod distribution;
mod point;
mod record;

pub use distribution::{Bucket, Distribution, Miss, NoSlot};
pub use record::{Mark, Pass};

use std::fmt;

use crate::device::{Device, Refusal};
use crate::error::invalid;
use crate::{abi, reasons, Error, ErrorKind, Monitor, Result};
use point::{Point, Symbols};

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
        Ok(
            if Marker::list()?.iter().any(|marker| marker.is_called(name)) {
                Self::marker(name)
            } else {
                Self::function(name)
            },
        )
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

    /// Also writes a [`Pass`] to the rings for each pass. Marks are written in any case.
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
/// use pmu_notify::{Builder, Region, Regions, Target};
///
/// let monitor = Builder::new().count("instructions".parse()?).target(Target::AllCpus).open()?;
/// monitor.attach(&Regions::new().region(Region::function("vfs_read")))?;
/// monitor.measure(|| std::fs::read("/etc/passwd"))?;
/// let reads = monitor.distribution(0, 0)?;
/// println!("{} passes, median {:?}", reads.passes(), reads.median());
/// # Ok::<(), pmu_notify::Error>(())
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

    /// The ioctl's flags and pid.
    fn filter(&self) -> Result<(u32, i32)> {
        let flag = |on: bool, flag: u32| if on { flag } else { 0 };
        let flags = flag(self.descendants, abi::PMU_NOTIFY_ATTACH_DESCENDANTS)
            | flag(self.on_exec, abi::PMU_NOTIFY_ATTACH_ON_EXEC);
        match self.process.map(i32::try_from) {
            None if flags == 0 => Ok((0, 0)),
            None => Err(invalid("descendants and exec need a process", "name one")),
            Some(Ok(pid @ 1..)) => Ok((flags | abi::PMU_NOTIFY_ATTACH_PROCESS, pid)),
            Some(_) => Err(reasons::explain(abi::PMU_NOTIFY_REASON_PID, libc::ESRCH)),
        }
    }

    /// Puts a refusal in words, if it is about one of the points.
    fn explain(&self, refusal: Refusal) -> Option<Error> {
        let about_point = abi::PMU_NOTIFY_REASON_POINT..abi::PMU_NOTIFY_REASON_REGIONS;
        let index = refusal
            .counter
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

impl Monitor {
    /// Gives the monitor its regions, once. Starting, stopping and resetting then act on them too.
    ///
    /// It must be stopped, its target must be CPUs, and its events must have no period. Passes and
    /// marks are recorded only if it has rings: see [`Builder::ring_size`](crate::Builder::ring_size).
    pub fn attach(&self, regions: &Regions) -> Result<()> {
        let (flags, pid) = regions.filter()?;
        let symbols = Symbols::default();
        let resolve = |region: &Region| region.resolve(&symbols);
        let points = regions
            .regions
            .iter()
            .map(resolve)
            .collect::<Result<Vec<_>>>()?;
        let encode = |([begin, end], region): (&[Point; 2], &Region)| abi::pmu_notify_region {
            begin: begin.encode(),
            end: end.encode(),
            flags: region.flags,
            reserved: 0,
        };
        let raw: Vec<_> = points.iter().zip(&regions.regions).map(encode).collect();
        let joined = self.checks_regions()?.then(|| self.inner().layout.joined());
        let mut attach = abi::pmu_notify_attach {
            regions: raw.as_ptr() as u64,
            nr_regions: raw.len().try_into().unwrap_or(u32::MAX),
            region_size: size_of::<abi::pmu_notify_region>() as u32,
            pid,
            max_sleepers: regions.max_sleepers,
            joined: joined.unwrap_or(0),
            ..Default::default()
        };
        let inner = self.inner();
        inner.owner.check()?;
        let explain = |refusal| match regions.explain(refusal) {
            Some(error) => error,
            None => inner.layout.explain(refusal),
        };
        let attached = inner
            .device
            .call(abi::PMU_NOTIFY_IOC_ATTACH, flags, &mut attach);
        attached.map_err(explain)
    }

    /// An older module neither checks the overhead nor joins kinds of core.
    fn checks_regions(&self) -> Result<bool> {
        let mut info = abi::pmu_notify_info::default();
        self.call(abi::PMU_NOTIFY_IOC_INFO, 0, &mut info)?;
        Ok(info.features & abi::PMU_NOTIFY_FEATURE_CHECKS != 0)
    }

    /// Lets kernel modules find the monitor by this name. Its target must be CPUs.
    pub fn set_name(&self, name: &str) -> Result<()> {
        let mut raw = abi::pmu_notify_name {
            call: Default::default(),
            name: [0; NAME_SIZE],
        };
        let room = raw
            .name
            .get_mut(..name.len())
            .filter(|_| !name.contains('\0'));
        room.ok_or_else(|| reasons::explain(abi::PMU_NOTIFY_REASON_NAME, libc::EINVAL))?
            .copy_from_slice(name.as_bytes());
        self.call(abi::PMU_NOTIFY_IOC_SET_NAME, 0, &mut raw)
    }
}

const NAME_SIZE: usize = abi::PMU_NOTIFY_NAME_SIZE as usize;

/// A region that kernel code has defined.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    module: String,
    name: String,
}

impl Marker {
    /// Those of the kernel and of its loaded modules, in order.
    pub fn list() -> Result<Vec<Self>> {
        let device = Device::open()?;
        let mut names = Vec::<abi::pmu_notify_marker_name>::new();
        loop {
            let mut raw = abi::pmu_notify_markers {
                names: names.as_mut_ptr() as u64,
                max_names: names.len() as u32,
                ..Default::default()
            };
            device.call(abi::PMU_NOTIFY_IOC_MARKERS, 0, &mut raw)?;
            let (name, module) = ([0; NAME_SIZE], [0; NAME_SIZE]);
            names.resize(
                raw.nr_names as usize,
                abi::pmu_notify_marker_name { name, module },
            );
            if raw.nr_names <= raw.max_names {
                break;
            }
        }
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .trim_end_matches('\0')
                .to_owned()
        };
        let decode = |raw: &abi::pmu_notify_marker_name| Self {
            module: text(&raw.module),
            name: text(&raw.name),
        };
        let mut markers: Vec<_> = names.iter().map(decode).collect();
        markers.sort();
        Ok(markers)
    }

    fn is_called(&self, text: &str) -> bool {
        self.name == text || self.to_string() == text
    }

    /// The name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module that has it, unless it is built in.
    pub fn module(&self) -> Option<&str> {
        Some(&*self.module).filter(|module| !module.is_empty())
    }
}

/// What [`Region::marker`] takes for this marker alone: `module:name`, or `vmlinux:name`.
impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}",
            self.module().unwrap_or(point::KERNEL),
            self.name
        )
    }
}
