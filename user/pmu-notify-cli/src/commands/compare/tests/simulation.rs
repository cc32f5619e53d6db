// SPDX-License-Identifier: MIT OR Apache-2.0

//! How often the gate is wrong, on seeded runs whose truth is known.
//!
//! A pass is log-normal, with a spread of 25%. One in a hundred also has a delay from Pareto's law
//! with index 1.5: at least five times the usual pass, and of infinite variance. So p99 lies at the
//! very edge of the tail. A run scales all its passes by a log-normal drift, and one run in twenty
//! is half as slow again. Each has its own calibration, which is off by 10%.

use super::*;
use distrs::Normal;
use proptest::prelude::RngCore;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeMap;

const PAIRS: u32 = 200;
const PASSES: u32 = 300;
const OVERHEAD: f64 = 300.0;

struct Noise(TestRng);

impl Noise {
    fn new() -> Self {
        Noise(TestRng::from_seed(
            RngAlgorithm::XorShift,
            b"pmu-notify seed.",
        ))
    }

    fn uniform(&mut self) -> f64 {
        (f64::from(self.0.next_u32()) + 0.5) / 2f64.powi(32)
    }

    fn log_normal(&mut self, spread: f64) -> f64 {
        Normal::ppf(self.uniform(), 0.0, spread).exp()
    }

    fn run(&mut self, factor: f64, drift: f64) -> Saved {
        let disturbed = if self.uniform() < 0.05 { 1.5 } else { 1.0 };
        let scale = 1000.0 * factor * disturbed * self.log_normal(drift);
        let calibrated = (OVERHEAD * self.log_normal(0.1)).round();
        let (mut cells, mut sum) = (BTreeMap::<i64, Bucket>::new(), 0);
        for _ in 0..PASSES {
            let mut pass = self.log_normal(0.25);
            if self.uniform() < 0.01 {
                pass += 5.0 * self.uniform().powf(-1.0 / 1.5);
            }
            let value = (scale * pass + OVERHEAD - calibrated) as i64;
            // The module's buckets: 64 to each power of two.
            let shift = (value.max(0) | 64).ilog2() - 6;
            let cell = cells
                .entry(value >> shift << shift)
                .or_insert((value, value, 0));
            *cell = (cell.0.min(value), cell.1.max(value), cell.2 + 1);
            sum += value;
        }
        let deltas = figures(cells.into_values().collect(), sum);
        read(&file_of(
            "cycles",
            with(deltas, "/overhead", calibrated.into()),
        ))
    }
}

/// How many pairs gave each status, at a threshold of 5%: for the same code, and for 10% more.
fn statuses(runs: u32, drift: f64) -> [[u32; 3]; 2] {
    let (mut noise, mut counts) = (Noise::new(), [[0; 3]; 2]);
    for _ in 0..PAIRS {
        let mut side = |factor| Vec::from_iter((0..runs).map(|_| noise.run(factor, drift)));
        let before = side(1.0);
        for (counts, factor) in counts.iter_mut().zip([1.0, 1.1]) {
            let comparison = question(&[]).answer([&before, &side(factor)]).unwrap();
            counts[usize::from(comparison.status)] += 1;
        }
    }
    let [same, slower] = counts;
    println!("{runs} runs, drift {drift}: the same code gave {same:?}, and 10% more {slower:?}");
    counts
}

#[test]
fn ten_runs_are_wrong_at_most_one_time_in_twenty() {
    let [same, slower] = statuses(10, 0.03);
    assert!(same[1] + same[2] <= PAIRS / 20 && slower[0] <= PAIRS / 20);
    assert!(slower[1] >= PAIRS * 4 / 5);
}

#[test]
fn more_noise_or_fewer_runs_give_cannot_tell_and_not_a_wrong_answer() {
    for (runs, drift) in [(10, 0.1), (3, 0.03)] {
        let [same, slower] = statuses(runs, drift);
        assert!(same[1] <= PAIRS / 20 && slower[0] <= PAIRS / 20);
    }
}
