// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions, addresses and threads with the most samples.

use super::profile::Weight;
use super::resolve::Resolver;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Serialize)]
pub struct FunctionRow {
    pub name: String,
    pub file: String,
    pub samples: u64,
    pub percent: f64,
    pub percent_with_callees: f64,
}

#[derive(Serialize)]
pub struct AddressRow {
    pub address: String,
    pub function: String,
    pub offset: Option<u64>,
    pub file: String,
    pub source_file: Option<String>,
    pub line: Option<u32>,
    pub samples: u64,
    pub percent: f64,
}

#[derive(Serialize)]
pub struct ThreadRow {
    pub name: String,
    pub samples: u64,
    pub percent: f64,
}

/// One event's rankings.
#[derive(Serialize)]
pub struct Top {
    pub functions: Vec<FunctionRow>,
    pub addresses: Vec<AddressRow>,
    pub threads: Vec<ThreadRow>,
    #[serde(skip)]
    pub has_stacks: bool,
    #[serde(skip)]
    pub samples: u64,
}

pub(super) type Sums<K> = FxHashMap<K, Weight>;

/// The heaviest first, and equals in a fixed order.
pub(super) fn ranked<K: Ord>(sums: Sums<K>, limit: usize) -> impl Iterator<Item = (K, Weight)> {
    let mut rows = Vec::from_iter(sums);
    rows.sort_by(|a, b| (Reverse(a.1.events), &a.0).cmp(&(Reverse(b.1.events), &b.0)));
    rows.into_iter().take(limit)
}

impl Top {
    /// Ranks an event's samples, and keeps `limit` rows of each kind.
    pub fn new(resolver: &Resolver, event: usize, limit: usize) -> Self {
        let (mut own, mut addresses, mut threads): (Sums<_>, Sums<_>, Sums<_>) = Default::default();
        // By function: its weight with its callees, and the last stack that has added to that.
        let mut inclusive = vec![(Weight::default(), usize::MAX); resolver.functions.values.len()];
        let (mut total, mut has_stacks) = (Weight::default(), false);
        for (index, stack) in resolver.profile.stacks_of(event).enumerate() {
            let (weight, leaf) = (stack.weight, resolver.leaf(stack));
            let (level, thread) = (&leaf.levels[0], resolver.profile.name(stack.task));
            total += weight;
            has_stacks |= stack.frames.len() > 1;
            *threads.entry(thread).or_default() += weight;
            *own.entry((&level.function, level.number)).or_default() += weight;
            *addresses.entry((&leaf.location, leaf.line())).or_default() += weight;
            for level in resolver.places(stack).flat_map(|place| &place.levels) {
                // A function that recurses is counted once.
                let (sum, last) = &mut inclusive[level.number];
                if std::mem::replace(last, index) != index {
                    *sum += weight;
                }
            }
        }
        let percent = |weight: Weight| weight.percent_of(total);
        let functions = ranked(own, limit).map(|((function, number), weight)| FunctionRow {
            name: function.name.clone(),
            file: function.file.clone(),
            samples: weight.samples,
            percent: percent(weight),
            percent_with_callees: percent(inclusive[number].0),
        });
        let addresses = ranked(addresses, limit).map(|((location, line), weight)| AddressRow {
            address: format!("{:#x}", location.address),
            function: location.function.name.clone(),
            offset: location.offset,
            file: location.function.file.clone(),
            source_file: line.map(|it| it.file.clone()),
            line: line.map(|it| it.line),
            samples: weight.samples,
            percent: percent(weight),
        });
        let threads = ranked(threads, limit).map(|(name, weight)| ThreadRow {
            name: name.into(),
            samples: weight.samples,
            percent: percent(weight),
        });
        Top {
            functions: functions.collect(),
            addresses: addresses.collect(),
            threads: threads.collect(),
            has_stacks,
            samples: total.samples,
        }
    }
}
