// SPDX-License-Identifier: MIT OR Apache-2.0

//! A meter's sections as a saved run of `between`, in format 1.

use serde::Serialize;
use serde_json::{json, Value};

use super::counters::Counters;
use super::section::Section;
use crate::error::{Error, Result};
use crate::saved::deltas::{ratios_of, Deltas};
use crate::saved::{named::Named, origin::Origin, ratios::Ratios, tally::Tally};

#[derive(Serialize)]
struct Region {
    name: String,
    #[serde(flatten)]
    tally: Tally,
    ratios: Ratios,
    events: Named<Deltas>,
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(flatten)]
    head: Value,
    #[serde(flatten)]
    origin: &'a Origin,
    regions: Vec<Region>,
}

impl Region {
    fn of(section: &Section, names: &[String]) -> Option<Self> {
        let all = section.distributions();
        let events = names
            .iter()
            .cloned()
            .zip(all.iter().map(Deltas::read))
            .collect();
        Some(Self {
            name: section.name().into(),
            tally: Tally::of_worst(&all)?,
            ratios: ratios_of(&events),
            events,
        })
    }

    /// Whoever reads the file works out the others from its figures.
    fn doubts(&self) -> impl Iterator<Item = Value> + '_ {
        self.events.0.iter().filter_map(|(event, it)| {
            let (kind, what) = match (it.calibration.overhead?, it.calibration.final_overhead) {
                _ if it.calibration.overhead_moved => ("overhead_moved", "changed during the run"),
                (_, None) => ("overhead_unchecked", "could not be checked at the end"),
                _ => return None,
            };
            let message = format!(
                "{}: the cost of measuring {event} {what}; run it again",
                self.name
            );
            Some(json!({ "kind": kind, "message": message, "region": self.name, "event": event }))
        })
    }
}

pub(super) fn json(
    sections: &[Section],
    counters: &Counters,
    origin: &Origin,
    seconds: f64,
) -> Result<String> {
    let regions = Vec::from_iter(
        sections
            .iter()
            .filter_map(|it| Region::of(it, &counters.names)),
    );
    let head = json!({
        "format": 1,
        "target": origin.command.as_ref().map(|words| words.join(" ")).unwrap_or_default(),
        "backend": counters.monitor.backend().name(),
        "runs": 1,
        "seconds": seconds,
        "interrupted": false,
        "exit_status": 0,
        "lost_lines": 0,
        "doubts": Vec::from_iter(regions.iter().flat_map(Region::doubts)),
        "unseen_calls": 0,
        "folded_calls": 0,
        "never_called": 0,
        "unprobed": [],
    });
    let text = serde_json::to_string(&Run {
        head,
        origin,
        regions,
    });
    Ok(text.map_err(|error| Error::system("cannot make the JSON", &error.into()))? + "\n")
}
