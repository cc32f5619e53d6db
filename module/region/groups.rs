// SPDX-License-Identifier: GPL-2.0

//! A histogram for each key, such as a pass's process or its first argument.

use super::{
    points::Ended,
    pool::{self, Pool},
    tracker::Tracker,
};
use crate::{
    abi,
    common::{
        histogram::Histogram,
        keys::{self, Keys},
    },
    support::refusal::{Outcome, Refusal},
    sys::{Exit, Words},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

/// The bytes beyond which CPUs share the groups' histograms.
const BUDGET: usize = 64 << 20;

/// What a pass's key is.
#[derive(Clone, Copy)]
pub(super) struct By {
    /// `PMU_NOTIFY_BY_*`, but not `NOTHING`.
    kind: u32,
    log2: bool,
}

impl By {
    pub(super) fn new(kind: u32, log2: bool) -> Outcome<Self> {
        Refusal::DETAILS.unless(kind <= abi::PMU_NOTIFY_BY_ARG6)?;
        Refusal::DETAILS.unless(kind >= abi::PMU_NOTIFY_BY_RETVAL || !log2)?;
        Refusal::NO_CGROUPS.unless(kind != abi::PMU_NOTIFY_BY_CGROUP || cfg!(CONFIG_CGROUPS))?;
        Ok(Self { kind, log2 })
    }

    pub(super) fn needs_a_call(self) -> bool {
        self.kind >= abi::PMU_NOTIFY_BY_CALLER
    }

    fn key(self, tracker: &Tracker, pass: Ended<'_>, exit: &Exit) -> [u64; 2] {
        let number = match self.kind {
            abi::PMU_NOTIFY_BY_COMM => return pass.here.task().comm(),
            abi::PMU_NOTIFY_BY_PID => tracker.ids(pass.here).0.into(),
            abi::PMU_NOTIFY_BY_CPU => pass.here.cpu as u64,
            abi::PMU_NOTIFY_BY_CGROUP => pass.here.cgroup(),
            abi::PMU_NOTIFY_BY_CALLER => exit.ip(),
            abi::PMU_NOTIFY_BY_RETVAL => exit.retval(),
            argument => {
                let index = argument.wrapping_sub(abi::PMU_NOTIFY_BY_ARG1) as usize;
                pass.frame
                    .arguments()
                    .get(index)
                    .map_or(0, |note| note.load(Relaxed))
            }
        };
        let bits = u64::BITS.wrapping_sub(number.leading_zeros());
        [if self.log2 { bits.into() } else { number }, 0]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    by: By,
    room: usize,
    width: usize,
    pool: pool::Plan,
}

impl Plan {
    /// Beside the histograms, the keys take next to nothing.
    pub(super) fn bytes(self) -> usize {
        self.pool.bytes()
    }
}

pub(super) struct Groups {
    by: By,
    /// A region, and a key. The ABI's number for a group is one more than its number here.
    keys: Keys<Words<1>, Words<3>, 3>,
    /// A histogram for each counter: group by group, and then for each region's other passes.
    pool: Pool,
    width: usize,
}

impl Groups {
    /// For `room` keys in all.
    pub(super) fn plan(by: By, room: usize, regions: usize, width: usize, cpus: usize) -> Plan {
        let series = room.saturating_add(regions).saturating_mul(width);
        let pool = Pool::plan(series, cpus, BUDGET);
        Plan {
            by,
            room,
            width,
            pool,
        }
    }

    pub(super) fn new(plan: Plan) -> Result<Self> {
        let slots = Words::new(keys::slots_for(plan.room), None)?;
        Ok(Self {
            by: plan.by,
            keys: Keys::new(slots, Words::new(plan.room, None)?),
            pool: Pool::new(plan.pool)?,
            width: plan.width,
        })
    }

    fn series(&self, number: Option<usize>, region: usize, counter: usize) -> usize {
        let row = number.unwrap_or(self.keys.capacity().wrapping_add(region));
        row.wrapping_mul(self.width).wrapping_add(counter)
    }

    pub(super) fn add(&self, tracker: &Tracker, pass: Ended<'_>, exit: &Exit) {
        let [low, high] = self.by.key(tracker, pass, exit);
        let number = self.keys.number([pass.index as u64, low, high]);
        for (counter, value) in pass.cpu.now.iter().enumerate().take(self.width) {
            if !pass.missing.has(counter) {
                let series = self.series(number, pass.index, counter);
                self.pool
                    .record(series, value.load(Relaxed) as i64, pass.here);
            }
        }
    }

    /// Each group of a region as the words of a `struct pmu_notify_group`.
    pub(super) fn of(&self, region: usize) -> impl Iterator<Item = [u64; 3]> + '_ {
        let own = self
            .keys
            .iter()
            .filter(move |(_, [of, ..])| *of == region as u64);
        own.map(|(number, [_, low, high])| [low, high, number.wrapping_add(1) as u64])
    }

    /// The parts of a group's histogram, if the region has that group.
    pub(super) fn histograms(
        &self,
        region: usize,
        group: u32,
        counter: usize,
    ) -> Option<impl Iterator<Item = Histogram<'_>> + Clone> {
        let number = (group != abi::PMU_NOTIFY_GROUP_OTHER).then(|| group.wrapping_sub(1) as usize);
        let is_own = |number| {
            self.keys
                .get(number)
                .is_some_and(|[of, ..]| of == region as u64)
        };
        number
            .is_none_or(is_own)
            .then(|| self.pool.parts(self.series(number, region, counter)))
    }

    /// The regions must be closed. May sleep.
    pub(super) fn clear(&self) {
        self.keys.clear();
        self.pool.clear();
    }
}
