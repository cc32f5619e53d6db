// SPDX-License-Identifier: GPL-2.0

//! What the regions have gathered, in the ABI's terms.

use super::{misses, source::Source, worst, Regions};
use crate::{
    abi::{self, pmu_notify_bucket as Bucket, pmu_notify_result},
    common::{
        histogram::{self, Histogram},
        ring::WORD,
    },
    support::refusal::{Outcome, Refusal},
    sys::{self, GFP},
};
use core::mem::{size_of, take};
use kernel::{alloc::KVVec, error::Result};

/// The flags of `PMU_NOTIFY_IOC_RESULT`.
pub(crate) const LISTS: u32 =
    abi::PMU_NOTIFY_LIST_GROUPS | abi::PMU_NOTIFY_LIST_WORST | abi::PMU_NOTIFY_LIST_NODES;

/// What a result can list, besides its buckets.
#[derive(Clone, Copy)]
pub(crate) enum List {
    Groups,
    Worst,
    Nodes,
}

impl List {
    pub(crate) fn parse(asked: &pmu_notify_result) -> Outcome<Option<Self>> {
        let list = match asked.call.flags {
            0 => {
                let is_blank = asked.items == 0 && asked.item_size | asked.max_items == 0;
                return Refusal::RESERVED.unless(is_blank).map(|()| None);
            }
            abi::PMU_NOTIFY_LIST_GROUPS => Self::Groups,
            abi::PMU_NOTIFY_LIST_WORST => Self::Worst,
            abi::PMU_NOTIFY_LIST_NODES => Self::Nodes,
            _ => return Err(Refusal::FLAGS),
        };
        Refusal::SIZE.unless(asked.item_size as usize / WORD >= list.words())?;
        Ok(Some(list))
    }

    /// In each item.
    pub(crate) fn words(self) -> usize {
        match self {
            Self::Groups => size_of::<abi::pmu_notify_group>() / WORD,
            Self::Worst => worst::WORDS,
            Self::Nodes => size_of::<abi::pmu_notify_node>() / WORD,
        }
    }
}

impl Regions {
    /// Fills in `result`, whose figures must be zero, and returns its buckets.
    pub(crate) fn result(&self, result: &mut pmu_notify_result) -> Outcome<KVVec<Bucket>> {
        let (index, counter) = (result.region as usize, result.counter as usize);
        let own = self.attached.get(index).ok_or(Refusal::NO_REGION)?;
        Refusal::INDEX.unless(counter < self.width)?;
        let calibration = own.calibration.and_then(|at| self.calibrations.get(at));
        match calibration.and_then(|all| all.of(counter)) {
            Some(overhead) => overhead.describe(result),
            None => result.state |= abi::PMU_NOTIFY_RESULT_UNCALIBRATED,
        }
        result.state |= self
            .call_calibration
            .as_ref()
            .map_or(0, |calls| calls.state(counter));
        if [&own.begin]
            .into_iter()
            .chain(&own.end)
            .any(|source| source.is_detached(self.bundle.as_deref()))
        {
            result.state |= abi::PMU_NOTIFY_RESULT_DETACHED;
        }
        if let Source::Refused(refusal) = own.begin {
            result.refusal = refusal.reason.into();
        }
        let (withheld, unseen) = match self.is_open() {
            true => (
                own.withheld_with(u64::wrapping_add),
                self.unseen_with(u64::wrapping_add),
            ),
            false => (own.withheld, self.unseen),
        };
        misses::describe(&self.tracker.cpus, withheld, result);
        let [unseen_callees, folded] = self
            .tracker
            .tree
            .as_ref()
            .map_or([0; 2], |tree| tree.losses());
        (result.unseen_calls, result.folded_calls) = (unseen.wrapping_add(unseen_callees), folded);
        if self.tracker.presence.is_some() {
            // Its passes have found no counter to read.
            result.passes = take(&mut result.missed[abi::PMU_NOTIFY_MISS_OFF_PMU as usize]);
        }

        if result.group == 0 {
            return merge(self.tracker.histograms(index, counter), result);
        }
        let groups = self.tracker.groups.as_ref();
        let parts = groups.and_then(|groups| groups.histograms(index, result.group, counter));
        merge(parts.ok_or(Refusal::DETAILS)?, result)
    }

    /// The words of the items. `result` must have been through [`Self::result`].
    pub(crate) fn list(&self, list: List, result: &pmu_notify_result) -> Outcome<KVVec<u64>> {
        let (region, counter) = (result.region as usize, result.counter as usize);
        let (tracker, none) = (&self.tracker, Refusal::DETAILS);
        Ok(match list {
            List::Groups => gather(tracker.groups.as_ref().ok_or(none)?.of(region)),
            List::Worst => tracker.worst.as_ref().ok_or(none)?.of(region),
            List::Nodes => gather(tracker.tree.as_ref().ok_or(none)?.nodes(counter)),
        }?)
    }
}

fn gather<const N: usize>(items: impl Iterator<Item = [u64; N]>) -> Result<KVVec<u64>> {
    let mut words = KVVec::new();
    for item in items {
        words.extend_from_slice(&item, GFP)?;
        sys::yield_cpu();
    }
    Ok(words)
}

/// Adds up the parts of a histogram.
fn merge<'a>(
    parts: impl Iterator<Item = Histogram<'a>>,
    result: &mut pmu_notify_result,
) -> Outcome<KVVec<Bucket>> {
    let (mut used, mut buckets) = (KVVec::new(), KVVec::new());
    for part in parts {
        if !part.is_empty() {
            result.sum = result.sum.wrapping_add(part.sum());
            used.push(part, GFP)?;
        }
        sys::yield_cpu();
    }
    for place in (0..histogram::BUCKETS).take_while(|_| !used.is_empty()) {
        let same = used.iter().filter_map(|part| part.bucket(place));
        if let Some(bucket) = same.reduce(histogram::merge) {
            result.passes = result.passes.wrapping_add(bucket.passes);
            buckets.push(bucket, GFP)?;
        }
        if place % 64 == 0 {
            sys::yield_cpu();
        }
    }
    result.nr_buckets = buckets.len() as u32;
    result.min = buckets.first().map_or(0, |bucket| bucket.min);
    result.max = buckets.last().map_or(0, |bucket| bucket.max);
    Ok(buckets)
}
