// SPDX-License-Identifier: GPL-2.0

//! The regions that a user asks for: copied in, checked for sense, and against the caller's rights.

use super::{groups::By, processes::Filter};
use crate::{
    abi::{
        self, pmu_notify_attach, pmu_notify_cost, pmu_notify_marker_name, pmu_notify_point,
        pmu_notify_region,
    },
    support::refusal::{Outcome, Refusal},
    sys::{self, caller, TaskRef, User, GFP, PAGE_SIZE},
};
use core::mem::size_of_val;
use kernel::prelude::*;

const FILTER_FLAGS: u32 = abi::PMU_NOTIFY_ATTACH_PROCESS
    | abi::PMU_NOTIFY_ATTACH_DESCENDANTS
    | abi::PMU_NOTIFY_ATTACH_ON_EXEC;
/// The flags of `PMU_NOTIFY_IOC_ATTACH`.
pub(crate) const FLAGS: u32 = FILTER_FLAGS
    | abi::PMU_NOTIFY_ATTACH_TREE
    | abi::PMU_NOTIFY_ATTACH_ABOVE
    | abi::PMU_NOTIFY_ATTACH_LOG2;

const DEFAULT_SLEEPERS: u32 = 4096;
const DEFAULT_GROUPS: u32 = 256;
/// Up to so many functions have a probe each, which is cheaper to pass through.
const FEW_PROBES: usize = 8;
const NAME_SIZE: usize = abi::PMU_NOTIFY_NAME_SIZE as usize;
/// `ftrace:function`, which stands for every function at once.
const FUNCTION_TRACER_ID: u64 = 1;

/// A name and an offset or, if the name is empty, an address.
pub(super) struct Symbol {
    pub(super) name: KVVec<u8>,
    pub(super) value: u64,
}

pub(super) enum Point {
    /// An empty module matches any.
    Marker(KBox<pmu_notify_marker_name>),
    Function(Symbol),
    Instruction(Symbol),
    Return(Symbol),
    Tracepoint(u64),
    /// A path, and an offset in the file.
    UserFunction(Symbol),
}

impl Point {
    fn parse(raw: &pmu_notify_point) -> Outcome<Option<Self>> {
        let (size, value) = (raw.name_size as usize, raw.value);
        Refusal::POINT.unless(raw.name_size <= abi::PMU_NOTIFY_MAX_SYMBOL)?;
        Refusal::POINT.unless(size != 0 || raw.name == 0)?;
        let mut name = sys::table(size, |_| Ok(0u8))?;
        User::new(raw.name).get_slice(&mut name, size)?;
        let is_path = raw.kind == abi::PMU_NOTIFY_POINT_USER_FUNCTION;
        let fits = |byte: &u8| byte.is_ascii_graphic() || (is_path && *byte != 0);
        Refusal::POINT.unless(name.iter().all(fits))?;

        let (named, valued) = (size != 0, value != 0);
        Ok(Some(match raw.kind {
            abi::PMU_NOTIFY_POINT_NONE if !named && !valued => return Ok(None),
            abi::PMU_NOTIFY_POINT_MARKER if named && !valued => {
                Self::Marker(KBox::new(marker_name(&name).ok_or(Refusal::POINT)?, GFP)?)
            }
            abi::PMU_NOTIFY_POINT_FUNCTION if named != valued => {
                Self::Function(Symbol { name, value })
            }
            abi::PMU_NOTIFY_POINT_INSTRUCTION if named || valued => {
                Self::Instruction(Symbol { name, value })
            }
            abi::PMU_NOTIFY_POINT_RETURN if named != valued => Self::Return(Symbol { name, value }),
            abi::PMU_NOTIFY_POINT_USER_FUNCTION if named => {
                Self::UserFunction(Symbol { name, value })
            }
            abi::PMU_NOTIFY_POINT_TRACEPOINT if !named => {
                Refusal::UNPROBEABLE.unless(value != FUNCTION_TRACER_ID)?;
                Self::Tracepoint(value)
            }
            _ => return Err(Refusal::POINT),
        }))
    }

    /// Whether it is a region by itself.
    fn is_whole(&self) -> bool {
        self.is_function() || matches!(self, Self::Marker(_))
    }

    pub(super) fn is_function(&self) -> bool {
        matches!(self, Self::Function(_) | Self::UserFunction(_))
    }

    fn check_probes(&self) -> Outcome {
        match self {
            Self::Marker(_) | Self::Tracepoint(_) => Ok(()),
            Self::Function(_) | Self::Instruction(_) | Self::Return(_) => {
                Refusal::NO_PROBES.unless(sys::HAS_PROBES)?;
                Refusal::LOCKDOWN.unless(!sys::probes_are_locked_down())
            }
            // As for perf's: one in the middle of an instruction changes other users' programs.
            Self::UserFunction(_) => {
                Refusal::NO_UPROBES.unless(sys::HAS_UPROBES)?;
                Refusal::ADMIN.unless(caller::is_admin())
            }
        }
    }
}

