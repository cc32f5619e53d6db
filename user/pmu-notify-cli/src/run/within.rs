// SPDX-License-Identifier: MIT OR Apache-2.0

//! Limiting overflows to a region.

use super::{events::explain, output::say, session::Session, target::TargetArgs};
use crate::number::quantity;
use crate::results::region_doubts::of_misses;
use anyhow::Result;
use pmu_notify::private::tally::Tally;
use pmu_notify::{Builder, Monitor, Region, Regions, Target};
use pmu_notify_profile::{printable, saved::Doubt, saved::Doubts};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Within {
    /// Keep only the samples taken inside this: what between takes, with two points as A..B
    #[arg(long, value_name = "REGION")]
    within: Option<String>,
    /// The vmlinux or module's file that has the lines of those points
    #[arg(long, value_name = "FILE", requires = "within")]
    vmlinux: Option<PathBuf>,
}

/// The regions to which a monitor's overflows are limited.
pub struct Limit {
    pub name: String,
    count: usize,
}

impl Within {
    /// Gives the builder its regions, if there are any.
    pub fn apply(
        &self,
        builder: Builder,
        target: &TargetArgs,
        session: &Session,
    ) -> Result<(Builder, Option<Limit>)> {
        let Some(name) = self.within.as_deref().map(str::trim) else {
            return Ok((builder, None));
        };
        // A path may have two dots before a slash.
        let dots = name
            .match_indices("..")
            .map(|it| it.0)
            .find(|at| !name[at + 2..].starts_with('/'));
        let found = match dots {
            Some(at) => vec![Region::between(name[..at].trim(), name[at + 2..].trim())],
            None => Region::find(name).map_err(explain)?,
        };
        let limit = Limit {
            name: name.into(),
            count: found.len(),
        };
        let mut regions = found.into_iter().fold(Regions::new(), Regions::region);
        if let Some(path) = &self.vmlinux {
            regions = regions.vmlinux(path);
        }
        // Other processes are spared the probes' work.
        let process = match target.chosen()? {
            Some(Target::Process(pid)) => Some(pid),
            Some(_) => None,
            None => session.command_pid(),
        };
        if let Some(pid) = process {
            regions = regions.process(pid).descendants(true);
        }
        Ok((builder.within(regions), Some(limit)))
    }
}

impl Limit {
    /// Says how many passes there were, and adds the doubts about them.
    pub fn review(&self, monitor: &Monitor, doubts: &mut Doubts) -> Result<()> {
        let all = (0..self.count).map(|region| monitor.distribution(region, 0));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        let tallies = Vec::from_iter(all.iter().map(Tally::read));
        let tally = Tally::sum(&Vec::from_iter(&tallies));
        let passes = tally.passes;
        doubts.extend(of_misses(&self.name, passes, &tally.missed_by_cause.0, &[]));
        let unprobed = all.iter().filter(|it| it.refusal().is_some()).count() as u64;
        if unprobed > 0 {
            let count = quantity(unprobed, "function", "functions");
            doubts.add(Doubt::new(
                "unprobed",
                format!(
                    "{count} of {} cannot be probed; 'pmu-notify between' lists them",
                    self.name
                ),
            ));
        }
        say(format_args!(
            "Within {}: {}",
            printable(&self.name),
            quantity(passes, "pass", "passes")
        ));
        Ok(())
    }
}
