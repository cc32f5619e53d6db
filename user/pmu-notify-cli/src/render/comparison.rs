// SPDX-License-Identifier: MIT OR Apache-2.0

//! A comparison in words and tables, for a terminal or as Markdown.

use super::{region::TOO_SMALL, table::Table, text};
use crate::comparison::gate::{Obstacle, Verdict};
use crate::comparison::pairing::{Comparison, Judged, Row};
use crate::number::{decimal, grouped};
use pmu_notify_profile::printable;
use std::collections::BTreeMap;

impl Obstacle {
    fn words(self) -> &'static str {
        match self {
            Self::DoubtfulRun => "a run is doubtful",
            Self::NotInBoth => "not measured in both",
            Self::TooFewPasses => "too few passes",
            Self::TooSmall => "too small to measure",
            Self::OneRun => "one run a side",
            Self::FewRuns => "too few runs",
            Self::TooNoisy => "too noisy",
            Self::OverheadsDiffer => "the overheads differ",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::DoubtfulRun => "see the warnings, and measure again",
            Self::NotInBoth => "measure the same regions and events on both sides",
            Self::TooFewPasses => "make more in each run, and 100 or more for p99",
            Self::TooSmall => "measure a longer region, or count only instructions",
            Self::OneRun | Self::FewRuns => "repeat both with -r 10",
            Self::TooNoisy => "make more runs with -r, or raise the threshold",
            Self::OverheadsDiffer => "probe both sides in the same way, with the same tracers on",
        }
    }
}

fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, decimal(value))
}

/// The first few of a list that may be long.
fn some_of(names: &[String], separator: &str) -> String {
    const SHOWN: usize = 6;
    let shown = names[..names.len().min(SHOWN)].join(separator);
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown}{separator}and {} more", grouped(more as u64)),
    }
}

impl Judged {
    fn cells(&self) -> impl Iterator<Item = String> {
        let it = &self.change;
        let verdict = match (it.verdict, it.cannot_tell.map(Obstacle::words)) {
            _ if it.over_threshold => "higher, over the threshold".into(),
            (Verdict::Higher, Some(why)) => format!("higher, but cannot tell: {why}"),
            (_, Some(why)) => format!("cannot tell: {why}"),
            (Verdict::Higher, None) => "higher".into(),
            (Verdict::Lower, None) => "lower".into(),
            (_, None) => "no difference".to_owned(),
        };
        let figure = |value: Option<f64>, too_small: bool| match value {
            Some(_) if too_small => Some(TOO_SMALL.into()),
            _ => value.map(decimal),
        };
        let measurable = self.too_small != [true; 2];
        let figures = [
            figure(it.before, self.too_small[0]),
            figure(it.after, self.too_small[1]),
            it.difference.filter(|_| measurable).map(signed),
            it.percent.map(|percent| signed(percent) + "%"),
            it.interval.map(|[low, high]| match low == high {
                true => "exact".into(),
                false => format!("{} to {}", signed(low), signed(high)),
            }),
        ];
        let figures = figures.map(|cell| cell.unwrap_or("-".into()));
        figures.into_iter().chain([verdict])
    }
}

impl Row {
    /// "median of cycles in vfs_read".
    fn name_of(&self, statistic: &str) -> String {
        match self.place() {
            Some(place) => format!("{statistic} of {} in {place}", self.event),
            None => self.event.clone(),
        }
    }
}

impl Comparison {
    /// What the sides were made of, as far as they differ.
    fn sides(&self) -> Table {
        let mut table = Table::new(["", "before", "after"]);
        let most = |side: usize| self.rows.iter().map(|row| row.runs[side]).max();
        let [before, after] = [0, 1].map(|side| grouped(most(side).unwrap_or(0) as u64));
        table.row(["runs", &before, &after]);
        for it in &self.differences {
            let cell = |values: &[String]| match values {
                [] => "-".into(),
                [first, .., last] if it.name == "date" => format!("{first} to {last}"),
                _ => some_of(values, "; "),
            };
            table.row([it.name, &cell(&it.before), &cell(&it.after)]);
        }
        table
    }

    fn figures(&self) -> Table {
        let has_regions = self.rows.iter().any(|row| row.region.is_some());
        let names: &[&str] = match has_regions {
            true => &["region", "event", "statistic"],
            false => &["event"],
        };
        let interval = format!(">{}% interval", self.confidence);
        let figures = [">before", ">after", ">difference", ">change", &interval];
        let mut table = Table::new(names.iter().chain(&figures).chain(&["verdict"]));
        for row in &self.rows {
            for (statistic, it) in &row.statistics.0 {
                let names = match row.place() {
                    Some(place) => vec![place, row.event.clone(), statistic.clone()],
                    None => vec![row.event.clone()],
                };
                table.row(names.into_iter().chain(it.cells()));
            }
        }
        table
    }

