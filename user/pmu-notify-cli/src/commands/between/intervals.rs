// SPDX-License-Identifier: MIT OR Apache-2.0

//! The passes of each interval, from the difference of two readings. A reset would cut off those
//! that are under way.

use crate::number::seconds;
use crate::render::{self, details, table::Table};
use crate::run::output;
use anyhow::Result;
use pmu_notify::private::{deltas::Deltas, named::Named};
use pmu_notify::{Event, Monitor, Region};
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
struct Line<'a> {
    kind: &'static str,
    /// From the start of the run to the end of the interval.
    seconds: f64,
    region: &'a str,
    passes: u64,
    missed: u64,
    events: Named<Deltas>,
}

pub struct Intervals<'a> {
    events: &'a [Event],
    /// Each region's name, and its last reading.
    regions: Vec<(String, Vec<Deltas>)>,
    /// `None` for JSON.
    table: Option<Table>,
}

impl<'a> Intervals<'a> {
    /// Prints the heading.
    pub fn begin(events: &'a [Event], regions: &[Region], json: bool) -> Self {
        let regions = Vec::from_iter(
            regions
                .iter()
                .map(|region| (region.to_string(), Vec::new())),
        );
        let figures = details::headings(events.iter().map(Event::name));
        let headings = [">time".into()]
            .into_iter()
            .chain(figures)
            .chain([">missed".into(), "region".into()]);
        let table = (!json).then(|| Table::new(headings).widths(&[14], 12));
        table.iter().for_each(output::stream);
        Intervals {
            events,
            regions,
            table,
        }
    }

    /// Prints the interval that ends now. Of several regions, only those that it has reached.
    pub fn print(&mut self, monitor: &Monitor, elapsed: Duration) -> Result<()> {
        let (mut text, is_alone) = (String::new(), self.regions.len() == 1);
        for (index, (region, earlier)) in self.regions.iter_mut().enumerate() {
            let read = |event| Ok(Deltas::read(&monitor.distribution(index, event)?));
            let now = (0..self.events.len())
                .map(read)
                .collect::<Result<Vec<_>>>()?;
            let since = now
                .iter()
                .enumerate()
                .map(|(event, now)| earlier.get(event).map_or(now.clone(), |it| now.since(it)));
            let events: Named<Deltas> = self
                .events
                .iter()
                .map(Event::to_string)
                .zip(since)
                .collect();
            *earlier = now;
            let worst = events.0.iter().map(|(_, it)| (it.missed, it.passes)).max();
            let Some((missed, passes)) = worst.filter(|counts| is_alone || *counts != (0, 0))
            else {
                continue;
            };
            text += &match &self.table {
                Some(table) => {
                    let time = [seconds(elapsed.as_nanos() as u64)].into_iter();
                    table.line(
                        time.chain(details::cells(passes, &events))
                            .chain([missed.to_string(), region.clone()]),
                    )
                }
                None => render::json(&Line {
                    kind: "interval",
                    seconds: elapsed.as_secs_f64(),
                    region,
                    passes,
                    missed,
                    events,
                })?,
            };
        }
        output::stream(text);
        Ok(())
    }
}
