// SPDX-License-Identifier: MIT OR Apache-2.0

//! Means, their spread, and whether two of them differ.

use distrs::StudentsT;

/// What is known of a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub size: f64,
    pub mean: f64,
    /// The sample's standard deviation; `None` for fewer than two values.
    pub stddev: Option<f64>,
}

impl Summary {
    pub fn of(values: &[f64]) -> Self {
        let size = values.len() as f64;
        let mean = values.iter().sum::<f64>() / size;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let stddev = (size > 1.0).then(|| (squares / (size - 1.0)).sqrt());
        Summary { size, mean, stddev }
    }

    /// The variance of the mean.
    fn uncertainty(&self) -> Option<f64> {
        let stddev = self.stddev.filter(|_| self.size > 1.0)?;
        Some(stddev.powi(2) / self.size)
    }
}

/// Welch's interval for `after.mean - before.mean`, which misses the truth with chance `alpha`.
/// It needs two values on each side.
pub fn difference_interval(before: &Summary, after: &Summary, alpha: f64) -> Option<[f64; 2]> {
    let (a, b) = (before.uncertainty()?, after.uncertainty()?);
    let mut margin = 0.0;
    if a + b > 0.0 {
        let part = |share: f64, size: f64| (share / (a + b)).powi(2) / (size - 1.0);
        let freedom = 1.0 / (part(a, before.size) + part(b, after.size));
        // Rounding down only widens the interval.
        let freedom = (freedom + 1e-9).floor().clamp(1.0, 1e6);
        margin = StudentsT::ppf(1.0 - alpha / 2.0, freedom) * (a + b).sqrt();
    }
    let difference = after.mean - before.mean;
    Some([difference - margin, difference + margin])
        .filter(|ends| ends.iter().all(|end| end.is_finite()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_matches_a_table_of_students_t() {
        // Each mean has variance 0.5, there are 8 degrees of freedom, and t(0.975, 8) = 2.306.
        let before = Summary::of(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        let after = Summary::of(&[11.0, 12.0, 13.0, 14.0, 15.0]);
        let [low, high] = difference_interval(&before, &after, 0.05).unwrap();
        assert!((low - 7.694).abs() < 1e-3 && (high - 12.306).abs() < 1e-3);
    }

    #[test]
    fn one_value_has_no_spread_and_constants_have_no_margin() {
        let (one, twice) = (Summary::of(&[7.0]), Summary::of(&[9.0, 9.0]));
        assert_eq!(difference_interval(&one, &twice, 0.05), None);
        assert_eq!(difference_interval(&twice, &twice, 0.05), Some([0.0, 0.0]));
    }
}
