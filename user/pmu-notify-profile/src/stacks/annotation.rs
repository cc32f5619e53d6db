// SPDX-License-Identifier: MIT OR Apache-2.0

//! One function's samples, by its lines.

use super::profile::Weight;
use super::resolve::Resolver;
use anyhow::{bail, Result};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct LineRow {
    pub source_file: String,
    pub line: u32,
    pub samples: u64,
    /// Of the function's.
    pub percent: f64,
}

/// What a function inlines counts for the line of the call. What it calls does not count.
#[derive(Serialize)]
pub struct Annotation {
    pub function: String,
    pub samples: u64,
    /// Of the event's.
    pub percent: f64,
    pub samples_without_line: u64,
    /// By file and line.
    pub lines: Vec<LineRow>,
}

impl Annotation {
    /// `None` if none of the event's samples fell in a function of that name.
    pub fn new(resolver: &Resolver, event: usize, name: &str) -> Result<Option<Self>> {
        let mut lines: BTreeMap<_, Weight> = BTreeMap::new();
        let ([mut total, mut own], mut no_line) = ([Weight::default(); 2], None);
        for stack in resolver.profile.stacks_of(event) {
            total += stack.weight;
            let place = resolver.leaf(stack);
            if let Some(level) = place.levels.iter().find(|it| it.function.name == name) {
                own += stack.weight;
                *lines.entry(level.line.as_ref()).or_default() += stack.weight;
                no_line = no_line.or(place.no_line.as_ref());
            }
        }
        let unplaced = lines.remove(&None).unwrap_or_default();
        if let (true, Some(why)) = (lines.is_empty(), no_line) {
            bail!("no lines for {name}: {why}");
        }
        let rows = lines.into_iter().filter_map(|(line, weight)| {
            Some(LineRow {
                source_file: line?.file.clone(),
                line: line?.line,
                samples: weight.samples,
                percent: weight.percent_of(own),
            })
        });
        Ok((own.samples > 0).then(|| Annotation {
            function: name.into(),
            samples: own.samples,
            percent: own.percent_of(total),
            samples_without_line: unplaced.samples,
            lines: rows.collect(),
        }))
    }
}
