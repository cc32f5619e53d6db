// SPDX-License-Identifier: MIT OR Apache-2.0

//! Samples, summed by the keys that the user chose.

use super::key::Key;
use super::place::{Function, Location};
use super::profile::Weight;
use super::resolve::Resolver;
use super::top::{ranked, Sums};
use pmu_notify_debuginfo::SourceLine;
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
    pub fn new(resolver: &Resolver, event: usize, limit: usize) -> Self {
        let (profile, keys) = (resolver.profile, &resolver.profile.wanted.keys);
        let mut weights: Sums<Vec<Value>> = Sums::default();
        let mut total = Weight::default();
        for stack in profile.stacks_of(event) {
            let (task, leaf) = (stack.task, resolver.leaf(stack));
            let value = |key: &Key| match key {
                Key::Comm => Value::Name(profile.name(task).into()),
                Key::Pid => Value::Number(task.pid),
                Key::Tid => Value::Number(task.tid),
                Key::Cpu => Value::Number(task.cpu),
                Key::Dso => Value::File(leaf.location.function.file.clone()),
                Key::Symbol => Value::Function(leaf.levels[0].function.clone()),
                Key::Srcline => match leaf.line() {
                    Some(line) => Value::Line(line.clone()),
                    None => Value::Place(leaf.location.clone(), leaf.no_line.clone()),
                },
                Key::Data => Value::Name(task.data.map(|it| resolver.data(it)).unwrap_or_default()),
            };
            *weights.entry(keys.iter().map(value).collect()).or_default() += stack.weight;
            total += stack.weight;
        }
        let rows = ranked(weights, limit).map(|(values, weight)| SortedRow {
            values: keys.iter().copied().zip(values).collect(),
            samples: weight.samples,
            percent: weight.percent_of(total),
        });
        Sorted {
            keys: keys.clone(),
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
