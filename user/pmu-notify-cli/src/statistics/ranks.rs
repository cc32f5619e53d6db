// SPDX-License-Identifier: MIT OR Apache-2.0

//! How sure a histogram's percentiles are.

use distrs::Normal;
use pmu_notify::private::buckets::{at_rank, passes, Bucket};

/// Two values between which the true percentile lies, but for a chance `alpha`. An end is `None`
/// if there are too few passes to give it.
///
/// It goes by ranks alone, so it assumes no shape, and the size of an outlier plays no part.
pub fn percentile_interval(buckets: &[Bucket], percent: f64, alpha: f64) -> [Option<i64>; 2] {
    // The passes below the percentile are binomial. Cornish and Fisher's term allows for the skew.
    let (size, share) = (passes(buckets) as f64, percent / 100.0);
    let z = Normal::ppf(1.0 - alpha / 2.0, 0.0, 1.0);
    let centre = size * share + 0.5 + (z * z - 1.0) * (1.0 - 2.0 * share) / 6.0;
    let margin = z * (size * share * (1.0 - share)).sqrt();
    // Where the highest rank is too low, the approximation turns back.
    let bounded = share.powf(size) <= alpha / 2.0;
    let low = at_rank(buckets, (centre - margin).floor() as u64);
    let high = at_rank(buckets, (centre + margin).ceil().min(size) as u64).filter(|_| bounded);
    [low.map(|ends| ends[0]), high.map(|ends| ends[1])]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_of_an_interval_are_those_of_the_binomial() {
        let ranks = |size: i64, percent| {
            let buckets: Vec<Bucket> = (1..=size).map(|value| (value, value, 1)).collect();
            percentile_interval(&buckets, percent, 0.05)
        };
        assert_eq!(ranks(100, 50.0), [Some(40), Some(61)]);
        assert_eq!(ranks(1000, 99.0), [Some(983), Some(997)]);
        assert_eq!(ranks(100, 99.0), [Some(97), None]);
        assert_eq!(ranks(5, 50.0), [None, None]);
    }
}
