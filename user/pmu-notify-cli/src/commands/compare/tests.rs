// SPDX-License-Identifier: MIT OR Apache-2.0

use super::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

fn stat(events: &[Vec<f64>]) -> Saved {
    let event = |(index, values): (usize, &Vec<f64>)| Measurement {
        region: None,
        event: index.to_string(),
        summary: Some(Summary::of(values)),
    };
    Saved {
        kind: "stat",
        measurements: events.iter().enumerate().map(event).collect(),
        caveats: Vec::new(),
    }
}

fn between(mean: f64, stddev: f64) -> String {
    let deltas = json!({"passes": 1000, "mean": mean, "stddev": stddev});
    json!({"format": 1, "regions": [{"name": "f", "missed": 0, "events": {"instructions": deltas}}]}).to_string()
}

fn row(before: &str, after: &str, threshold: f64) -> Row {
    let [before, after] = [before, after].map(|text| Saved::parse(text.as_bytes()).unwrap());
    compare(&before, &after, 95.0, Some(threshold))
        .unwrap()
        .rows
        .remove(0)
}

/// Noise of three shapes, from a uniform number: flat, skewed, and with rare large spikes.
const NOISE: [fn(f64) -> f64; 3] = [
    |uniform| 1000.0 + 100.0 * uniform,
    |uniform| 1000.0 - 50.0 * (1.0 - uniform).ln(),
    |uniform| 1000.0 + 10.0 * uniform + if uniform > 0.98 { 5000.0 } else { 0.0 },
];

/// The share of seeded trials in which any of three events is called different.
fn share_called_different(noise: fn(f64) -> f64, size: usize, factor: f64, trials: u32) -> f64 {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, b"pmu-notify seed.");
    let mut run = |factor: f64| {
        let mut value = || factor * noise(f64::from(random.next_u32()) / 2f64.powi(32));
        stat(&[(); 3].map(|()| (0..size).map(|_| value()).collect()))
    };
    let different = (0..trials).filter(|_| {
        let rows = compare(&run(1.0), &run(factor), 95.0, None).unwrap().rows;
        rows.iter().any(|row| row.verdict != Verdict::NoDifference)
    });
    different.count() as f64 / f64::from(trials)
}

#[test]
fn false_alarms_stay_within_the_stated_level() {
    const TRIALS: u32 = 4000;
    // The share is itself an estimate, so it gets three of its own standard errors.
    let limit = 0.05 + 3.0 * (0.05 * 0.95 / f64::from(TRIALS)).sqrt();
    for (shape, noise) in NOISE.into_iter().enumerate() {
        for size in [3, 10, 200] {
            let share = share_called_different(noise, size, 1.0, TRIALS);
            println!("shape {shape}, {size} values: {share}");
            assert!(
                share > 0.0 && share <= limit,
                "shape {shape}, {size} values: {share}"
            );
        }
    }
}

#[test]
fn one_per_cent_is_found_in_noise() {
    assert!(share_called_different(NOISE[1], 1000, 1.01, 200) > 0.99);
}

#[test]
fn the_threshold_needs_a_rise_that_is_real_and_large() {
    let judge = |after, stddev, threshold| {
        let row = row(&between(1000.0, stddev), &between(after, stddev), threshold);
        (row.verdict, row.over_threshold)
    };
    assert_eq!(judge(1010.0, 20.0, 0.5), (Verdict::Higher, true));
    assert_eq!(judge(1010.0, 20.0, 2.0), (Verdict::Higher, false));
    assert_eq!(judge(1010.0, 900.0, 0.5), (Verdict::NoDifference, false));
    assert_eq!(judge(990.0, 20.0, 0.5), (Verdict::Lower, false));
    assert_eq!(judge(1000.0, 0.0, 0.0), (Verdict::NoDifference, false));
    assert!(row(&between(0.0, 0.0), &between(1.0, 0.0), 50.0).over_threshold);
}

#[test]
fn a_count_that_is_not_whole_is_not_judged() {
    let run = |problems: &[&str]| {
        json!({"format": 1, "runs": 2, "events": {"cycles": {"values": [5, 5], "problems": problems}}}).to_string()
    };
    assert_eq!(
        row(&run(&[]), &run(&[]), 0.0).verdict,
        Verdict::NoDifference
    );
    assert_eq!(
        row(&run(&[]), &run(&["evicted"]), 0.0).verdict,
        Verdict::Unknown
    );
}

#[test]
fn a_run_reads_the_same_however_it_was_saved() {
    let text = between(1000.0, 5.0);
    let pretty =
        serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&text).unwrap())
            .unwrap();
    let marked = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        format!("{{\"format\":1,\"kind\":\"pass\"}}\n{text}\n").into_bytes(),
        text.replacen('{', "{\"later\":[1],", 9)
            .replacen("\"events\":{\"later\":[1],", "\"events\":{", 1)
            .into_bytes(),
    ] {
        assert_eq!(
            Saved::parse(&bytes).unwrap(),
            Saved::parse(text.as_bytes()).unwrap()
        );
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let text = between(1000.0, 5.0);
    let refusal = |text: &str| format!("{:#}", Saved::parse(text.as_bytes()).unwrap_err());
    for length in 1..text.len() {
        assert!(refusal(&text[..length]).contains("truncated"), "{length}");
    }
    for (file, words) in [
        (String::new(), "empty"),
        (text.replace("\"format\":1", "\"format\":2"), "format 2"),
        (text.replace("stddev", "other"), "missing field `stddev`"),
        (text.repeat(2), "more than one run"),
        ("{\"name\": \"package\"}".into(), "not a saved run"),
        ("PERFILE2".into(), "pmu-notify report"),
    ] {
        assert!(refusal(&file).contains(words), "{}", refusal(&file));
    }
}

proptest! {
    #[test]
    fn a_damaged_run_never_panics(changes in prop::collection::vec((any::<Index>(), "[-0-9e.,\"{}n]{0,4}"), 1..4)) {
        let mut text = between(1000.0, 5.0);
        for (at, new) in changes {
            let at = at.index(text.len());
            text.replace_range(at..=at, &new);
        }
        if let Ok(run) = Saved::parse(text.as_bytes()) {
            for row in compare(&run, &run, 95.0, Some(0.0)).unwrap().rows {
                prop_assert!(matches!(row.verdict, Verdict::NoDifference | Verdict::Unknown));
                prop_assert_eq!(row.cells().count(), 8);
            }
        }
    }

    #[test]
    fn no_figures_panic(means: [f64; 2], stddevs: [f64; 2]) {
        let [before, after] = [0, 1].map(|side| between(means[side], stddevs[side].abs()));
        prop_assert_eq!(row(&before, &after, 1.0).cells().count(), 8);
    }
}
