// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region has gathered.

use std::ops::Range;

use pmu_notify_common::histogram::{merge, value_at, Histogram, BUCKETS};

use crate::abi;
use crate::backend::Device;
use crate::error::Error;
use crate::reasons::{self, Refusal};

/// The rank of a percentile, from 1. `f64::ceil` would make a static link need libm.
pub(crate) fn rank_of(percent: f64, passes: u64) -> u64 {
    let exact = percent * passes as f64 / 100.0;
    exact as u64 + u64::from((exact as u64 as f64) < exact)
}

/// Why a pass has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Miss {
    /// Too many tasks were asleep in mid-pass, or passes nested too deep.
    NoSlot = abi::PMU_NOTIFY_MISS_NO_SLOT,
    /// An exit, a stop or a new begin cut it off.
    NoEnd = abi::PMU_NOTIFY_MISS_NO_END,
    /// Its end came without a begin, as when measuring starts in mid-region.
    NoBegin = abi::PMU_NOTIFY_MISS_NO_BEGIN,
    /// The counter was not on the PMU, or the task moved to a CPU outside the target.
    OffPmu = abi::PMU_NOTIFY_MISS_OFF_PMU,
    /// The PMU was paused, as it is in its own interrupt.
    Paused = abi::PMU_NOTIFY_MISS_PAUSED,
    /// It came while another point was being handled.
    Reentered = abi::PMU_NOTIFY_MISS_REENTERED,
}

impl Miss {
    /// Every cause that this library knows.
    pub const ALL: &'static [Self] = &[
        Self::NoSlot,
        Self::NoEnd,
        Self::NoBegin,
        Self::OffPmu,
        Self::Paused,
        Self::Reentered,
    ];

    /// A name that never changes, such as `no_slot`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSlot => "no_slot",
            Self::NoEnd => "no_end",
            Self::NoBegin => "no_begin",
            Self::OffPmu => "off_pmu",
            Self::Paused => "paused",
            Self::Reentered => "reentered",
        }
    }
}

/// Why a pass found no slot: the parts of [`Miss::NoSlot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum NoSlot {
    /// More tasks were asleep in mid-pass than there was room for.
    Sleepers = abi::PMU_NOTIFY_NO_SLOT_SLEEPERS,
    /// Passes nested too deep, as in recursion.
    Depth = abi::PMU_NOTIFY_NO_SLOT_DEPTH,
    /// Begins piled up, and their ends never came.
    NoEnd = abi::PMU_NOTIFY_NO_SLOT_NO_END,
    /// Begins piled up in one context, such as an interrupt, and their ends came in another.
    Context = abi::PMU_NOTIFY_NO_SLOT_CONTEXT,
}

impl NoSlot {
    /// Every cause that this library knows.
    pub const ALL: &'static [Self] = &[Self::Sleepers, Self::Depth, Self::NoEnd, Self::Context];

    /// A name that never changes, such as `sleepers`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sleepers => "sleepers",
            Self::Depth => "depth",
            Self::NoEnd => "no_end",
            Self::Context => "context",
        }
    }
}

/// The passes whose values lie in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// The least of those values.
    pub min: i64,
    /// The greatest.
    pub max: i64,
    /// How many passes.
    pub passes: u64,
}

/// One event in one region, since the last reset.
///
/// The cost of measuring has been taken from every value, so one can be negative. Add
/// [`overhead`](Self::overhead) for the raw figure.
#[derive(Clone, Debug)]
pub struct Distribution {
    total: abi::pmu_notify_result,
    buckets: Vec<abi::pmu_notify_bucket>,
}

impl Distribution {
    /// `counters` are those of one event. A `group` of 0 stands for all.
    pub(crate) fn fetch(
        device: &Device,
        region: usize,
        mut counters: Range<usize>,
        group: u32,
    ) -> Result<Self, Refusal> {
        let part = |counter| {
            let (total, buckets) = device.histogram(region, counter, group)?;
            Ok::<_, Refusal>(Self { total, buckets })
        };
        let first = part(counters.next().unwrap_or_default())?;
        counters.try_fold(first, |sum, counter| Ok(sum.join(part(counter)?)))
    }

