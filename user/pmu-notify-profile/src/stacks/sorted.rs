// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples, summed by the keys that the user chose.

use super::key::Key;
use super::profile::{Profile, Weight};
use super::resolve::{Function, Location, Resolver};
use super::source::LineFinder;
use super::top::ranked;
use pmu_notify_debuginfo::SourceLine;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

/// What a row has for a key.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// `None` if the recording lacks it.
    Number(Option<u32>),
    Name(String),
    File(String),
    /// As in perf, the functions of two files stay apart even if they share a name.
    Function(Rc<Function>),
    Line(SourceLine),
    /// A place that has no line, and why.
    Place(Location, Option<Rc<str>>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Number(Some(number)) => number.fmt(f),
            Value::Number(None) => f.write_str("-"),
            Value::Name(text) | Value::File(text) => f.write_str(text),
            Value::Function(function) => f.write_str(&function.name),
            Value::Line(line) => line.fmt(f),
            Value::Place(place, _) => match place.offset {
                Some(offset) => write!(f, "{}+{offset:#x}", place.function.name),
                None => write!(f, "{} {:#x}", place.function.name, place.address),
            },
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Number(number) => number.serialize(serializer),
            text => serializer.collect_str(text),
        }
    }
}

#[derive(Serialize)]
pub struct SortedRow {
    #[serde(flatten)]
    pub values: BTreeMap<Key, Value>,
    pub samples: u64,
    pub percent: f64,
}

/// One event's ranking by the profile's keys.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Sorted {
    #[serde(skip)]
    pub keys: Vec<Key>,
    pub rows: Vec<SortedRow>,
}

impl Sorted {
    /// Sums an event's samples by where each fell, and keeps `limit` rows.
    pub fn new(
        profile: &Profile,
        event: usize,
        resolver: &mut Resolver,
        lines: &LineFinder,
        limit: usize,
    ) -> Self {
        let mut weights: FxHashMap<Vec<Value>, Weight> = FxHashMap::default();
        let mut total = Weight::default();
        for (task, stack, weight) in profile.stacks_of(event) {
            let leaf = resolver.locate(stack[0]);
            let value = |key: &Key| match key {
                Key::Comm => Value::Name(profile.name(task).into()),
                Key::Pid => Value::Number(task.pid),
                Key::Tid => Value::Number(task.tid),
                Key::Cpu => Value::Number(task.cpu),
                Key::Dso => Value::File(leaf.function.file.clone()),
                Key::Symbol => Value::Function(leaf.function.clone()),
                Key::Srcline => match lines.line(stack[0]).cloned().transpose() {
                    Ok(Some(line)) => Value::Line(line),
                    other => Value::Place(leaf.clone(), other.err()),
                },
            };
            *weights
                .entry(profile.keys.iter().map(value).collect())
                .or_default() += weight;
            total += weight;
        }
        let rows = ranked(weights, limit).map(|(values, weight)| SortedRow {
            values: profile.keys.iter().copied().zip(values).collect(),
            samples: weight.samples,
            percent: 100.0 * weight.events as f64 / total.events as f64,
        });
        Sorted {
            keys: profile.keys.clone(),
            rows: rows.collect(),
        }
    }

    /// Why some rows lack what was asked for, each cause once.
    pub fn notes(&self) -> BTreeSet<String> {
        let note = |value: &Value| match value {
            Value::Number(None) => {
                Some("no CPUs in this recording; give 'perf record' --sample-cpu".into())
            }
            Value::Place(place, Some(why)) => {
                Some(format!("no lines for {}: {why}", place.function.file))
            }
            _ => None,
        };
        let values = self.rows.iter().flat_map(|row| row.values.values());
        values.filter_map(note).collect()
    }
}
