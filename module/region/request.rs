// SPDX-License-Identifier: GPL-2.0

//! The regions that a user asks for: copied in, checked for sense, and against the caller's rights.

use super::processes::Filter;
use crate::{
    abi::{self, pmu_notify_attach, pmu_notify_marker_name, pmu_notify_point, pmu_notify_region},
    support::refusal::{Outcome, Refusal},
    sys::{self, caller, TaskRef, User, GFP, PAGE_SIZE},
};
use core::mem::size_of;
use kernel::prelude::*;

/// The flags of `PMU_NOTIFY_IOC_ATTACH`.
pub(crate) const FLAGS: u32 = abi::PMU_NOTIFY_ATTACH_PROCESS
    | abi::PMU_NOTIFY_ATTACH_DESCENDANTS
    | abi::PMU_NOTIFY_ATTACH_ON_EXEC;

const DEFAULT_SLEEPERS: u32 = 4096;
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
    Tracepoint(u64),
}

impl Point {
    fn parse(raw: &pmu_notify_point) -> Outcome<Option<Self>> {
        let (size, value) = (raw.name_size as usize, raw.value);
        Refusal::POINT.unless(raw.name_size <= abi::PMU_NOTIFY_MAX_SYMBOL)?;
        Refusal::POINT.unless(size != 0 || raw.name == 0)?;
        let mut name = sys::table(size, |_| Ok(0u8))?;
        User::new(raw.name).get_slice(&mut name, size)?;
        Refusal::POINT.unless(name.iter().all(u8::is_ascii_graphic))?;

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
            abi::PMU_NOTIFY_POINT_TRACEPOINT if !named => {
                Refusal::UNPROBEABLE.unless(value != FUNCTION_TRACER_ID)?;
                Self::Tracepoint(value)
            }
            _ => return Err(Refusal::POINT),
        }))
    }

    /// Whether it is a region by itself.
    fn is_whole(&self) -> bool {
        matches!(self, Self::Marker(_) | Self::Function(_))
    }

    fn check_probes(&self) -> Outcome {
        if !matches!(self, Self::Function(_) | Self::Instruction(_)) {
            return Ok(());
        }
        Refusal::NO_PROBES.unless(sys::HAS_PROBES)?;
        Refusal::LOCKDOWN.unless(!sys::probes_are_locked_down())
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
}

impl Wanted {
    fn parse(raw: &pmu_notify_region, index: usize) -> Outcome<Self> {
        use abi::{
            PMU_NOTIFY_REGION_RECORD as RECORD, PMU_NOTIFY_REGION_RECURSIVE as RECURSIVE,
            PMU_NOTIFY_REGION_WAIT as WAIT,
        };
        Refusal::FLAGS.unless(raw.flags & !(RECORD | WAIT | RECURSIVE) == 0)?;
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
            Point::Marker(_) => RECORD | WAIT,
            Point::Function(_) => RECORD,
            Point::Instruction(_) | Point::Tracepoint(_) => RECORD | RECURSIVE,
        };
        malformed(false).unless(raw.flags & !possible == 0)?;
        let flags = raw.flags;
        Ok(Self { begin, end, flags })
    }
}

/// Regions that make sense, and that the caller may have.
pub(crate) struct Request {
    pub(super) regions: KVVec<Wanted>,
    pub(super) filter: Option<Filter>,
    pub(super) max_sleepers: usize,
    /// As in `pmu_notify_attach`.
    pub(super) joined: u32,
}

impl Request {
    /// `perfmon` says whether both the file's opener and the caller have `CAP_PERFMON`.
    pub(crate) fn parse(raw: &pmu_notify_attach, perfmon: bool) -> Outcome<Self> {
        Refusal::PERFMON_KERNEL.unless(perfmon && caller::may_see_kernel())?;
        Refusal::LOCKDOWN.unless(!caller::is_locked_down())?;
        Refusal::FLAGS.unless(raw.call.flags & !FLAGS == 0)?;
        Refusal::RESERVED.unless(raw.reserved == 0)?;

        let (count, stride) = (raw.nr_regions as usize, raw.region_size as usize);
        Refusal::REGIONS.unless((1..=abi::PMU_NOTIFY_MAX_REGIONS).contains(&raw.nr_regions))?;
        Refusal::SIZE.unless(stride >= size_of::<pmu_notify_region>())?;
        Refusal::TOO_NEW.unless(stride <= PAGE_SIZE)?;
        Refusal::THREADS.unless(raw.max_sleepers <= abi::PMU_NOTIFY_MAX_SLEEPERS)?;

        let mut regions = KVVec::with_capacity(count, GFP)?;
        for index in 0..count {
            let from = User::new(raw.regions).at(index.wrapping_mul(stride));
            regions.push(Wanted::parse(&from.get(stride)?, index)?, GFP)?;
        }
        Ok(Self {
            regions,
            filter: parse_filter(raw)?,
            max_sleepers: match raw.max_sleepers {
                0 => DEFAULT_SLEEPERS,
                wanted => wanted,
            } as usize,
            joined: raw.joined,
        })
    }
}

fn parse_filter(raw: &pmu_notify_attach) -> Outcome<Option<Filter>> {
    let has = |flag| raw.call.flags & flag != 0;
    if !has(abi::PMU_NOTIFY_ATTACH_PROCESS) {
        Refusal::TARGET.unless(raw.call.flags == 0)?;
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
