// SPDX-License-Identifier: MIT OR Apache-2.0

//! What regions keep besides their distributions: groups, the worst passes, and a tree.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::distribution::Distribution;
use crate::abi;
use crate::backend::Device;
use crate::layout::Layout;
use crate::reasons::Refusal;

/// What to group passes by. Those from `Caller` on need regions that are functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// The name of the task.
    Comm,
    /// The process; 0 if it is outside the opener's pid namespace.
    Pid,
    /// The CPU where the pass ends.
    Cpu,
    /// The inode number of the task's cgroup, in the unified hierarchy.
    Cgroup,
    /// The return address.
    Caller,
    /// The register that holds the result.
    Retval,
    /// The register that holds an argument, from 1 to 6.
    Argument(u8),
    /// How many bits the result has: 0 for 0, and n for 2^(n-1) up to 2^n - 1.
    RetvalBits,
    /// The same of an argument.
    ArgumentBits(u8),
}

impl By {
    /// The ABI's `by` and flags. `None` if there is no such argument.
    pub(super) fn encode(self) -> Option<(u32, u32)> {
        let argument = |number: u8| {
            (1..=6)
                .contains(&number)
                .then(|| abi::PMU_NOTIFY_BY_ARG1 + u32::from(number) - 1)
        };
        Some(match self {
            Self::Comm => (abi::PMU_NOTIFY_BY_COMM, 0),
            Self::Pid => (abi::PMU_NOTIFY_BY_PID, 0),
            Self::Cpu => (abi::PMU_NOTIFY_BY_CPU, 0),
            Self::Cgroup => (abi::PMU_NOTIFY_BY_CGROUP, 0),
            Self::Caller => (abi::PMU_NOTIFY_BY_CALLER, 0),
            Self::Retval => (abi::PMU_NOTIFY_BY_RETVAL, 0),
            Self::Argument(number) => (argument(number)?, 0),
            Self::RetvalBits => (abi::PMU_NOTIFY_BY_RETVAL, abi::PMU_NOTIFY_ATTACH_LOG2),
            Self::ArgumentBits(number) => (argument(number)?, abi::PMU_NOTIFY_ATTACH_LOG2),
        })
    }
}

fn before_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

/// The passes of a region that have one key.
#[derive(Clone, Debug)]
pub struct Group {
    key: Option<[[u8; 8]; 2]>,
    events: Vec<Distribution>,
}

impl Group {
    pub(crate) fn fetch(
        device: &Device,
        layout: &Layout,
        region: usize,
    ) -> Result<Vec<Self>, Refusal> {
        let keyed = device.groups(region)?.into_iter();
        let keyed = keyed.map(|raw| (raw.group, Some(raw.key.map(u64::to_ne_bytes))));
        let mut groups = Vec::new();
        for (group, key) in keyed.chain([(abi::PMU_NOTIFY_GROUP_OTHER, None)]) {
            let events = layout
                .events()
                .map(|counters| Distribution::fetch(device, region, counters, group));
            let events: Vec<_> = events.collect::<Result<_, _>>()?;
            if events.iter().any(|event| event.passes() != 0) {
                groups.push(Self { key, events });
            }
        }
        Ok(groups)
    }

    /// Its key, unless that is a name. `None` for the passes whose keys found no room.
    pub fn number(&self) -> Option<u64> {
        self.key.map(|[number, _]| u64::from_ne_bytes(number))
    }

    /// Its key, if passes are grouped [by comm](By::Comm). `None` as above.
    pub fn comm(&self) -> Option<&[u8]> {
        Some(before_nul(self.key.as_ref()?.as_flattened()))
    }

    /// What its passes counted of an event. The misses and marks are those of the whole region.
    pub fn distribution(&self, event: usize) -> Option<&Distribution> {
        self.events.get(event)
    }
}

/// One of a region's dearest passes.
#[derive(Clone, Debug)]
pub struct WorstPass {
    raw: abi::pmu_notify_worst,
    values: Vec<Option<i64>>,
}

impl WorstPass {
    pub(crate) fn fetch(
        device: &Device,
        layout: &Layout,
        region: usize,
    ) -> Result<Vec<Self>, Refusal> {
        let decode = |raw: abi::pmu_notify_worst| {
            let values = layout.events().map(|counters| {
                let present = counters.filter(|counter| raw.missing & (1 << counter) == 0);
                present
                    .map(|counter| raw.values[counter])
                    .reduce(i64::wrapping_add)
            });
            let values = values.collect();
            Self { raw, values }
        };
        Ok(device.worst(region)?.into_iter().map(decode).collect())
    }

