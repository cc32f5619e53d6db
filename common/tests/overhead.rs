// SPDX-License-Identifier: MIT OR Apache-2.0

//! Calibration's statistics, on made-up trials.

use pmu_notify_common::abi::{
    pmu_notify_result, PMU_NOTIFY_RESULT_MOVED as MOVED, PMU_NOTIFY_RESULT_UNCHECKED as UNCHECKED,
};
use pmu_notify_common::overhead::{Findings, Overhead, PASSES, ROUNDS, TRIALS};
use proptest::prelude::*;

fn findings(inside: u64, spread: u64) -> Findings {
    Findings {
        inside,
        spread,
        whole: 0,
    }
}

/// The first overhead, the last, the spread and the state.
fn told(overhead: &Overhead) -> (i64, i64, u64, u32) {
    let mut result = pmu_notify_result::default();
    overhead.describe(&mut result);
    let (first, last) = (result.overhead, result.final_overhead);
    (first, last, result.overhead_spread, result.state)
}

fn state_after(first: Findings, later: Findings) -> u32 {
    let mut overhead = Overhead::new(first, 0);
    overhead.check(Some(later));
    told(&overhead).3
}

fn sorted(values: &[i64]) -> Vec<i64> {
    let mut values = values.to_vec();
    values.sort();
    values
}

fn trials<S: Strategy<Value = i64>>(value: S) -> impl Strategy<Value = Vec<i64>> {
    prop::collection::vec(value, TRIALS)
}

#[test]
fn too_few_trials_show_nothing() {
    assert_eq!(Findings::of(&mut [5; TRIALS - 1], &mut [9; TRIALS]), None);
    assert_eq!(Findings::of(&mut [5; TRIALS], &mut []), None);
}

#[test]
fn measuring_never_costs_less_than_nothing() {
    let found = Findings::of(&mut [-5; TRIALS], &mut [i64::MIN; TRIALS]);
    assert_eq!(found, Some(findings(0, 0)));
}

#[test]
fn a_move_exceeds_both_spreads_and_a_64th() {
    let first = findings(640, 3);
    for (inside, state) in [(657, 0), (658, MOVED), (623, 0), (622, MOVED)] {
        assert_eq!(state_after(first, findings(inside, 4)), state, "{inside}");
    }
}

#[test]
fn what_a_check_finds_lasts_until_a_reset() {
    let mut overhead = Overhead::new(findings(100, 2), 7);
    assert_eq!(told(&overhead), (100, 100, 2, 0));
    overhead.check(Some(findings(150, 0)));
    assert_eq!(told(&overhead), (100, 150, 50, MOVED));
    overhead.check(Some(findings(101, 60)));
    assert_eq!(told(&overhead), (100, 101, 60, MOVED));
    overhead.check(None);
    assert_eq!(told(&overhead), (100, 101, 60, MOVED | UNCHECKED));
    overhead.reset();
    assert_eq!((told(&overhead), overhead.mark), ((100, 100, 2, 0), 7));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn the_findings_are_those_of_a_real_sort(
        mut inside in trials(prop_oneof![0..i64::MAX, any::<i64>()]),
        mut outside in trials(0..1000i64),
    ) {
        let least_median = |all: &[i64]| {
            let medians = all.chunks(PASSES).map(|round| sorted(round)[PASSES / 2]);
            medians.min().unwrap().max(0) as u64
        };
        let middle = &sorted(&inside)[TRIALS / 10..TRIALS - TRIALS / 10];
        let expected = Findings {
            inside: least_median(&inside),
            spread: middle[0].abs_diff(middle[middle.len() - 1]),
            whole: least_median(&outside),
        };
        prop_assert_eq!(Findings::of(&mut inside, &mut outside), Some(expected));
    }

    #[test]
    fn half_of_one_quiet_round_is_enough(
        cost in 0..1_000_000i64,
        mut noise in trials(1..1_000_000i64),
        round in 0..ROUNDS,
    ) {
        noise[round * PASSES..][..PASSES / 2 + 1].fill(0);
        let mut inside: Vec<_> = noise.iter().map(|noise| cost + noise).collect();
        let found = Findings::of(&mut inside, &mut noise).unwrap();
        prop_assert_eq!((found.inside, found.whole), (cost as u64, 0));
    }

    #[test]
    fn the_same_findings_are_no_move(inside: u64, spread: u64) {
        let same = findings(inside, spread);
        prop_assert_eq!(state_after(same, same), 0);
    }
}