    /// Of a histogram in user space. `total` has the misses and the overhead.
    pub(crate) fn of(histogram: Histogram<'_>, mut total: abi::pmu_notify_result) -> Self {
        let buckets = Vec::from_iter((0..BUCKETS).filter_map(|index| histogram.bucket(index)));
        total.passes = buckets.iter().map(|bucket| bucket.passes).sum();
        total.sum = histogram.sum();
        Self { total, buckets }
    }

    /// Adds the counter for another kind of core, whose passes this one has missed as off the PMU.
    fn join(mut self, other: Self) -> Self {
        let (ours, theirs) = (&mut self.total, other.total);
        let (off, paused) = (Miss::OffPmu as usize, Miss::Paused as usize);
        ours.missed[off] = ours.missed[off].saturating_sub(theirs.passes + theirs.missed[paused]);
        ours.missed[paused] += theirs.missed[paused];
        // A kind of core that made no pass, and may be outside the target, has no say in the overhead.
        let is_calibrated = ours.state & abi::PMU_NOTIFY_RESULT_UNCALIBRATED == 0;
        let shares = match (ours.passes, theirs.passes) {
            (0, 0) => [is_calibrated.into(), (!is_calibrated).into()],
            (ours, theirs) => [ours, theirs].map(i128::from),
        };
        let mean = |a: i64, b: i64| {
            ((a as i128 * shares[0] + b as i128 * shares[1]) / (shares[0] + shares[1])) as i64
        };
        ours.overhead = mean(ours.overhead, theirs.overhead);
        ours.final_overhead = mean(ours.final_overhead, theirs.final_overhead);
        if shares[0] == 0 {
            (ours.state, ours.overhead_spread) = (0, 0);
        }
        if shares[1] != 0 {
            ours.state |= theirs.state;
            ours.overhead_spread = ours.overhead_spread.max(theirs.overhead_spread);
        }
        ours.passes += theirs.passes;
        ours.sum = ours.sum.wrapping_add(theirs.sum);

        self.buckets.extend(other.buckets);
        self.buckets.sort_unstable_by_key(|bucket| bucket.min);
        self.buckets.dedup_by(|later, kept| {
            let overlap = later.min <= kept.max;
            if overlap {
                *kept = merge(*kept, *later);
            }
            overlap
        });
        self
    }

    /// The passes that have a value.
    pub fn passes(&self) -> u64 {
        self.total.passes
    }

    /// The passes that have none.
    pub fn missed(&self) -> u64 {
        self.total.missed.iter().sum()
    }

    /// Those that have none for this reason.
    pub fn missed_by(&self, cause: Miss) -> u64 {
        self.total.missed[cause as usize]
    }

    /// Those that found no slot for this reason.
    pub fn no_slot_by(&self, cause: NoSlot) -> u64 {
        self.total.no_slot[cause as usize]
    }

    /// The marks that the region's marker has made.
    pub fn marks(&self) -> u64 {
        self.total.marks
    }

    /// The cost of measuring one pass, unless it could not be calibrated and nothing was taken off.
    pub fn overhead(&self) -> Option<i64> {
        (self.total.state & abi::PMU_NOTIFY_RESULT_UNCALIBRATED == 0).then_some(self.total.overhead)
    }

    /// How much the overhead varies. A value that is no larger cannot be told from nothing.
    pub fn overhead_spread(&self) -> Option<u64> {
        self.overhead().map(|_| self.total.overhead_spread)
    }

    /// The overhead as the last stop found it, unless a stop could not measure it.
    pub fn final_overhead(&self) -> Option<i64> {
        let checked = self.total.state & abi::PMU_NOTIFY_RESULT_UNCHECKED == 0;
        self.overhead()
            .and(checked.then_some(self.total.final_overhead))
    }

    /// Whether a stop found another overhead, as it does when another tracer has come or gone.
    /// The values may then be wrong by the difference.
    pub fn overhead_moved(&self) -> bool {
        self.total.state & abi::PMU_NOTIFY_RESULT_MOVED != 0
    }

    /// Whether the region's module is not loaded now. A marker attaches again when it is.
    pub fn is_detached(&self) -> bool {
        self.total.state & abi::PMU_NOTIFY_RESULT_DETACHED != 0
    }

    /// Why a region [of a list or a pattern](crate::Region::find) has no probe, and so no passes.
    pub fn refusal(&self) -> Option<Error> {
        (self.total.refusal != 0).then(|| reasons::explain(self.total.refusal, libc::EINVAL))
    }