    fn has(&self, flag: u32) -> bool {
        u32::from(self.raw.flags) & flag != 0
    }

    /// What it counted of an event, less the cost of measuring; `None` if that was missed.
    pub fn value(&self, event: usize) -> Option<i64> {
        *self.values.get(event)?
    }

    /// When it ended, in nanoseconds of [`Monitor::clock`](crate::Monitor::clock).
    pub fn time(&self) -> u64 {
        self.raw.time
    }

    /// The process; 0 if it is outside the opener's pid namespace.
    pub fn pid(&self) -> u32 {
        self.raw.pid
    }

    /// The thread; 0 if it is outside the opener's pid namespace.
    pub fn tid(&self) -> u32 {
        self.raw.tid
    }

    /// The CPU where it ended.
    pub fn cpu(&self) -> u32 {
        self.raw.cpu
    }

    /// The name of the task.
    pub fn comm(&self) -> &[u8] {
        before_nul(&self.raw.comm)
    }

    /// For a function, the registers that held its first arguments.
    pub fn arguments(&self) -> Option<[u64; 6]> {
        self.has(abi::PMU_NOTIFY_WORST_CALL)
            .then_some(self.raw.args)
    }

    /// For a function, the register that held its result.
    pub fn retval(&self) -> Option<u64> {
        self.has(abi::PMU_NOTIFY_WORST_CALL)
            .then_some(self.raw.retval)
    }

    /// From where it ended, or returned to, outwards. A program's function has only the first.
    pub fn stack(&self) -> &[u64] {
        self.raw
            .stack
            .get(..self.raw.nr_frames as usize)
            .unwrap_or(&self.raw.stack)
    }

    /// Whether the stack is cut short.
    pub fn is_truncated(&self) -> bool {
        self.has(abi::PMU_NOTIFY_WORST_TRUNCATED)
    }
}

/// One path of calls from a region, summed over its passes.
#[derive(Clone, Debug)]
pub struct CallPath {
    ip: u64,
    parent: Option<usize>,
    calls: u64,
    /// Each event's own and total.
    events: Vec<[i64; 2]>,
}

impl CallPath {
    pub(crate) fn fetch(device: &Device, layout: &Layout) -> Result<Vec<Self>, Refusal> {
        let (mut paths, mut places) = (Vec::<Self>::new(), BTreeMap::new());
        let width = layout.events().len();
        for counter in layout.events().flatten() {
            for node in device.nodes(counter)? {
                let parent = places.get(&node.parent).copied();
                // A running monitor may show a path before its parent.
                if parent.is_none() && node.node != abi::PMU_NOTIFY_NODE_ROOT {
                    continue;
                }
                let place = *places.entry(node.node).or_insert_with(|| {
                    let (ip, calls, events) = (node.ip, node.calls, vec![[0; 2]; width]);
                    paths.push(Self {
                        ip,
                        parent,
                        calls,
                        events,
                    });
                    paths.len() - 1
                });
                let sums = &mut paths[place].events[layout.event_of(counter)];
                *sums = sums.map(|sum| sum.wrapping_add(node.events));
            }
        }
        for place in (0..paths.len()).rev() {
            let (earlier, [path, ..]) = paths.split_at_mut(place) else {
                continue;
            };
            if let Some(parent) = path.parent {
                for ([_, total], [_, part]) in earlier[parent].events.iter_mut().zip(&path.events) {
                    *total = total.wrapping_add(*part);
                }
            }
        }
        Ok(paths)
    }

    /// An address in its last function. `None` for the root, and for the one child of the root that
    /// holds the interrupts which land in a pass.
    pub fn ip(&self) -> Option<u64> {
        Some(self.ip).filter(|ip| *ip != 0)
    }

    /// The place in the tree of the path without that function. `None` for the root.
    pub fn parent(&self) -> Option<usize> {
        self.parent
    }

    /// How often it was taken.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// An event's count in that function itself.
    pub fn own(&self, event: usize) -> Option<i64> {
        self.events.get(event).map(|[own, _]| *own)
    }

    /// The same, with its callees.
    pub fn total(&self, event: usize) -> Option<i64> {
        self.events.get(event).map(|[_, total]| *total)
    }
}
