// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a saved `stat` or `between` run. Keys that it does not need are ignored.

use super::change::Figures;
use super::text::{decode, find_run, HOW_TO_SAVE};
use crate::results::region_doubts::{of_detachment, of_misses, of_no_calibration};
use crate::results::tree::Node;
use anyhow::{ensure, Context, Result};
use pmu_notify::private::buckets;
use pmu_notify::private::{named::Named, origin::Origin};
use pmu_notify_profile::saved::{Doubt, Doubts};
use serde::Deserialize;
use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const SIZE_LIMIT: u64 = 256 << 20;

/// The subcommand that made a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Stat,
    Between,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Stat => "stat",
            Kind::Between => "between",
        })
    }
}

/// One event's figures, in a region or in whole runs.
#[derive(Debug, PartialEq)]
pub struct Measurement {
    pub region: Option<String>,
    pub event: String,
    pub runs: Vec<Figures>,
}

/// A file of one or more runs.
#[derive(Debug, PartialEq)]
pub struct Saved {
    pub name: String,
    pub kind: Kind,
    pub target: Option<String>,
    pub origin: Origin,
    pub measurements: Vec<Measurement>,
    /// Each run's tree of callees, with its region.
    pub trees: Vec<(String, Node)>,
    pub doubts: Doubts,
}

#[derive(Deserialize)]
struct SavedCounts {
    values: Vec<f64>,
    #[serde(default)]
    problems: Vec<String>,
}

#[derive(Deserialize)]
struct SavedDeltas {
    passes: f64,
    #[serde(deserialize_with = "Option::deserialize")]
    median: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    p99: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    mean: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    stddev: Option<f64>,
    sum: f64,
    #[serde(deserialize_with = "Option::deserialize")]
    overhead: Option<f64>,
    overhead_spread: Option<f64>,
    histogram: Vec<[f64; 3]>,
}

#[derive(Deserialize)]
struct SavedRegion {
    name: String,
    passes: f64,
    missed_by_cause: Named<f64>,
    #[serde(default)]
    detached: bool,
    events: Named<SavedDeltas>,
    tree: Option<Node>,
    /// Each run alone, if there were several.
    #[serde(default)]
    runs: Vec<SavedRegion>,
}

#[derive(Deserialize)]
struct Document {
    regions: Option<Vec<SavedRegion>>,
    events: Option<Named<SavedCounts>>,
    target: Option<String>,
    #[serde(default)]
    interrupted: bool,
    #[serde(default)]
    exit_status: f64,
    #[serde(default)]
    missed_threads: f64,
    doubts: Option<Doubts>,
    #[serde(flatten)]
    origin: Origin,
}

impl SavedDeltas {
    fn run(&self) -> Option<Figures> {
        let bucket = |&[low, high, count]: &[f64; 3]| (low as i64, high as i64, count as u64);
        let buckets = buckets::merge(self.histogram.iter().map(bucket));
        let figures = [self.median, self.p99, self.mean];
        let spreads = [self.stddev, self.overhead_spread];
        let numbers = figures.iter().chain(&spreads).chain([&self.overhead]);
        let possible = buckets::passes(&buckets) as f64 == self.passes
            && buckets.iter().all(|bucket| bucket.0 <= bucket.1)
            && figures.iter().all(|it| it.is_some() == (self.passes > 0.0))
            && spreads.iter().flatten().all(|spread| *spread >= 0.0)
            && numbers.flatten().chain([&self.sum]).all(|it| fits(*it));
        possible.then_some(Figures {
            passes: self.passes,
            median: self.median,
            p99: self.p99,
            mean: self.mean,
            stddev: self.stddev,
            sum: self.sum,
            buckets,
            overhead: self.overhead,
            spread: self.overhead_spread,
        })
    }
}

/// Whether a counter could have given this number.
fn fits(number: f64) -> bool {
    number.abs() <= u64::MAX as f64
}

impl SavedRegion {
    fn each_run(&self) -> &[SavedRegion] {
        match &self.runs[..] {
            [] => std::slice::from_ref(self),
            runs => runs,
        }
    }

