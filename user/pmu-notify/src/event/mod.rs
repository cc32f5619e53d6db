// SPDX-License-Identifier: MIT OR Apache-2.0

//! Events, and their names.

pub(crate) mod attr;
mod fit;
mod generic;
mod groups;
mod machine;
mod parse;
mod pfm;
mod terms;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use crate::abi;
use crate::error::{Error, Result};
pub(crate) use machine::Machine;
pub(crate) use parse::suggest;

const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
const TYPE_CACHE: u32 = 3;
const TYPE_RAW: u32 = 4;
const TYPE_BREAKPOINT: u32 = 5;
const TYPE_TIME: u32 = abi::PMU_NOTIFY_TYPE_TIME;

/// An event as the kernel knows it. The fields are those of `struct perf_event_attr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Encoding {
    pub type_: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub config3: u64,
    pub bp_type: u32,
    pub precise_ip: u8,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_idle: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
}

impl Encoding {
    /// An event that counts in every mode.
    pub fn new(type_: u32, config: u64) -> Self {
        Self {
            type_,
            config,
            ..Self::default()
        }
    }

    /// No shorter period can work. A PMU may ask for a longer one still.
    pub(crate) fn shortest_period(&self) -> u64 {
        match (self.type_, self.config) {
            // The two clocks.
            (TYPE_SOFTWARE, 0 | 1) => 10_000,
            _ => 1,
        }
    }

    fn counter(&self, period: u64) -> abi::pmu_notify_event {
        let excluded = [
            (self.exclude_user, abi::PMU_NOTIFY_EXCLUDE_USER),
            (self.exclude_kernel, abi::PMU_NOTIFY_EXCLUDE_KERNEL),
            (self.exclude_hv, abi::PMU_NOTIFY_EXCLUDE_HV),
            (self.exclude_idle, abi::PMU_NOTIFY_EXCLUDE_IDLE),
            (self.exclude_host, abi::PMU_NOTIFY_EXCLUDE_HOST),
            (self.exclude_guest, abi::PMU_NOTIFY_EXCLUDE_GUEST),
        ];
        abi::pmu_notify_event {
            type_: self.type_,
            exclude: excluded.map(|(set, bit)| u32::from(set) * bit).iter().sum(),
            config: self.config,
            config1: self.config1,
            config2: self.config2,
            config3: self.config3,
            period,
            bp_type: self.bp_type,
            precise_ip: self.precise_ip.into(),
        }
    }
}

/// The sort of an event, as `perf list` groups them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Category {
    /// A generic hardware event, such as `cycles`.
    Hardware,
    /// A generic cache event, such as `dTLB-load-misses`.
    Cache,
    /// One that the kernel counts, such as `page-faults`.
    Software,
    /// A PMU's own event, by name or by number.
    Pmu,
    /// A tracepoint, such as `sched:sched_switch`.
    Tracepoint,
    /// A hardware breakpoint.
    Breakpoint,
    /// The nanoseconds of a pass through a region: `duration_time` or `off_cpu_time`.
    Time,
}

/// Something to count. Parse one from its name in `perf list`, in any letter case.
///
/// | Form | Example |
/// |---|---|
/// | Generic | `cycles`, `page-faults`, `dTLB-load-misses` |
/// | Raw | `r01c2` |
/// | A PMU's terms or names | `cpu/event=0x3c,umask=0/`, `cpu/slots/`, `inst_retired` |
/// | Tracepoint | `sched:sched_switch` |
/// | Breakpoint | `mem:0x1000/8:w` |
/// | The time of a region's pass | `duration_time`, `off_cpu_time` |
/// | Vendor, if libpfm4 is installed | `MEM_LOAD_RETIRED.L3_MISS` |
///
/// Modifiers follow a colon, or a PMU's last slash: `u`, `k` and `h` choose user, kernel and
/// hypervisor mode; `G` and `H` guest and host; `I` leaves out idle time; each `p` asks for less
/// skid, and `P` for the least that the PMU has. With none of `u`, `k` and `h` every mode counts,
/// which needs `CAP_PERFMON`.
///
/// ```
/// let event: pmu_notify::Event = "Page-Faults:u".parse()?;
/// assert_eq!(event.to_string(), "page-faults:u");
/// # Ok::<(), pmu_notify::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// The name without its modifiers.
    stem: String,
    name: String,
    /// Never empty.
    encodings: Vec<Encoding>,
    /// The modifier `P`. The encodings have the least precision that will do.
    most_precise: bool,
    missing_from: Vec<String>,
}

