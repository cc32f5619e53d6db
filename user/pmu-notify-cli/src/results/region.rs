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
};
use pmu_notify::{Event, Miss, Monitor, NoSlot, Part};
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
    pub passes: u64,
    pub missed: u64,
    pub missed_by_cause: Named<u64>,
    no_slot_by_cause: Named<u64>,
    pub marks: u64,
    detached: bool,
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
        // One counter can miss a pass that another measures. The totals are those of the worst.
        let worst = all
            .iter()
            .max_by_key(|values| values.missed())
            .context("there is no event")?;
        let causes = Miss::ALL
            .iter()
            .map(|&cause| (cause.name().into(), worst.missed_by(cause)));
        let no_slot = NoSlot::ALL
            .iter()
            .map(|&cause| (cause.name().into(), worst.no_slot_by(cause)));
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
            passes: worst.passes(),
            missed: worst.missed(),
            missed_by_cause: causes.collect(),
            no_slot_by_cause: no_slot.collect(),
            marks: worst.marks(),
            detached: worst.is_detached(),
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
        let total = |count: &dyn Fn(&Self) -> u64| runs.iter().map(count).sum::<u64>();
        let by_cause = |causes: fn(&Self) -> &Named<u64>| {
            let names = causes(first).0.iter().enumerate();
            names
                .map(|(index, (name, _))| (name.clone(), total(&|run| causes(run).0[index].1)))
                .collect()
        };
        let event = |(index, (name, _)): (usize, &(String, Deltas))| {
            let parts: Vec<_> = runs.iter().map(|run| &run.events.0[index].1).collect();
            (name.clone(), Deltas::sum(&parts))
        };
        let events = first.events.0.iter().enumerate().map(event).collect();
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
            passes: total(&|run| run.passes),
            missed: total(&|run| run.missed),
            missed_by_cause: by_cause(|run| &run.missed_by_cause),
            no_slot_by_cause: by_cause(|run| &run.no_slot_by_cause),
            marks: total(&|run| run.marks),
            detached: runs.iter().any(|run| run.detached),
            events,
            runs,
        })
    }

    /// The first event's sum.
    pub fn total(&self) -> i64 {
        self.events.0.first().map_or(0, |(_, it)| it.sum)
    }

    pub fn was_reached(&self) -> bool {
        self.passes | self.missed | self.marks != 0
    }

    /// Whatever makes the figures doubtful.
    pub fn doubts(&self) -> Vec<Doubt> {
        let (causes, no_slot) = (&self.missed_by_cause.0, &self.no_slot_by_cause.0);
        let mut all = doubts::of_misses(&self.name, self.passes, causes, no_slot);
        let other = self.groups.iter().flatten().find(|group| group.other);
        all.extend(other.map(|group| doubts::of_full_groups(&self.name, group.passes)));
        all.extend(self.detached.then(|| doubts::of_detachment(&self.name)));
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
