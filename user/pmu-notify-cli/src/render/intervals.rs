// SPDX-License-Identifier: MIT OR Apache-2.0

//! The lines of `stat -I`, for a terminal and in JSON.

use super::{counts::ratio, table::Table};
use crate::number::grouped;
use crate::results::counts::{Counted, EventResult, Place};
use anyhow::Result;
use pmu_notify::private::named::Named;
use pmu_notify::private::ratios::{ratios, Ratios};
use pmu_notify_profile::saved;
use serde::Serialize;
use std::time::Duration;

/// `None` where the counter has been evicted.
fn count(result: &EventResult) -> Option<u64> {
    (!result.has("evicted")).then_some(result.count)
}

/// A column for each event and ratio, and a row for each interval and place.
pub struct Columns {
    table: Table,
    ratios: Vec<String>,
}

impl Columns {
    pub fn new(events: &[String], by_cpu: bool) -> Self {
        let possible = ratios(events.iter().map(|name| (&**name, 1.0)));
        let ratios = Vec::from_iter(possible.0.into_iter().map(|ratio| ratio.name));
        let (first, widths) = match by_cpu {
            true => (&["seconds", "cpu"][..], &[9, 4][..]),
            false => (&["seconds"][..], &[9][..]),
        };
        let figures = events.iter().chain(&ratios).map(String::as_str);
        let headings = first.iter().copied().chain(figures);
        let table = Table::new(headings.map(|name| format!(">{name}"))).widths(widths, 14);
        Columns { table, ratios }
    }

    pub fn heading(&self) -> String {
        self.table.to_string()
    }

    pub fn rows(&self, time: Duration, counted: &Counted) -> String {
        let row = |place: &Place| {
            let mut cells = vec![format!("{:.3}", time.as_secs_f64())];
            cells.extend(place.cpu.map(|cpu| cpu.to_string()));
            let counts = place.events.0.iter().map(|(_, result)| count(result));
            cells.extend(counts.map(|count| count.map_or("evicted".into(), grouped)));
            cells.extend(self.ratios.iter().map(|name| {
                let found = place.ratios.0.iter().find(|it| it.name == *name);
                found.map_or("-".into(), ratio)
            }));
            self.table.line(cells)
        };
        counted.places().iter().map(row).collect()
    }
}

#[derive(Serialize)]
struct Deltas<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    interval: Named<Option<u64>>,
    ratios: &'a Ratios,
}

impl<'a> Deltas<'a> {
    fn of(place: &'a Place) -> Self {
        let events = place.events.0.iter();
        Deltas {
            cpu: place.cpu,
            interval: events.map(|(name, it)| (name.clone(), count(it))).collect(),
            ratios: &place.ratios,
        }
    }
}

/// One line, however many CPUs there are.
pub fn json(time: Duration, counted: &Counted) -> Result<String> {
    #[derive(Serialize)]
    struct Line<'a> {
        seconds: f64,
        #[serde(flatten)]
        whole: Deltas<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        cpus: Vec<Deltas<'a>>,
    }
    saved::json(&Line {
        seconds: time.as_secs_f64(),
        whole: Deltas::of(&counted.whole),
        cpus: counted.cpus.iter().map(Deltas::of).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::counts::tests::readings;

    #[test]
    fn an_interval_has_its_own_counts_and_ratios() {
        let names = ["cycles", "instructions"].map(String::from);
        let deltas = readings(&[&[14, 16], &[5, 5]]).since(&readings(&[&[10, 10], &[5, 5]]));
        let counted = Counted::new(&names, &[0, 1], &[&deltas]);
        let (time, columns) = (Duration::from_millis(500), Columns::new(&names, true));
        let expected = "  seconds   cpu          cycles    instructions  insn_per_cycle
    0.500     0               4               6            1.50
    0.500     1               0               0               -
";
        assert_eq!(columns.heading() + &columns.rows(time, &counted), expected);

        let busy = r#""interval":{"cycles":4,"instructions":6},"ratios":{"insn_per_cycle":1.5}"#;
        let idle = r#""interval":{"cycles":0,"instructions":0},"ratios":{}"#;
        let cpus = format!(r#"[{{"cpu":0,{busy}}},{{"cpu":1,{idle}}}]"#);
        let expected = format!(r#"{{"format":1,"seconds":0.5,{busy},"cpus":{cpus}}}"#);
        assert_eq!(json(time, &counted).unwrap(), expected + "\n");
    }
}
