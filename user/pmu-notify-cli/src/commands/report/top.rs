// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions, addresses and threads with the most samples.

use super::profile::{Profile, Weight};
use super::resolve::{Function, Location, Resolver};
use crate::number::grouped;
use crate::table::Table;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;
use std::rc::Rc;

#[derive(Serialize)]
struct FunctionRow {
    name: String,
    file: String,
    samples: u64,
    percent: f64,
    percent_with_callees: f64,
}

#[derive(Serialize)]
struct AddressRow {
    address: String,
    function: String,
    offset: Option<u64>,
    file: String,
    samples: u64,
    percent: f64,
}

#[derive(Serialize)]
struct ThreadRow {
    name: String,
    samples: u64,
    percent: f64,
}

/// One event's rankings.
#[derive(Serialize)]
pub struct Top {
    functions: Vec<FunctionRow>,
    addresses: Vec<AddressRow>,
    threads: Vec<ThreadRow>,
    #[serde(skip)]
    has_stacks: bool,
    #[serde(skip)]
    pub samples: u64,
}

/// The heaviest first, and equals in a fixed order.
fn ranked<K: Ord>(
    weights: FxHashMap<K, Weight>,
    limit: usize,
) -> impl Iterator<Item = (K, Weight)> {
    let mut rows: Vec<_> = weights.into_iter().collect();
    rows.sort_by(|a, b| (Reverse(a.1.events), &a.0).cmp(&(Reverse(b.1.events), &b.0)));
    rows.into_iter().take(limit)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Top {
    /// Ranks an event's samples, and keeps `limit` rows of each kind.
    pub fn new(profile: &Profile, event: usize, resolver: &mut Resolver, limit: usize) -> Self {
        let mut own: FxHashMap<Rc<Function>, Weight> = FxHashMap::default();
        let mut inclusive = own.clone();
        let mut addresses: FxHashMap<Location, Weight> = FxHashMap::default();
        let mut threads: FxHashMap<&str, Weight> = FxHashMap::default();
        let (mut total, mut has_stacks) = (Weight::default(), false);
        for ((_, thread), stacks) in profile.stacks.iter().filter(|(key, _)| key.0 == event) {
            for (stack, &weight) in stacks {
                total += weight;
                has_stacks |= stack.len() > 1;
                *threads
                    .entry(&profile.thread_names.values[*thread])
                    .or_default() += weight;
                let leaf = resolver.locate(stack[0]);
                *own.entry(leaf.function.clone()).or_default() += weight;
                *addresses.entry(leaf).or_default() += weight;
                // A function that recurses is counted once.
                let functions = stack.iter().map(|&frame| resolver.locate(frame).function);
                for function in functions.collect::<FxHashSet<_>>() {
                    *inclusive.entry(function).or_default() += weight;
                }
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

    /// The rankings as tables, each after a blank line. Long names go last.
    pub fn tables(&self) -> String {
        if self.samples == 0 {
            return String::new();
        }
        let share = |percent: f64| format!("{percent:.2}%");
        let callees = self.has_stacks.then_some(">with callees");
        let headings = [">share"].into_iter().chain(callees);
        let mut functions = Table::new(headings.chain([">samples", "file", "function"]));
        for row in &self.functions {
            let callees = self.has_stacks.then(|| share(row.percent_with_callees));
            let rest = [
                grouped(row.samples),
                base_name(&row.file).into(),
                row.name.clone(),
            ];
            functions.row([share(row.percent)].into_iter().chain(callees).chain(rest));
        }
        let mut addresses = Table::new([">share", ">samples", "file", ">address", "place"]);
        for row in &self.addresses {
            let offset = row
                .offset
                .map_or(String::new(), |offset| format!("+{offset:#x}"));
            addresses.row([
                &share(row.percent),
                &grouped(row.samples),
                base_name(&row.file),
                &row.address,
                &format!("{}{offset}", row.function),
            ]);
        }
        let mut text = format!("\n{functions}\n{addresses}");
        if self.threads.len() > 1 {
            let mut threads = Table::new([">share", ">samples", "thread"]);
            for row in &self.threads {
                threads.row([&share(row.percent), &grouped(row.samples), &row.name]);
            }
            text += &format!("\n{threads}");
        }
        text
    }
}
