// SPDX-License-Identifier: MIT OR Apache-2.0

//! A line for every pass and every mark.

use crate::number::{grouped, seconds};
use crate::render::{self, region::figure, table::Table};
use crate::results::names::Names;
use crate::run::output;
use anyhow::Result;
use pmu_notify::private::named::Named;
use pmu_notify::{Event, Monitor, Record, Region};
use serde::Serialize;

#[derive(Serialize)]
struct PassLine {
    kind: &'static str,
    region: String,
    #[serde(skip)]
    index: usize,
    time_ns: u64,
    cpu: u32,
    pid: u32,
    tid: u32,
    /// A pass's deltas, or a mark's running totals.
    values: Named<Option<i128>>,
    ip: Option<String>,
    place: Option<String>,
}

pub struct Lines<'a> {
    events: &'a [Event],
    /// `None` for JSON.
    table: Option<Table>,
    regions: &'a [Region],
    names: &'a Names,
    /// Region by region, of each event's calibration in this run.
    spreads: Vec<Option<u64>>,
    pub lost: u64,
}

impl<'a> Lines<'a> {
    /// Prints the heading.
    pub fn begin(events: &'a [Event], regions: &'a [Region], names: &'a Names, json: bool) -> Self {
        let fixed = ["kind", ">time", ">cpu", ">pid", ">tid"].map(String::from);
        let values = events.iter().map(|event| format!(">{event}"));
        let headings = fixed.into_iter().chain(values).chain([String::new()]);
        let table = (!json).then(|| Table::new(headings).widths(&[4, 17, 3, 7, 7], 14));
        table.iter().for_each(output::stream);
        Lines {
            events,
            table,
            regions,
            names,
            spreads: Vec::new(),
            lost: 0,
        }
    }

    /// Prepares for the lines of a monitor that has its regions.
    pub fn follow(&mut self, monitor: &Monitor) -> Result<()> {
        let width = self.events.len();
        let spread = |at: usize| {
            Ok(monitor
                .distribution(at / width, at % width)?
                .overhead_spread())
        };
        self.spreads = (0..self.regions.len() * width)
            .map(spread)
            .collect::<Result<_>>()?;
        Ok(())
    }

    fn values(&self, value: impl Fn(usize) -> Option<i128>) -> Named<Option<i128>> {
        self.events
            .iter()
            .enumerate()
            .map(|(index, event)| (event.to_string(), value(index)))
            .collect()
    }

    fn line(&mut self, record: Record) -> Option<PassLine> {
        match record {
            Record::Pass(pass) => Some(PassLine {
                kind: "pass",
                region: self.regions.get(pass.region())?.to_string(),
                index: pass.region(),
                time_ns: pass.time(),
                cpu: pass.cpu(),
                pid: pass.pid(),
                tid: pass.tid(),
                values: self.values(|event| pass.value(event).map(i128::from)),
                ip: None,
                place: None,
            }),
            Record::Mark(mark) => Some(PassLine {
                kind: "mark",
                region: self.regions.get(mark.region())?.to_string(),
                index: mark.region(),
                time_ns: mark.time(),
                cpu: mark.cpu(),
                pid: mark.pid(),
                tid: mark.tid(),
                values: self.values(|event| mark.value(event).map(i128::from)),
                ip: Some(format!("{:#x}", mark.ip())),
                place: self.names.place(mark.ip()),
            }),
            Record::Lost(count) => {
                self.lost += count;
                None
            }
            _ => None,
        }
    }

    fn text(&self, line: PassLine) -> Result<String> {
        let Some(table) = &self.table else {
            return render::json(&line);
        };
        let ids = [line.cpu, line.pid, line.tid].map(|id| id.to_string());
        let values = line
            .values
            .0
            .iter()
            .zip(&self.spreads[line.index * self.events.len()..]);
        let values = values.map(|((_, value), &spread)| match *value {
            None => "missed".into(),
            Some(value) if line.kind == "pass" => figure(value, spread),
            Some(value) => grouped(value),
        });
        let cells = [line.kind.into(), seconds(line.time_ns)]
            .into_iter()
            .chain(ids)
            .chain(values);
        let region = (self.regions.len() > 1).then_some(line.region);
        Ok(table.line(cells.chain(line.place.or(line.ip).or(region))))
    }

    /// Prints what the rings hold, in order of time.
    pub fn drain(&mut self, monitor: &Monitor) -> Result<()> {
        let mut lines = Vec::new();
        monitor.drain(|record| lines.extend(self.line(record)))?;
        if lines.is_empty() {
            return Ok(());
        }
        lines.sort_by_key(|line| line.time_ns);
        let texts = lines.into_iter().map(|line| self.text(line));
        output::stream(texts.collect::<Result<String>>()?);
        Ok(())
    }
}
