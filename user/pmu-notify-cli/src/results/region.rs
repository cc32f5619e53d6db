// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region gathered.

use super::details::{Group, Wishes, WorstPass};
use super::{names::Names, region_doubts as doubts, tree::Node};
use anyhow::{Context, Result};
use pmu_notify::private::ratios::Ratios;
use pmu_notify::private::{
    deltas::{ratios_of, Deltas},
    named::Named,
    origin::Origin,
    tally::Tally,
};
use pmu_notify::{Event, Monitor, Part};
use pmu_notify_profile::saved::{Doubt, Doubts};
use serde::Serialize;

/// The symbols into which the compiler has turned a function.
#[derive(Serialize)]
pub struct Parts {
    pub covered: Vec<String>,
    pub not_covered: Vec<String>,
}

impl Parts {
    pub fn of(parts: Vec<Part>) -> Option<Self> {
        let symbols = |covered| {
            parts
                .iter()
                .filter(|it| it.covered == covered)
                .map(|it| it.symbol.clone())
                .collect()
        };
        (!parts.is_empty()).then(|| Parts {
            covered: symbols(true),
            not_covered: symbols(false),
        })
    }
}

/// A match of a list or a pattern that could not be probed.
#[derive(Serialize)]
pub struct Unprobed {
    pub name: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct RegionResult {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
    pub events: Named<Deltas>,
    pub ratios: Ratios,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst: Option<Vec<WorstPass>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Node>,
    /// Each run alone, if this is the sum of several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<RegionResult>,
}

#[derive(Serialize)]
pub struct BetweenResults {
    pub target: String,
    pub backend: &'static str,
    #[serde(flatten)]
    pub origin: Origin,
    pub runs: u64,
    pub seconds: f64,
    pub interrupted: bool,
    pub exit_status: u8,
    pub lost_lines: u64,
    pub doubts: Doubts,
    pub unseen_calls: u64,
    pub folded_calls: u64,
    pub never_called: u64,
    pub unprobed: Vec<Unprobed>,
    pub regions: Vec<RegionResult>,
}

impl RegionResult {
    /// Reads one of the monitor's regions.
    pub fn read(
        monitor: &Monitor,
        region: usize,
        name: String,
        events: &[Event],
        wishes: Wishes,
        names: &Names,
    ) -> Result<Self> {
        let all = (0..events.len()).map(|event| monitor.distribution(region, event));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        let tally = Tally::of_worst(&all).context("there is no event")?;
        let deltas = events
            .iter()
            .map(Event::to_string)
            .zip(all.iter().map(Deltas::read))
            .collect();
        let groups = |by| Group::read(&monitor.groups(region)?, by, events, names);
        let worst_passes =
            || Ok::<_, anyhow::Error>(WorstPass::read(&monitor.worst(region)?, events, names));
        let tree = || Node::read(&monitor.tree()?, &name, events, names);
        Ok(RegionResult {
            ratios: ratios_of(&deltas),
            parts: None,
            groups: wishes.by.map(groups).transpose()?,
            worst: wishes.worst.map(|_| worst_passes()).transpose()?,
            tree: wishes.tree.then(tree).transpose()?,
            name,
            tally,
            events: deltas,
            runs: Vec::new(),
        })
    }

    /// Adds up runs that have the same events.
    pub fn sum(mut runs: Vec<RegionResult>, wishes: Wishes) -> Option<Self> {
        if runs.len() < 2 {
            return runs.pop();
        }
        // Only the trees are of use run by run.
        let groups = Vec::from_iter(runs.iter_mut().filter_map(|run| run.groups.take()));
        let worst = Vec::from_iter(runs.iter_mut().filter_map(|run| run.worst.take()));
        let first = runs.first()?;
        let events = Vec::from_iter(runs.iter().map(|run| &run.events));
        let events = Named::join(&events, Deltas::sum);
        Some(RegionResult {
            ratios: ratios_of(&events),
            parts: None,
            groups: wishes.by.map(|_| Group::sum(groups)),
            worst: wishes.worst.map(|count| WorstPass::dearest(worst, count)),
            tree: runs
                .iter()
                .filter_map(|run| run.tree.clone())
                .reduce(Node::plus),
            name: first.name.clone(),
            tally: Tally::sum(&Vec::from_iter(runs.iter().map(|run| &run.tally))),
            events,
            runs,
        })
    }

    /// The first event's sum.
    pub fn total(&self) -> i64 {
        self.events.0.first().map_or(0, |(_, it)| it.sum)
    }

    pub fn was_reached(&self) -> bool {
        self.tally.passes | self.tally.missed | self.tally.marks != 0
    }

    /// Whatever makes the figures doubtful.
    pub fn doubts(&self) -> Vec<Doubt> {
        let tally = &self.tally;
        let (causes, no_slot) = (&tally.missed_by_cause.0, &tally.no_slot_by_cause.0);
        let mut all = doubts::of_misses(&self.name, tally.passes, causes, no_slot);
        let other = self.groups.iter().flatten().find(|group| group.other);
        all.extend(other.map(|group| doubts::of_full_groups(&self.name, group.passes)));
        all.extend(tally.detached.then(|| doubts::of_detachment(&self.name)));
        for (index, (event, it)) in self.events.0.iter().enumerate() {
            if it.calibration.overhead.is_none() && it.passes > 0 {
                all.push(doubts::of_no_calibration(&self.name, event));
            }
            // The figures of one run in which it moved say more than the means of all.
            let runs = self.runs.iter().map(|run| &run.events.0[index].1);
            let mut calibrations = runs.chain([it]).map(|run| run.calibration);
            if let Some(moved) = calibrations.find(|it| it.overhead_moved) {
                let ends = [moved.overhead, moved.final_overhead];
                all.push(doubts::of_moved_overhead(&self.name, event, ends));
            } else if it.calibration.overhead.is_some() && it.calibration.final_overhead.is_none() {
                all.push(doubts::of_unchecked_overhead(&self.name, event));
            }
        }
        all
    }
}