impl Event {
    pub(crate) fn new(stem: String, encodings: Vec<Encoding>) -> Self {
        Self {
            name: String::new(),
            stem,
            encodings,
            most_precise: false,
            missing_from: Vec::new(),
        }
        .named()
    }

    /// Brings its name up to date with its modifiers.
    fn named(mut self) -> Self {
        let most = if self.most_precise { "P" } else { "" };
        let modifiers = parse::modifiers_of(&self.encodings[0]) + most;
        let colon = if modifiers.is_empty() || self.stem.ends_with('/') {
            ""
        } else {
            ":"
        };
        self.name = format!("{}{colon}{modifiers}", self.stem);
        self
    }

    /// Parses names with commas between them, as `perf -e` takes.
    ///
    /// A group, such as `{cycles,instructions}:u`, gives its members. The events of a monitor are
    /// all on the PMU at once, so they need nothing more to be counted together.
    pub fn parse_list(names: &str) -> Result<Vec<Self>> {
        Ok(Self::parse_groups(names)?.concat())
    }

    /// Like [`parse_list`](Self::parse_list), but keeps each group apart. An event outside braces
    /// is a group of one.
    pub fn parse_groups(names: &str) -> Result<Vec<Vec<Self>>> {
        groups::parse(&Machine::this(), names)
    }

    /// The event with this encoding. On a hybrid CPU a generic one covers every kind of core.
    pub fn from_encoding(encoding: Encoding) -> Self {
        let stem = generic::name_of(&encoding).unwrap_or_else(|| match encoding.type_ {
            TYPE_RAW => format!("r{:x}", encoding.config),
            other => format!("type {other}, config {:#x}", encoding.config),
        });
        Self::new(stem, Machine::this().on_every_core(encoding))
    }

    /// The generic events, and those that sysfs and tracefs name. [`probe`](Self::probe) tells
    /// which of them work. Tracepoints are missing if tracefs cannot be read.
    pub fn list() -> Vec<Self> {
        let machine = Machine::this();
        parse::names(&machine)
            .iter()
            .filter_map(|name| parse::event(&machine, name).ok())
            .collect()
    }

    /// The same event in user mode alone, which needs no privilege.
    #[must_use]
    pub fn user_only(&self) -> Self {
        self.clone().with_each(|encoding| {
            encoding.exclude_user = false;
            (encoding.exclude_kernel, encoding.exclude_hv) = (true, true);
        })
    }

    pub(crate) fn with_each(mut self, change: impl FnMut(&mut Encoding)) -> Self {
        self.encodings.iter_mut().for_each(change);
        self.named()
    }

    /// Its name, with its modifiers.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its sort.
    pub fn category(&self) -> Category {
        match self.encodings[0].type_ {
            TYPE_HARDWARE => Category::Hardware,
            TYPE_CACHE => Category::Cache,
            TYPE_SOFTWARE => Category::Software,
            TYPE_TRACEPOINT => Category::Tracepoint,
            TYPE_BREAKPOINT => Category::Breakpoint,
            TYPE_TIME => Category::Time,
            _ => Category::Pmu,
        }
    }

    pub(crate) fn needs_pmu(&self) -> bool {
        use Category::{Cache, Hardware, Pmu};
        matches!(self.category(), Hardware | Cache | Pmu)
    }

    /// Its encoding or, on a hybrid CPU, one for each kind of core. There is always at least one.
    pub fn encodings(&self) -> &[Encoding] {
        &self.encodings
    }
}

/// A tracepoint's number, if there is one of that name.
pub(crate) fn tracepoint_id(system: &str, name: &str) -> std::io::Result<Option<u64>> {
    let machine = Machine::this();
    let found = machine.tracepoint(system, name)?;
    machine.shortage().map_or(Ok(found.map(|(_, id)| id)), Err)
}

impl FromStr for Event {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        parse::event(&Machine::this(), name)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
