// SPDX-License-Identifier: MIT OR Apache-2.0

//! A histogram of signed values, with no lock.
//!
//! Magnitudes below 128 have a bucket each, and every later power of two is split into 64. A
//! bucket also keeps the least and the greatest value that it has seen. The middle of those two is
//! exact if they agree, and otherwise within 1/128 of every value in the bucket.
//!
//! Values outside [`RANGE`] share one bucket at each end.

use super::abi::pmu_notify_bucket as Bucket;
use super::atomic::{AtomicU64, Ordering::Relaxed};
use core::ops::Range;

/// A power of two is split into `1 << SPLIT` buckets.
const SPLIT: u32 = 6;
const NEGATIVE_BITS: u32 = 16;
/// The widest bucket's offsets still fit in 32 bits.
const POSITIVE_BITS: u32 = 38;

/// The values whose percentiles are good to 1%.
pub const RANGE: Range<i64> = 1 - (1 << NEGATIVE_BITS)..1 << POSITIVE_BITS;

const NEGATIVE_CELLS: usize = ((NEGATIVE_BITS - SPLIT + 1) << SPLIT) as usize;
const POSITIVE_CELLS: usize = ((POSITIVE_BITS - SPLIT + 1) << SPLIT) as usize;

/// The most buckets that a histogram can fill.
pub const BUCKETS: usize = NEGATIVE_CELLS + POSITIVE_CELLS + 2;

// A cell is a count, then a word with the complement of the least offset in its upper half and the
// greatest offset in its lower. An outlier is a count, then the complement of the least and the
// greatest value in full, biased to be unsigned. So zeroed memory is an empty histogram.
const SUM: usize = 0;
const BELOW: usize = 1;
const ABOVE: usize = 4;
const POSITIVE: usize = 8;
const NEGATIVE: usize = POSITIVE + 2 * POSITIVE_CELLS;
const BIAS: u64 = 1 << 63;

/// The words that a histogram takes.
pub const WORDS: usize = NEGATIVE + 2 * NEGATIVE_CELLS;
const _: () = assert!(WORDS % 8 == 0);

/// A view of one histogram's memory.
#[derive(Clone, Copy)]
pub struct Histogram<'a>(&'a [AtomicU64; WORDS]);

/// Adds to a word that has one writer, without the cost of an atomic operation.
#[inline(always)]
pub fn bump(word: &AtomicU64, by: u64) {
    word.store(word.load(Relaxed).wrapping_add(by), Relaxed);
}

/// How a histogram's words change.
trait Writers {
    fn add(word: &AtomicU64, by: u64);
    fn update(word: &AtomicU64, new: impl Fn(u64) -> u64);
}

enum One {}
enum Many {}

impl Writers for One {
    #[inline(always)]
    fn add(word: &AtomicU64, by: u64) {
        bump(word, by);
    }

    #[inline(always)]
    fn update(word: &AtomicU64, new: impl Fn(u64) -> u64) {
        word.store(new(word.load(Relaxed)), Relaxed);
    }
}

impl Writers for Many {
    fn add(word: &AtomicU64, by: u64) {
        word.fetch_add(by, Relaxed);
    }

    /// It writes even what is unchanged, so as to cost the same each time.
    fn update(word: &AtomicU64, new: impl Fn(u64) -> u64) {
        let mut old = word.load(Relaxed);
        while let Err(newer) = word.compare_exchange_weak(old, new(old), Relaxed, Relaxed) {
            old = newer;
        }
    }
}

impl<'a> Histogram<'a> {
    /// Views the start of `memory`, if that is long enough. Zeroed memory is empty.
    #[inline(always)]
    pub fn new(memory: &'a [AtomicU64]) -> Option<Self> {
        memory.first_chunk().map(Self)
    }

    /// Adds a value, as the only writer. The cost is the same for every value in range that has
    /// the same sign.
    #[inline(always)]
    pub fn record(self, value: i64) {
        self.record_as::<One>(value);
    }

    /// The same, as one of several writers.
    pub fn record_shared(self, value: i64) {
        self.record_as::<Many>(value);
    }

    #[inline(always)]
    fn record_as<W: Writers>(self, value: i64) {
        W::add(&self.0[SUM], value as u64);
        if (value as u64) < RANGE.end as u64 {
            self.record_magnitude::<W>(POSITIVE, value as u64);
        } else {
            self.record_unusual::<W>(value);
        }
    }