    /// The callees that have changed most, if any has.
    fn callees(&self) -> Option<Table> {
        const SHOWN: usize = 12;
        let headings = [
            "event",
            ">self before",
            ">after",
            ">difference",
            ">calls before",
            ">after",
            "changed callee, in each pass",
        ];
        let mut table = Table::new(headings);
        for row in self
            .callees
            .chunk_by(|a, b| (&a.region, &a.event) == (&b.region, &b.event))
        {
            for it in row.iter().take(SHOWN) {
                let path =
                    Vec::from_iter(it.path.iter().rev().chain([&it.region]).map(String::as_str));
                let figures = [
                    decimal(it.before),
                    decimal(it.after),
                    signed(it.difference),
                    decimal(it.calls[0]),
                    decimal(it.calls[1]),
                ];
                table.row(
                    [it.event.clone()]
                        .into_iter()
                        .chain(figures)
                        .chain([path.join(" < ")]),
                );
            }
            if let more @ 1.. = row.len().saturating_sub(SHOWN) {
                table.row([
                    &row[0].event,
                    "",
                    "",
                    "",
                    "",
                    "",
                    &format!("and {} more, in --json", grouped(more as u64)),
                ]);
            }
        }
        (!self.callees.is_empty()).then_some(table)
    }

    /// The reasons for the status, a sentence each.
    pub fn conclusions(&self) -> Vec<String> {
        let (mut worse, mut passed) = (Vec::new(), Vec::new());
        let mut hindered = BTreeMap::<Obstacle, Vec<String>>::new();
        for row in &self.rows {
            for (statistic, Judged { change, judged, .. }) in &row.statistics.0 {
                if change.over_threshold {
                    worse.push(row.name_of(statistic));
                } else if *judged && change.cannot_tell.is_none() {
                    passed.push(row.name_of(statistic));
                }
            }
            for &(statistic, obstacle) in &row.hindrances {
                let names = hindered.entry(obstacle).or_default();
                names.push(row.name_of(statistic.name()));
            }
        }
        let mut sentences = Vec::new();
        if let Some(threshold) = self.threshold.filter(|_| self.status != 2) {
            let (words, names) = match self.status {
                0 => ("No worse", passed),
                _ => ("Worse", worse),
            };
            let names = some_of(&names, ", ");
            sentences.push(format!(
                "{words} than the threshold of {threshold}%: {names}."
            ));
        }
        sentences.extend(hindered.into_iter().map(|(obstacle, names)| {
            let (cause, remedy) = (obstacle.words(), obstacle.remedy());
            match obstacle {
                Obstacle::DoubtfulRun => format!("Cannot tell: {cause}; {remedy}."),
                _ => format!(
                    "Cannot tell the {}: {cause}; {remedy}.",
                    some_of(&names, ", ")
                ),
            }
        }));
        sentences
    }

    /// The doubts of the files, then our own warnings.
    pub fn cautions(&self) -> impl Iterator<Item = String> + '_ {
        let doubts = self.doubts.iter();
        let doubts = doubts.map(|it| format!("{}: {}", it.file, it.doubt.message));
        doubts.chain(self.warnings.iter().cloned())
    }

    pub fn text(&self) -> String {
        let mut text = format!("{}\n{}", self.sides(), self.figures());
        text.extend(self.callees().map(|table| format!("\n{table}")));
        for (index, sentence) in self.conclusions().iter().enumerate() {
            let gap = if index == 0 { "\n" } else { "" };
            text += &format!("{gap}{}\n", printable(sentence));
        }
        text
    }

    /// It is read far from standard error, so it holds the warnings too.
    pub fn markdown(&self) -> String {
        let conclusions = self.conclusions().into_iter();
        let mut blocks: Vec<String> = conclusions
            .map(|sentence| format!("**{}**\n", text::markdown(&sentence)))
            .collect();
        let tables = [Some(self.figures()), self.callees(), Some(self.sides())];
        blocks.extend(tables.iter().flatten().map(Table::markdown));
        let item = |caution: String| format!("- Warning: {}\n", text::markdown(&caution));
        let cautions: String = self.cautions().map(item).collect();
        blocks.extend(Some(cautions).filter(|list| !list.is_empty()));
        blocks.join("\n")
    }
}