    /// The calls that a probe of many functions has missed, in any of the monitor's regions or of
    /// their callees. In a tree they count as their callers' own.
    pub fn unseen_calls(&self) -> u64 {
        self.total.unseen_calls
    }

    /// The calls whose paths found no room in the tree. They count as their callers' own.
    pub fn folded_calls(&self) -> u64 {
        self.total.folded_calls
    }

    /// The exact sum of the values.
    pub fn sum(&self) -> i64 {
        self.total.sum
    }

    /// The exact least value. Like those below, it is `None` if there was no pass.
    pub fn min(&self) -> Option<i64> {
        self.buckets.first().map(|bucket| bucket.min)
    }

    /// The exact greatest value.
    pub fn max(&self) -> Option<i64> {
        self.buckets.last().map(|bucket| bucket.max)
    }

    /// The exact mean.
    pub fn mean(&self) -> Option<f64> {
        (self.passes() != 0).then(|| self.sum() as f64 / self.passes() as f64)
    }

    /// The 50th percentile.
    pub fn median(&self) -> Option<i64> {
        self.percentile(50.0)
    }

    /// The least value that `percent` of the passes do not exceed: exact for a constant, and
    /// otherwise good to 1%. It is `None` unless `percent` is from 0 to 100.
    pub fn percentile(&self, percent: f64) -> Option<i64> {
        let last = self
            .passes()
            .checked_sub(1)
            .filter(|_| (0.0..=100.0).contains(&percent))?;
        let rank = rank_of(percent, self.passes());
        value_at(
            self.buckets.iter().copied(),
            rank.saturating_sub(1).min(last),
        )
    }

    /// The buckets that are not empty, in ascending order.
    pub fn buckets(&self) -> impl ExactSizeIterator<Item = Bucket> + Clone + '_ {
        let public = |&abi::pmu_notify_bucket { min, max, passes }| Bucket { min, max, passes };
        self.buckets.iter().map(public)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(buckets: &[(i64, i64, u64)], overhead: i64, off_pmu: u64) -> Distribution {
        let bucket = |&(min, max, passes)| abi::pmu_notify_bucket { min, max, passes };
        let mut total = abi::pmu_notify_result {
            passes: buckets.iter().map(|bucket| bucket.2).sum(),
            overhead,
            ..Default::default()
        };
        total.missed[Miss::OffPmu as usize] = off_pmu;
        total.missed[Miss::NoEnd as usize] = 1;
        let buckets = buckets.iter().map(bucket).collect();
        Distribution { total, buckets }
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let values = part(&[(1, 1, 50), (2, 2, 49), (9, 9, 1)], 0, 0);
        let at = [0.0, 50.0, 50.1, 99.0, 100.0, 101.0, f64::NAN].map(|p| values.percentile(p));
        assert_eq!(
            at,
            [Some(1), Some(1), Some(2), Some(2), Some(9), None, None]
        );
        assert_eq!(part(&[], 0, 0).median(), None);
    }

    #[test]
    fn a_kind_of_core_without_passes_needs_no_calibration() {
        let unused = || {
            let mut unused = part(&[], 0, 10);
            unused.total.state = abi::PMU_NOTIFY_RESULT_UNCALIBRATED;
            unused
        };
        for buckets in [&[(5, 5, 10)][..], &[]] {
            let used = || part(buckets, 100, 0);
            assert_eq!(used().join(unused()).overhead(), Some(100));
            assert_eq!(unused().join(used()).overhead(), Some(100));
        }
        let mut uncalibrated = unused();
        uncalibrated.total.passes = 1;
        assert_eq!(part(&[], 100, 1).join(uncalibrated).overhead(), None);
    }

    #[test]
    fn kinds_of_core_add_up() {
        let big = part(&[(5, 5, 10), (1000, 1004, 20)], 100, 12);
        let both = big.join(part(&[(1002, 1006, 10)], 200, 32));
        assert_eq!(
            (both.passes(), both.missed(), both.overhead()),
            (40, 3, Some(125))
        );
        let buckets: Vec<_> = both.buckets().map(|b| (b.min, b.max, b.passes)).collect();
        assert_eq!(buckets, [(5, 5, 10), (1000, 1006, 30)]);
    }
}
