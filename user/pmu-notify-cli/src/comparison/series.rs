// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers the runs of each side's files by region and event, and finds what to set against what.

use super::change::Figures;
use super::saved::Saved;
use anyhow::{ensure, Result};
use std::collections::{HashMap, HashSet};

/// Doubts that leave the passes that were measured as good as ever. Any other kind, known or not,
/// stops a judgement.
const HARMLESS: [&str; 7] = [
    "unpaired",
    "few_missed",
    "detached",
    "lost_lines",
    "full_groups",
    "full_tree",
    "no_names",
];

/// A region, and an event in lower case.
pub type Key = (Option<String>, String);

/// Every run of one event, from all the files of a side.
#[derive(Default)]
pub struct Series {
    pub event: String,
    pub runs: Vec<Figures>,
    pub doubtful: bool,
}

#[derive(Default)]
pub struct Side {
    pub order: Vec<Key>,
    pub series: HashMap<Key, Series>,
}

impl Side {
    pub fn of(files: &[Saved]) -> Self {
        let mut side = Side::default();
        for file in files {
            for it in &file.measurements {
                let key = (it.region.clone(), it.event.to_ascii_lowercase());
                let series = side.series.entry(key).or_insert_with_key(|key| {
                    side.order.push(key.clone());
                    let event = it.event.clone();
                    Series {
                        event,
                        ..Series::default()
                    }
                });
                series.runs.extend_from_slice(&it.runs);
                series.doubtful |= file.doubts.iter().any(|doubt| {
                    !HARMLESS.contains(&&*doubt.kind)
                        && (doubt.region.is_none() || doubt.region == it.region)
                        && doubt.event.as_ref().is_none_or(|event| *event == it.event)
                });
            }
        }
        side
    }

    fn events_in<'a>(&'a self, region: &'a str) -> impl Iterator<Item = &'a String> {
        let keys = self.order.iter();
        keys.filter_map(move |(name, event)| (name.as_deref() == Some(region)).then_some(event))
    }

    pub fn list(&self) -> String {
        const SHOWN: usize = 8;
        let name = |(region, event): &Key| match region {
            Some(region) => format!("{event} in {region}"),
            None => event.clone(),
        };
        let names: Vec<_> = self.order.iter().take(SHOWN).map(name).collect();
        let more = if self.order.len() > SHOWN {
            ", and more"
        } else {
            ""
        };
        names.join(", ") + more
    }
}

/// What to set against what. One of a pair may be missing from its side.
pub fn pair_keys(sides: &[Side; 2], pairs: &[[String; 2]]) -> Result<Vec<[Key; 2]>> {
    let mut keys = Vec::new();
    if pairs.is_empty() {
        let all = sides.iter().flat_map(|side| &side.order);
        keys.extend(all.map(|key| [key.clone(), key.clone()]));
    }
    for names in pairs {
        for ((side, name), when) in sides.iter().zip(names).zip(["before", "after"]) {
            ensure!(
                side.events_in(name).next().is_some(),
                "there is no region '{name}' {when} the change, only {}",
                side.list()
            );
            let key = |event: &String| names.clone().map(|name| (Some(name), event.clone()));
            keys.extend(side.events_in(name).map(key));
        }
    }
    let mut seen = HashSet::new();
    keys.retain(|pair| seen.insert(pair.clone()));
    Ok(keys)
}