fn marker_name(text: &[u8]) -> Option<pmu_notify_marker_name> {
    let padded = |part: &[u8]| {
        let mut bytes = [0; NAME_SIZE];
        let fits = (1..NAME_SIZE).contains(&part.len());
        bytes
            .iter_mut()
            .zip(part)
            .for_each(|(to, from)| *to = *from);
        fits.then_some(bytes)
    };
    let mut parts = text.rsplitn(2, |byte| *byte == b':');
    let name = padded(parts.next()?)?;
    let mut module = parts.next().map_or(Some([0; NAME_SIZE]), padded)?;
    for dash in module.iter_mut().filter(|byte| **byte == b'-') {
        *dash = b'_';
    }
    Some(pmu_notify_marker_name { name, module })
}

pub(super) struct Wanted {
    pub(super) begin: Point,
    pub(super) end: Option<Point>,
    /// `PMU_NOTIFY_REGION_*`.
    pub(super) flags: u32,
    /// One for each counter, or none.
    pub(super) costs: KVVec<pmu_notify_cost>,
}

impl Wanted {
    fn parse(raw: &pmu_notify_region, index: usize, width: usize) -> Outcome<Self> {
        use abi::{
            PMU_NOTIFY_REGION_OPTIONAL as OPTIONAL, PMU_NOTIFY_REGION_RECORD as RECORD,
            PMU_NOTIFY_REGION_RECURSIVE as RECURSIVE, PMU_NOTIFY_REGION_SYSCALL as SYSCALL,
            PMU_NOTIFY_REGION_WAIT as WAIT,
        };
        Refusal::FLAGS
            .unless(raw.flags & !(RECORD | WAIT | RECURSIVE | OPTIONAL | SYSCALL) == 0)?;
        Refusal::RESERVED.unless(raw.reserved == 0)?;
        let point = |raw, end| {
            let point = Point::parse(raw).and_then(|point| {
                point.as_ref().map_or(Ok(()), Point::check_probes)?;
                Ok(point)
            });
            point.map_err(|refusal| refusal.of_point(index, end))
        };
        let malformed = |end| Refusal::POINT.of_point(index, end);
        let begin = point(&raw.begin, false)?.ok_or(malformed(false))?;
        let end = point(&raw.end, true)?;
        let paired = end.as_ref().is_some_and(|end| !end.is_whole());
        malformed(true).unless(if begin.is_whole() {
            end.is_none()
        } else {
            paired
        })?;

        let possible = match begin {
            Point::Marker(_) => WAIT,
            Point::Function(_) => SYSCALL,
            Point::UserFunction(_) => 0,
            Point::Instruction(_) | Point::Return(_) | Point::Tracepoint(_) => RECURSIVE,
        };
        malformed(false).unless(raw.flags & !(possible | RECORD | OPTIONAL) == 0)?;

        Refusal::RESERVED.unless(raw.costs == 0 || matches!(begin, Point::UserFunction(_)))?;
        let count = if raw.costs == 0 { 0 } else { width };
        let mut costs = sys::table(count, |_| Ok(pmu_notify_cost::default()))?;
        let size = size_of_val(&*costs);
        User::new(raw.costs).get_slice(&mut costs, size)?;
        let flags = raw.flags;
        Ok(Self {
            begin,
            end,
            flags,
            costs,
        })
    }
}

/// Regions that make sense, and that the caller may have.
pub(crate) struct Request {
    pub(super) regions: KVVec<Wanted>,
    pub(super) filter: Option<Filter>,
    pub(super) max_sleepers: usize,
    /// As in `pmu_notify_attach`.
    pub(super) joined: u32,
    /// What to group passes by, and how many keys to make room for.
    pub(super) groups: Option<(By, usize)>,
    /// How many of each region's dearest passes to keep.
    pub(super) worst: usize,
    /// The tree's depth, or 0 for any.
    pub(super) tree: Option<u32>,
    pub(super) above: Option<i64>,
}

/// Whether the caller may learn of the kernel's doings. `perfmon` says whether both it and the
/// file's opener have `CAP_PERFMON`.
pub(crate) fn check_rights(perfmon: bool) -> Outcome {
    Refusal::PERFMON_KERNEL.unless(perfmon && caller::may_see_kernel())?;
    Refusal::LOCKDOWN.unless(!caller::is_locked_down())
}