    fn trees(&self) -> impl Iterator<Item = (String, Node)> + '_ {
        self.each_run()
            .iter()
            .filter_map(|run| Some((self.name.clone(), run.tree.clone()?)))
    }

    fn measurement(&self, event: &str) -> Result<Measurement> {
        let run = |run: &SavedRegion| run.events.0.iter().find(|it| it.0 == event)?.1.run();
        let runs = self.each_run().iter().map(run).collect::<Option<_>>();
        Ok(Measurement {
            region: Some(self.name.clone()),
            event: event.into(),
            runs: runs.with_context(|| {
                let region = &self.name;
                format!("it is damaged: the figures of '{event}' in '{region}' do not agree")
            })?,
        })
    }

    fn doubts(&self) -> impl Iterator<Item = Doubt> + '_ {
        let causes = self.missed_by_cause.0.iter();
        let causes: Vec<_> = causes
            .map(|(name, count)| (name.clone(), *count as u64))
            .collect();
        let events = self.events.0.iter();
        let uncalibrated = events.filter(|(_, it)| it.overhead.is_none() && it.passes > 0.0);
        of_misses(&self.name, self.passes as u64, &causes, &[])
            .into_iter()
            .chain(self.detached.then(|| of_detachment(&self.name)))
            .chain(uncalibrated.map(|(event, _)| of_no_calibration(&self.name, event)))
    }
}

impl Document {
    /// Those that it saved, and those that its other keys show and it did not save.
    fn doubts(&self) -> Doubts {
        // The cast keeps a status that is too large from becoming 0.
        let ending = Doubts::of_ending(self.interrupted, self.exit_status.abs().ceil() as u8);
        let mut shown: Vec<Doubt> = ending.iter().cloned().collect();
        if self.missed_threads > 0.0 {
            let message = "some threads were missed, so the counts are too low";
            shown.push(Doubt::new("missed_threads", message));
        }
        for (event, counts) in self.events.iter().flat_map(|events| &events.0) {
            let doubt = |problem: &String| {
                let message = format!("{event}: {}", problem.replace('_', " "));
                Doubt::new(problem, message).of_event(event)
            };
            shown.extend(counts.problems.iter().map(doubt));
        }
        shown.extend(self.regions.iter().flatten().flat_map(SavedRegion::doubts));

        let mut doubts = self.doubts.clone().unwrap_or_default();
        let subject = |it: &Doubt| (it.kind.clone(), it.region.clone(), it.event.clone());
        let saved: HashSet<_> = doubts.iter().map(subject).collect();
        doubts.extend(shown.into_iter().filter(|it| !saved.contains(&subject(it))));
        doubts
    }

    fn measurements(&self) -> Result<Vec<Measurement>> {
        let (mut measurements, mut names) = (Vec::new(), HashSet::new());
        let Some(regions) = &self.regions else {
            for (event, counts) in self.events.iter().flat_map(|events| &events.0) {
                let possible = counts.values.iter().all(|value| fits(*value));
                ensure!(possible, "it is damaged: '{event}' has an impossible count");
                let run = |&sum: &f64| Figures {
                    passes: 1.0,
                    sum,
                    ..Figures::default()
                };
                measurements.push(Measurement {
                    region: None,
                    event: event.clone(),
                    runs: counts.values.iter().map(run).collect(),
                });
            }
            return Ok(measurements);
        };
        for region in regions {
            let name = &region.name;
            ensure!(names.insert(name), "it holds the region '{name}' twice");
            for (event, _) in &region.events.0 {
                measurements.push(region.measurement(event)?);
            }
        }
        Ok(measurements)
    }
}

impl Saved {
    pub fn load(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(SIZE_LIMIT).read_to_end(&mut bytes)?;
        let too_large = bytes.len() as u64 == SIZE_LIMIT && bytes.starts_with(b"{");
        ensure!(!too_large, "it is too large; keep only its last line");
        Self::parse(&path.to_string_lossy(), &bytes)
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let text = decode(bytes)?;
        let document: Document = serde_json::from_str(find_run(&text)?).context("it is damaged")?;
        let measurements = document.measurements()?;
        ensure!(
            !measurements.is_empty(),
            "it holds no events; {HOW_TO_SAVE}"
        );
        Ok(Saved {
            name: name.into(),
            kind: match document.regions {
                Some(_) => Kind::Between,
                None => Kind::Stat,
            },
            measurements,
            trees: document
                .regions
                .iter()
                .flatten()
                .flat_map(SavedRegion::trees)
                .collect(),
            doubts: document.doubts(),
            target: document.target,
            origin: document.origin,
        })
    }
}
