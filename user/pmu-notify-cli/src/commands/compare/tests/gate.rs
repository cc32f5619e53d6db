// SPDX-License-Identifier: MIT OR Apache-2.0

//! The status, case by case.

use super::*;
use Statistic::*;

fn cycles(around: i64) -> Value {
    let passes = Vec::from_iter((-10..=10).map(|step| (around + step, 50)));
    file_of("cycles", deltas(&passes))
}

fn stat(values: &[u64]) -> Value {
    json!({"format": 1, "runs": values.len(), "events": {"cycles": {"values": values}}})
}

#[test]
fn a_constant_needs_no_interval_and_the_threshold_itself_passes() {
    let at = |after| {
        status(
            &instructions(&[(100, 2)]),
            &instructions(&[(after, 2)]),
            &[],
        )
    };
    assert_eq!([90, 100, 105, 106].map(at), [0, 0, 0, 1]);
    assert_eq!(
        status(&instructions(&[(0, 9)]), &instructions(&[(1, 9)]), &[]),
        1
    );
    assert_eq!(status(&stat(&[100, 100]), &stat(&[106, 106]), &[]), 1);
    assert_eq!(status(&stat(&[100]), &stat(&[100]), &[]), 2);
}

#[test]
fn an_outlier_neither_hides_a_regression_nor_makes_one() {
    let run = |value, outliers| instructions(&[(value, 100), (10_000_000, outliers)]);
    for (before, after) in [(0, 1), (1, 0), (1, 1)] {
        assert_eq!(status(&run(100, before), &run(120, after), &[]), 1);
        assert_eq!(status(&run(100, before), &run(100, after), &[]), 0);
    }
}

#[test]
fn nor_does_a_whole_run_that_is_one() {
    let runs = |around: i64, last| [around, around + 5, around - 5, around + 2, last].map(cycles);
    let status =
        |before: [Value; 5], after: [Value; 5]| ask(&question(&[]), &before, &after).status;
    assert_eq!(status(runs(1000, 90_000), runs(1200, 1200)), 1);
    assert_eq!(status(runs(1000, 1000), runs(1000, 90_000)), 0);
}

#[test]
fn a_tail_of_a_few_passes_is_never_passed() {
    let after = instructions(&[(100, 98), (1000, 2)]);
    assert_eq!(status(&instructions(&[(100, 100)]), &after, &[]), 1);
    assert_eq!(
        status(&instructions(&[(100, 99), (1000, 1)]), &after, &[]),
        2
    );
}

#[test]
fn an_old_outlier_does_not_hide_a_new_tail() {
    let before = instructions(&[(100, 299), (50_000, 1)]);
    let after = |slow| instructions(&[(100, 300 - slow), (1000, slow)]);
    assert_eq!(
        [1, 4, 12].map(|slow| status(&before, &after(slow), &[])),
        [0, 2, 1]
    );
}

#[test]
fn a_tail_that_doubled_is_not_excused_by_noise() {
    let runs = |tails: [i64; 2]| tails.map(|tail| instructions(&[(100, 980), (tail, 20)]));
    let comparison = ask(&question(&[]), &runs([100, 120]), &runs([900, 1300]));
    assert_eq!(comparison.status, 2);
    assert!(comparison
        .text()
        .contains("the p99 of instructions in f: too few runs"));
}

#[test]
fn too_few_passes_matter_if_the_statistic_is_named_or_the_only_hope() {
    let few = instructions(&[(100, 3), (110, 2)]);
    assert_eq!(status(&few, &few, &[]), 0);
    assert_eq!(status(&few, &few, &[Mean, P99]), 2);
    assert_eq!(status(&few, &instructions(&[(900, 5)]), &[Mean, P99]), 1);
    let none = instructions(&[]);
    assert_eq!(status(&few, &none, &[]), 2);
    assert_eq!(status(&none, &none, &[Total]), 2);
    assert_eq!(status(&none, &instructions(&[(100, 50)]), &[Passes]), 1);
}

