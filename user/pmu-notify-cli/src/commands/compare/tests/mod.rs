// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files with known passes, read and judged as the command does.

mod files;
mod gate;
mod simulation;

use super::*;
use crate::comparison::pairing::Comparison;
use pmu_notify::private::buckets::{self, Bucket};
use serde_json::{json, Value};

/// One event of a region, with so many passes of each value.
fn deltas(passes: &[(i64, u64)]) -> Value {
    let histogram = buckets::merge(passes.iter().map(|&(value, count)| (value, value, count)));
    let sum = passes.iter().map(|&(value, count)| value * count as i64);
    figures(histogram, sum.sum())
}

fn figures(histogram: Vec<Bucket>, sum: i64) -> Value {
    let passes = buckets::passes(&histogram);
    let mean = (passes > 0).then(|| sum as f64 / passes as f64);
    json!({
        "passes": passes,
        "median": buckets::percentile(&histogram, 50.0),
        "p99": buckets::percentile(&histogram, 99.0),
        "mean": mean,
        "stddev": mean.and_then(|mean| buckets::stddev(&histogram, mean)),
        "sum": sum,
        "overhead": 300,
        "histogram": histogram,
    })
}

/// A run of `between f`, as the first release saved it.
fn file_of(event: &str, deltas: Value) -> Value {
    let passes = &deltas["passes"];
    let region =
        json!({"name": "f", "passes": passes, "missed_by_cause": {}, "events": {event: deltas}});
    json!({"format": 1, "regions": [region]})
}

fn instructions(passes: &[(i64, u64)]) -> Value {
    file_of("instructions", deltas(passes))
}

/// `file`, with a value at a path such as `/regions/0/name`.
fn with(mut file: Value, path: &str, value: Value) -> Value {
    let (parent, key) = path.rsplit_once('/').unwrap();
    file.pointer_mut(parent).unwrap()[key] = value;
    file
}

fn read(file: &Value) -> Saved {
    Saved::parse("f.json", file.to_string().as_bytes()).unwrap()
}

fn question(judge: &[Statistic]) -> Question {
    Question {
        confidence: 95.0,
        threshold: Some(5.0),
        judge: judge.into(),
        pairs: Vec::new(),
    }
}

fn ask(question: &Question, before: &[Value], after: &[Value]) -> Comparison {
    let [before, after] = [before, after].map(|side| Vec::from_iter(side.iter().map(read)));
    question.answer([&before, &after]).unwrap()
}

/// The status at a threshold of 5%, with one file a side.
fn status(before: &Value, after: &Value, judge: &[Statistic]) -> u8 {
    ask(
        &question(judge),
        std::slice::from_ref(before),
        std::slice::from_ref(after),
    )
    .status
}