    #[inline(always)]
    fn record_magnitude<W: Writers>(self, first: usize, magnitude: u64) {
        let shift = (magnitude | (1 << SPLIT)).ilog2().wrapping_sub(SPLIT);
        let top = magnitude.wrapping_shr(shift);
        let offset = (magnitude ^ top.wrapping_shl(shift)) as u32;
        let cell = top.wrapping_add(u64::from(shift) << SPLIT) as usize;
        if let Some([count, extent]) = self.at(first.wrapping_add(cell.wrapping_mul(2))) {
            W::update(extent, |old| {
                let (least, greatest) =
                    (((old >> 32) as u32).max(!offset), (old as u32).max(offset));
                (u64::from(least) << 32) | u64::from(greatest)
            });
            W::add(count, 1);
        }
    }

    #[inline(never)]
    fn record_unusual<W: Writers>(self, value: i64) {
        if RANGE.contains(&value) {
            return self.record_magnitude::<W>(NEGATIVE, value.unsigned_abs());
        }
        if let Some([count, least, greatest]) = self.at(if value < 0 { BELOW } else { ABOVE }) {
            let biased = value as u64 ^ BIAS;
            W::update(least, |old| old.max(!biased));
            W::update(greatest, |old| old.max(biased));
            W::add(count, 1);
        }
    }

    #[inline(always)]
    fn at<const N: usize>(self, word: usize) -> Option<&'a [AtomicU64; N]> {
        self.0.get(word..)?.first_chunk()
    }

    /// Whether it has no value. This is quicker than a look at each bucket.
    pub fn is_empty(self) -> bool {
        let any = |words: &[AtomicU64]| words.iter().fold(0, |any, word| any | word.load(Relaxed));
        self.0.chunks_exact(8).all(|words| any(words) == 0)
    }

    /// The sum of the values. It wraps.
    pub fn sum(self) -> i64 {
        self.0[SUM].load(Relaxed) as i64
    }

    /// Bucket `index` of [`BUCKETS`], in ascending order, unless it is empty.
    ///
    /// A value that is being recorded meanwhile may be left out.
    pub fn bucket(self, index: usize) -> Option<Bucket> {
        match index {
            0 => self.outliers(BELOW),
            1..=NEGATIVE_CELLS => self.cell(NEGATIVE, NEGATIVE_CELLS - index).map(|b| Bucket {
                min: -b.max,
                max: -b.min,
                ..b
            }),
            _ if index < BUCKETS - 1 => self.cell(POSITIVE, index - NEGATIVE_CELLS - 1),
            _ => self.outliers(ABOVE),
        }
    }

    fn cell(self, first: usize, cell: usize) -> Option<Bucket> {
        let [passes, extent] = self
            .at(first + 2 * cell)?
            .each_ref()
            .map(|w| w.load(Relaxed));
        let shift = (cell >> SPLIT).saturating_sub(1);
        let start = ((cell - (shift << SPLIT)) as i64) << shift;
        (passes != 0 && extent != 0).then(|| Bucket {
            min: start + i64::from(!((extent >> 32) as u32)),
            max: start + i64::from(extent as u32),
            passes,
        })
    }

    fn outliers(self, first: usize) -> Option<Bucket> {
        let [passes, least, greatest] = self.at(first)?.each_ref().map(|w| w.load(Relaxed));
        let (min, max) = ((!least ^ BIAS) as i64, (greatest ^ BIAS) as i64);
        (passes != 0 && min <= max).then_some(Bucket { min, max, passes })
    }
}

/// Joins the same bucket of two histograms.
pub fn merge(a: Bucket, b: Bucket) -> Bucket {
    Bucket {
        min: a.min.min(b.min),
        max: a.max.max(b.max),
        passes: a.passes.wrapping_add(b.passes),
    }
}

/// Estimates the value that has `rank` others before it, from buckets in ascending order.
pub fn value_at(buckets: impl IntoIterator<Item = Bucket>, mut rank: u64) -> Option<i64> {
    for bucket in buckets {
        match bucket.passes.checked_sub(rank) {
            None | Some(0) => rank -= bucket.passes,
            Some(_) if rank == 0 => return Some(bucket.min),
            Some(1) => return Some(bucket.max),
            Some(_) => return Some(middle(bucket)),
        }
    }
    None
}

/// The value that best stands for all those in a bucket.
pub fn middle(bucket: Bucket) -> i64 {
    let half = bucket.max.abs_diff(bucket.min) / 2;
    bucket.min.wrapping_add_unsigned(half)
}