#[test]
fn one_run_cannot_convict_an_event_that_varies() {
    assert_eq!(status(&cycles(1000), &cycles(2000), &[]), 2);
    assert_eq!(status(&cycles(1000), &cycles(1010), &[]), 0);
    let baseline = [990, 1000, 1010, 1005, 995].map(cycles);
    assert_eq!(ask(&question(&[]), &baseline, &[cycles(2000)]).status, 1);
}

#[test]
fn runs_that_could_hide_twice_the_threshold_do_not_pass() {
    let runs = [800, 900, 1000, 1100, 1200].map(cycles);
    let comparison = ask(&question(&[]), &runs, &runs);
    assert_eq!(comparison.status, 2);
    assert!(comparison.text().contains("too noisy; make more runs"));
}

#[test]
fn two_calibrations_are_not_compared() {
    let run = |value, overhead: i64, spread: Value| {
        let figures = with(deltas(&[(value, 200)]), "/overhead", overhead.into());
        file_of("cycles", with(figures, "/overhead_spread", spread))
    };
    // The raw medians are 1,632 and 1,642.
    let (before, after) = (run(70, 1562, Value::Null), run(530, 1112, Value::Null));
    let comparison = ask(&question(&[]), &[before], &[after]);
    assert_eq!(comparison.status, 0);
    assert_eq!(comparison.rows[0].summary.difference, Some(10.0));

    // Exact overheads that differ are those of different probes, which could hide a rise or be one.
    let after = |value, overhead| {
        status(
            &run(500, 400, 0.into()),
            &run(value, overhead, 0.into()),
            &[],
        )
    };
    assert_eq!(
        [after(500, 600), after(700, 200), after(900, 200)],
        [2, 2, 1]
    );

    let noise = ask(
        &question(&[]),
        &[run(-7, 400, 50.into())],
        &[run(40, 400, 50.into())],
    );
    assert_eq!(noise.status, 2);
    assert!(noise.text().contains("too small to measure") && !noise.text().contains("-7"));
}

#[test]
fn the_released_keys_tell_of_doubts() {
    let (fast, slow) = (instructions(&[(100, 200)]), instructions(&[(200, 200)]));
    for (path, value, expected) in [
        ("/exit_status", json!(139), 2),
        ("/interrupted", json!(true), 2),
        ("/regions/0/missed_by_cause/no_slot", json!(50), 2),
        ("/regions/0/events/instructions/overhead", Value::Null, 2),
        ("/doubts", json!([{"kind": "later", "message": "new"}]), 2),
        ("/regions/0/missed_by_cause/no_slot", json!(1), 1),
        ("/regions/0/missed_by_cause/no_begin", json!(50), 1),
        ("/regions/0/detached", json!(true), 1),
    ] {
        let comparison = ask(
            &question(&[]),
            std::slice::from_ref(&fast),
            &[with(slow.clone(), path, value)],
        );
        assert_eq!(comparison.status, expected, "{path}");
        assert_eq!(comparison.doubts.len(), 1, "{path}");
        // As in the first release, a doubt does not withhold the figures.
        assert!(comparison.rows[0].summary.interval.is_some(), "{path}");
    }
    let evicted = with(stat(&[5, 5]), "/events/cycles/problems", json!(["evicted"]));
    assert_eq!(status(&stat(&[5, 5]), &evicted, &[]), 2);
    let other = |file, count| with(file, "/events/faults", json!({"values": [count, count]}));
    assert_eq!(status(&other(stat(&[5, 5]), 1), &other(evicted, 2), &[]), 1);
}

#[test]
fn names_stay_text_in_markdown() {
    let odd = json!("a|<b>\n*c*");
    let file = with(instructions(&[(100, 200)]), "/regions/0/name", odd.clone());
    let other = with(file.clone(), "/kernel", odd.clone());
    let other = with(
        other,
        "/doubts",
        json!([{"kind": "detached", "message": odd}]),
    );
    let markdown = ask(&question(&[]), &[file], &[other]).markdown();
    let safe = r"a\|\<b\>\\n\*c\*";
    assert!(markdown.contains(&format!("| kernel | - | {safe} |\n")));
    assert!(markdown.contains(&format!("- Warning: f.json: {safe}\n")));
    assert!(!markdown.replace(safe, "").contains('<'), "{markdown}");
}
