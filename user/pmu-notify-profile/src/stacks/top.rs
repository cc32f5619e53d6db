// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions, addresses and threads with the most samples.

use super::profile::{Profile, Weight};
use super::resolve::{Function, Location, Resolver};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;
use std::rc::Rc;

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

/// The heaviest first, and equals in a fixed order.
pub(super) fn ranked<K: Ord>(
    weights: FxHashMap<K, Weight>,
    limit: usize,
) -> impl Iterator<Item = (K, Weight)> {
    let mut rows: Vec<_> = weights.into_iter().collect();
    rows.sort_by(|a, b| (Reverse(a.1.events), &a.0).cmp(&(Reverse(b.1.events), &b.0)));
    rows.into_iter().take(limit)
}

impl Top {
    /// Ranks an event's samples, and keeps `limit` rows of each kind.
    pub fn new(profile: &Profile, event: usize, resolver: &mut Resolver, limit: usize) -> Self {
        let mut own: FxHashMap<Rc<Function>, Weight> = FxHashMap::default();
        let mut inclusive = own.clone();
        let mut addresses: FxHashMap<Location, Weight> = FxHashMap::default();
        let mut threads: FxHashMap<&str, Weight> = FxHashMap::default();
        let (mut total, mut has_stacks) = (Weight::default(), false);
        for (task, stack, weight) in profile.stacks_of(event) {
            total += weight;
            has_stacks |= stack.len() > 1;
            *threads.entry(profile.name(task)).or_default() += weight;
            let leaf = resolver.locate(stack[0]);
            *own.entry(leaf.function.clone()).or_default() += weight;
            *addresses.entry(leaf).or_default() += weight;
            // A function that recurses is counted once.
            let functions = stack.iter().map(|&frame| resolver.locate(frame).function);
            for function in functions.collect::<FxHashSet<_>>() {
                *inclusive.entry(function).or_default() += weight;
            }
        }
        let percent = |weight: Weight| 100.0 * weight.events as f64 / total.events as f64;
        let functions = ranked(own, limit).map(|(function, weight)| FunctionRow {
            name: function.name.clone(),
            file: function.file.clone(),
            samples: weight.samples,
            percent: percent(weight),
            percent_with_callees: percent(inclusive[&function]),
        });
        let addresses = ranked(addresses, limit).map(|(location, weight)| AddressRow {
            address: format!("{:#x}", location.address),
            function: location.function.name.clone(),
            offset: location.offset,
            file: location.function.file.clone(),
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
