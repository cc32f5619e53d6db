// SPDX-License-Identifier: MIT OR Apache-2.0

//! Means, their spread, and whether two of them differ.

pub mod ranks;

use distrs::{Normal, StudentsT};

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
        // Measured from one of the values, a constant has no rounding error.
        let origin = values.first().copied().unwrap_or(0.0);
        let mean = origin + values.iter().map(|value| value - origin).sum::<f64>() / size;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let stddev = (size > 1.0).then(|| (squares / (size - 1.0)).sqrt());
        Summary { size, mean, stddev }
    }

    /// The mean of what is left without the share `trim` of the values at each end.
    ///
    /// Its spread is Yuen's, so that [`difference_interval`] gives Yuen's interval.
    pub fn trimmed(values: &[f64], trim: f64) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let cut = (trim * values.len() as f64) as usize;
        let kept = &sorted[cut..sorted.len() - cut];
        let (size, all) = (kept.len() as f64, values.len() as f64);
        let winsorized: Vec<f64> = (0..sorted.len())
            .map(|index| kept[index.saturating_sub(cut).min(kept.len() - 1)])
            .collect();
        let spread = Summary::of(&winsorized).stddev;
        Summary {
            stddev: spread.map(|spread| spread * ((all - 1.0) / (size - 1.0)).sqrt()),
            ..Summary::of(kept)
        }
    }

    /// The variance of the mean.
    fn uncertainty(&self) -> Option<f64> {
        let stddev = self.stddev.filter(|_| self.size > 1.0)?;
        Some(stddev.powi(2) / self.size)
    }
}

/// Welch's interval for `after.mean - before.mean`, which misses the truth with chance `alpha`.
///
/// A lone value is taken to be as noisy as the other side's values. Two lone values give nothing.
pub fn difference_interval(before: &Summary, after: &Summary, alpha: f64) -> Option<[f64; 2]> {
    let (variance, freedom) = match (before.uncertainty(), after.uncertainty()) {
        (Some(a), Some(b)) => {
            let part = |share: f64, size: f64| (share / (a + b)).powi(2) / (size - 1.0);
            (a + b, 1.0 / (part(a, before.size) + part(b, after.size)))
        }
        (Some(a), None) => (a * (before.size + 1.0), before.size - 1.0),
        (None, Some(b)) => (b * (after.size + 1.0), after.size - 1.0),
        (None, None) => return None,
    };
    let mut margin = variance;
    if variance > 0.0 && variance.is_finite() {
        // Rounding down only widens the interval.
        let freedom = (freedom + 1e-9).floor().clamp(1.0, 1e6);
        margin = StudentsT::ppf(1.0 - alpha / 2.0, freedom) * variance.sqrt();
    }
    let difference = after.mean - before.mean;
    Some([difference - margin, difference + margin])
        .filter(|ends| ends.iter().all(|end| end.is_finite()))
}

/// Whether a small share, `[part, whole]`, is higher after than before, but for a chance `alpha`.
pub fn share_rose([before, after]: [[f64; 2]; 2], alpha: f64) -> bool {
    // If it is the same, each member of the two parts falls to a side by the size of its whole.
    let (parts, chance) = (before[0] + after[0], after[1] / (before[1] + after[1]));
    let stddev = (parts * chance * (1.0 - chance)).sqrt();
    after[0] - 0.5 - parts * chance > stddev * Normal::ppf(1.0 - alpha, 0.0, 1.0)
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
    fn an_outlier_moves_neither_a_trimmed_mean_nor_its_interval() {
        // Winsorized, each side is 2 2 3 4 4. Its squares add to 4, so the mean of the three that
        // are kept has variance 4 / (3 * 2). There are 4 degrees of freedom, and t is 2.776.
        let before = Summary::trimmed(&[1e9, 2.0, 3.0, 4.0, 1.0], 0.2);
        let after = Summary::trimmed(&[-1e9, 12.0, 13.0, 14.0, 15.0], 0.2);
        let [low, high] = difference_interval(&before, &after, 0.05).unwrap();
        assert!((low - 6.794).abs() < 1e-3 && (high - 13.206).abs() < 1e-3);
    }

    #[test]
    fn a_lone_value_gets_the_interval_of_a_prediction() {
        // 2.776 * sqrt(2.5 * (1 + 1/5)) = 4.809.
        let (five, one) = (Summary::of(&[1.0, 2.0, 3.0, 4.0, 5.0]), Summary::of(&[3.0]));
        for (before, after) in [(five, one), (one, five)] {
            let [low, high] = difference_interval(&before, &after, 0.05).unwrap();
            assert!((low + 4.809).abs() < 1e-3 && (high - 4.809).abs() < 1e-3);
        }
        assert_eq!(difference_interval(&one, &one, 0.05), None);
    }

    #[test]
    fn constants_have_no_margin() {
        let (few, many) = (Summary::of(&[0.1; 3]), Summary::trimmed(&[0.1; 11], 0.2));
        assert_eq!(difference_interval(&few, &many, 0.05), Some([0.0, 0.0]));
    }
}
