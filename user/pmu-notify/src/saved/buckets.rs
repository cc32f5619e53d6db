// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a histogram tells of its passes. Buckets are in ascending order.

use crate::region::rank_of;

/// The lowest value, the highest value, and the passes from one to the other.
pub type Bucket = (i64, i64, u64);

pub fn passes(buckets: &[Bucket]) -> u64 {
    let counts = buckets.iter().map(|bucket| bucket.2);
    counts.fold(0, u64::saturating_add)
}

/// Puts the buckets of several histograms in order, and joins those that overlap.
pub fn merge(buckets: impl IntoIterator<Item = Bucket>) -> Vec<Bucket> {
    let mut all: Vec<Bucket> = buckets.into_iter().collect();
    all.sort_unstable();
    all.dedup_by(|later, kept| {
        let overlap = later.0 <= kept.1;
        if overlap {
            *kept = (kept.0, kept.1.max(later.1), kept.2.saturating_add(later.2));
        }
        overlap
    });
    all
}

/// The least and the greatest value that the pass of this rank can have. The lowest has rank 1.
pub fn at_rank(buckets: &[Bucket], mut rank: u64) -> Option<[i64; 2]> {
    for &(low, high, count) in buckets {
        match rank {
            0 => break,
            _ if rank > count => rank -= count,
            1 => return Some([low, low]),
            _ if rank == count => return Some([high, high]),
            _ => return Some([low, high]),
        }
    }
    None
}

/// The least value that `percent` of the passes do not exceed.
pub fn percentile(buckets: &[Bucket], percent: f64) -> Option<i64> {
    let rank = rank_of(percent, passes(buckets));
    let [low, high] = at_rank(buckets, rank.max(1))?;
    Some(low.wrapping_add_unsigned(high.abs_diff(low) / 2))
}

/// The standard deviation of the passes, taking those in a bucket to be spread evenly over it.
pub fn stddev(buckets: &[Bucket], mean: f64) -> Option<f64> {
    let passes = passes(buckets) as f64;
    let squares = buckets.iter().map(|&(low, high, count)| {
        let (low, high) = (low as f64, high as f64);
        let within = ((high - low + 1.0).powi(2) - 1.0) / 12.0;
        count as f64 * (((low + high) / 2.0 - mean).powi(2) + within)
    });
    (passes > 1.0).then(|| (squares.sum::<f64>() / (passes - 1.0)).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_of_exact_buckets_is_exact() {
        assert_eq!(stddev(&[(5, 5, 100)], 5.0), Some(0.0));
        assert_eq!(stddev(&[(1, 1, 1), (3, 3, 1), (5, 5, 1)], 3.0), Some(2.0));
        assert_eq!(stddev(&[(5, 5, 1)], 5.0), None);
    }

    #[test]
    fn merged_histograms_give_percentiles_by_nearest_rank() {
        let all = merge([(1, 1, 50), (1000, 1004, 20), (1002, 1006, 29), (2, 2, 1)]);
        assert_eq!(all, [(1, 1, 50), (2, 2, 1), (1000, 1006, 49)]);
        let at = [0.0, 50.0, 50.1, 52.0, 99.0, 100.0].map(|percent| percentile(&all, percent));
        assert_eq!(at, [1, 1, 2, 1000, 1003, 1006].map(Some));
        assert_eq!(percentile(&[], 50.0), None);
    }
}
