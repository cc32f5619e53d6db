// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files as users save them, and as they are damaged.

use super::*;
use proptest::prelude::*;
use proptest::sample::Index;

fn sample() -> String {
    instructions(&[(1000, 150), (1010, 50)]).to_string()
}

#[test]
fn a_run_reads_the_same_however_it_was_saved() {
    let text = sample();
    let pretty =
        serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&text).unwrap())
            .unwrap();
    let marked = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        format!("{{\"format\":1,\"kind\":\"pass\"}}\n{text}\n").into_bytes(),
        text.replace("\"passes\"", "\"later\":[1],\"passes\"")
            .replacen('{', "{\"later\":[1],", 1)
            .into_bytes(),
    ] {
        assert_eq!(
            Saved::parse("f", &bytes).unwrap(),
            Saved::parse("f", text.as_bytes()).unwrap()
        );
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let text = sample();
    let refusal = |text: &str| format!("{:#}", Saved::parse("f", text.as_bytes()).unwrap_err());
    for length in 1..text.len() {
        assert!(refusal(&text[..length]).contains("truncated"), "{length}");
    }
    for (file, words) in [
        (String::new(), "empty"),
        (text.replace("\"format\":1", "\"format\":2"), "format 2"),
        (text.replace("stddev", "other"), "missing field `stddev`"),
        (
            text.replace("\"passes\":200", "\"passes\":201"),
            "do not agree",
        ),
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
        let mut text = sample();
        for (at, new) in changes {
            let at = at.index(text.len());
            text.replace_range(at..=at, &new);
        }
        if let Ok(run) = Saved::parse("f", text.as_bytes()) {
            let side = [run];
            let comparison = question(&[]).answer([&side, &side]).unwrap();
            prop_assert!(comparison.text().contains("verdict"));
        }
    }

    #[test]
    fn no_figures_panic(
        figures in prop::collection::vec(prop::array::uniform7(prop_oneof![any::<f64>(), -1e19..1e19, Just(0.0)]), 2..8),
        split: Index,
    ) {
        let keys = ["median", "p99", "mean", "stddev", "sum", "overhead", "overhead_spread"];
        let run = |figures: &[f64; 7]| {
            let mut deltas = deltas(&[(i64::MIN, 1), (0, 200), (i64::MAX, 1)]);
            for (key, figure) in keys.iter().zip(figures) {
                deltas[key] = figure.abs().min(1e19).into();
            }
            read(&file_of("instructions", deltas))
        };
        let runs = Vec::from_iter(figures.iter().map(run));
        let (before, after) = runs.split_at(1 + split.index(runs.len() - 1));
        let comparison = question(Statistic::value_variants()).answer([before, after]).unwrap();
        prop_assert!(comparison.text().contains("verdict"));
    }
}