impl Request {
    /// For a monitor of `width` counters, and a caller who has passed [`check_rights`].
    pub(crate) fn parse(raw: &pmu_notify_attach, width: usize) -> Outcome<Self> {
        Refusal::FLAGS.unless(raw.call.flags & !FLAGS == 0)?;
        Refusal::RESERVED.unless(raw.reserved == 0)?;

        let (count, stride) = (raw.nr_regions as usize, raw.region_size as usize);
        Refusal::REGIONS
            .unless((1..=abi::PMU_NOTIFY_MAX_MANY_REGIONS).contains(&raw.nr_regions))?;
        Refusal::NO_FPROBES
            .unless(sys::HAS_FPROBES || raw.nr_regions <= abi::PMU_NOTIFY_MAX_REGIONS)?;
        Refusal::SIZE.unless(raw.region_size >= abi::PMU_NOTIFY_REGION_SIZE_VER0)?;
        Refusal::TOO_NEW.unless(stride <= PAGE_SIZE)?;
        Refusal::THREADS.unless(raw.max_sleepers <= abi::PMU_NOTIFY_MAX_SLEEPERS)?;

        let mut regions = KVVec::with_capacity(count, sys::gfp_for_users())?;
        for index in 0..count {
            let from = User::new(raw.regions).at(index.wrapping_mul(stride));
            regions.push(Wanted::parse(&from.get(stride)?, index, width)?, GFP)?;
        }
        let has = |flag| raw.call.flags & flag != 0;
        let request = Self {
            regions,
            filter: parse_filter(raw)?,
            max_sleepers: match raw.max_sleepers {
                0 => DEFAULT_SLEEPERS,
                wanted => wanted,
            } as usize,
            joined: raw.joined,
            groups: parse_groups(raw)?,
            worst: raw.worst as usize,
            tree: has(abi::PMU_NOTIFY_ATTACH_TREE).then_some(raw.tree_depth),
            above: has(abi::PMU_NOTIFY_ATTACH_ABOVE).then_some(raw.above),
        };
        Refusal::DETAILS.unless(raw.worst <= abi::PMU_NOTIFY_MAX_WORST)?;
        Refusal::RESERVED.unless(request.tree.is_some() || raw.tree_depth == 0)?;
        Refusal::RESERVED.unless(request.above.is_some() || raw.above == 0)?;
        request.check_points().map(|()| request)
    }

    /// Checks that the regions can give the details that are asked for.
    fn check_points(&self) -> Outcome {
        if self.tree.is_some() {
            Refusal::NO_FPROBES.unless(sys::HAS_FPROBES)?;
            Refusal::LOCKDOWN.unless(!sys::probes_are_locked_down())?;
        }
        let needs_calls = self.groups.is_some_and(|(by, _)| by.needs_a_call());
        for (index, wanted) in self.regions.iter().enumerate() {
            let is_user = matches!(wanted.begin, Point::UserFunction(_));
            Refusal::DETAILS.unless(self.tree.is_none() || !is_user)?;
            let no_call = Refusal::NO_CALL.of_point(index, false);
            no_call.unless(!needs_calls || wanted.begin.is_function())?;
        }
        Ok(())
    }

    /// Whether its functions are to share one probe. That keeps one count of misses for them all,
    /// which only a caller who knows of optional regions, or of so many, will look at.
    pub(super) fn suits_a_bundle(&self) -> bool {
        let is_optional = |wanted: &&Wanted| wanted.flags & abi::PMU_NOTIFY_REGION_OPTIONAL != 0;
        let are_many = self.regions.len() > abi::PMU_NOTIFY_MAX_REGIONS as usize;
        sys::HAS_FPROBES
            && (are_many || self.regions.iter().filter(is_optional).count() > FEW_PROBES)
    }

    /// Whether it asks for more of a pass than its values.
    pub(super) fn has_details(&self) -> bool {
        self.groups.is_some() || self.worst != 0 || self.tree.is_some() || self.above.is_some()
    }
}

fn parse_groups(raw: &pmu_notify_attach) -> Outcome<Option<(By, usize)>> {
    let log2 = raw.call.flags & abi::PMU_NOTIFY_ATTACH_LOG2 != 0;
    if raw.by == abi::PMU_NOTIFY_BY_NOTHING {
        return Refusal::RESERVED
            .unless(raw.max_groups == 0 && !log2)
            .map(|()| None);
    }
    Refusal::DETAILS.unless(raw.max_groups <= abi::PMU_NOTIFY_MAX_GROUPS)?;
    let room = match raw.max_groups {
        0 => DEFAULT_GROUPS,
        wanted => wanted,
    };
    Ok(Some((By::new(raw.by, log2)?, room as usize)))
}

fn parse_filter(raw: &pmu_notify_attach) -> Outcome<Option<Filter>> {
    let has = |flag| raw.call.flags & flag != 0;
    if !has(abi::PMU_NOTIFY_ATTACH_PROCESS) {
        Refusal::TARGET.unless(!has(FILTER_FLAGS))?;
        Refusal::RESERVED.unless(raw.pid == 0)?;
        return Ok(None);
    }
    let task = match raw.pid {
        0 => TaskRef::current(),
        pid => TaskRef::find(pid).ok_or(Refusal::PID)?,
    };
    Ok(Some(Filter {
        process: task.process_id(),
        descendants: has(abi::PMU_NOTIFY_ATTACH_DESCENDANTS),
        on_exec: has(abi::PMU_NOTIFY_ATTACH_ON_EXEC),
    }))
}
