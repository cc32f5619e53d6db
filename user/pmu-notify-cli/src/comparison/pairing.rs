// SPDX-License-Identifier: MIT OR Apache-2.0

//! Has each pair of what two sets of files measured judged, and sums the answers up.

use super::callees::{self, Callee};
use super::change::{Figures, Sides, Statistic};
use super::gate::{hindrances, Change, Evidence, Obstacle, Rules, Verdict};
use super::saved::{Kind, Saved};
use super::series::{pair_keys, Key, Side};
use crate::number::decimal;
use anyhow::{bail, ensure, Result};
use pmu_notify::private::named::Named;
use pmu_notify_profile::saved::Doubt;
use serde::Serialize;
use std::collections::HashSet;

/// What the user asks of the two sides.
#[derive(Default)]
pub struct Question {
    pub confidence: f64,
    pub threshold: Option<f64>,
    /// Empty for the default ones.
    pub judge: Vec<Statistic>,
    /// The names of regions before and after. Empty to pair those of the same name.
    pub pairs: Vec<[String; 2]>,
}

/// One event, in a region or in whole runs.
#[derive(Serialize)]
pub struct Row {
    pub region: Option<String>,
    pub region_after: Option<String>,
    pub event: String,
    /// The plain mean, but with the whole row's `over_threshold` and `cannot_tell`.
    #[serde(flatten)]
    pub summary: Change,
    pub runs: [usize; 2],
    pub overhead: Option<f64>,
    pub statistics: Named<Judged>,
    #[serde(skip)]
    pub hindrances: Vec<(Statistic, Obstacle)>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub change: Change,
    pub judged: bool,
    /// For each side, whether its figure is within the spread of the calibration.
    pub too_small: [bool; 2],
}

/// Something in the making of the runs that is not the same for all.
#[derive(Serialize)]
pub struct Difference {
    pub name: &'static str,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

#[derive(Serialize)]
pub struct FileDoubt {
    pub file: String,
    #[serde(flatten)]
    pub doubt: Doubt,
}

#[derive(Serialize)]
pub struct Comparison {
    pub confidence: f64,
    pub threshold: Option<f64>,
    /// 0 for no worse than the threshold, 1 for worse, and 2 for cannot tell.
    pub status: u8,
    pub rows: Vec<Row>,
    /// Where both sides have trees. They play no part in the status.
    pub callees: Vec<Callee>,
    pub differences: Vec<Difference>,
    pub doubts: Vec<FileDoubt>,
    pub warnings: Vec<String>,
}

fn differences(files: [&[Saved]; 2]) -> Vec<Difference> {
    type Fact = fn(&Saved) -> Option<String>;
    fn command(file: &Saved) -> Option<String> {
        Some(file.origin.command.as_ref()?.join(" "))
    }
    let facts: [(&str, Fact); 5] = [
        ("kernel", |file| file.origin.kernel.clone()),
        ("cpu", |file| file.origin.cpu.clone()),
        ("command", command),
        ("target", |file| {
            file.target.clone().filter(|_| file.target != command(file))
        }),
        ("date", |file| file.origin.date.clone()),
    ];
    let difference = |(name, fact): (&'static str, Fact)| {
        let [before, after] = files.map(|side| {
            let mut values: Vec<String> = side.iter().filter_map(fact).collect();
            values.sort();
            values.dedup();
            values
        });
        (before != after || before.len() > 1).then_some(Difference {
            name,
            before,
            after,
        })
    };
    facts.into_iter().filter_map(difference).collect()
}

impl Row {
    fn new(
        [(region, _), (region_after, _)]: [Key; 2],
        evidence: &Evidence,
        kind: Kind,
        question: &Question,
        rules: Rules,
    ) -> Self {
        let judged = question.judged(kind);
        let examine = |&statistic: &Statistic| {
            let judged = judged.contains(&statistic);
            let threshold = rules.threshold.filter(|_| judged);
            let change = evidence.examine(statistic, Rules { threshold, ..rules });
            Judged {
                change,
                judged,
                too_small: evidence.too_small(statistic),
            }
        };
        let shown = kind.statistics();
        let all: Vec<Judged> = shown.iter().map(examine).collect();
        let changes: Vec<_> = (shown.iter().zip(&all))
            .filter(|(_, it)| it.judged)
            .map(|(&statistic, it)| (statistic, &it.change))
            .collect();
        let hindrances = hindrances(&changes, !question.judge.is_empty());

        let (sides, mean) = (evidence.sides, kind.mean());
        let plain = Sides { trim: 0.0, ..sides };
        let interval = plain.interval(mean, rules.shared_alpha);
        let summary = Change {
            over_threshold: all.iter().any(|it| it.change.over_threshold),
            cannot_tell: hindrances.first().map(|&(_, obstacle)| obstacle),
            ..Change::new(plain.figures(mean), interval)
        };
        let calibrated = sides.all().any(|run| run.overhead.is_some());
        Row {
            region,
            region_after,
            event: evidence.event.into(),
            summary,
            runs: sides.runs.map(<[Figures]>::len),
            overhead: calibrated.then_some(sides.overheads[0]),
            statistics: shown.iter().map(|it| it.name().into()).zip(all).collect(),
            hindrances,
        }
    }

    /// Its region or, if they have different names, its two regions.
    pub fn place(&self) -> Option<String> {
        match (&self.region, &self.region_after) {
            (Some(before), Some(after)) if before != after => Some(format!("{before}={after}")),
            _ => self.region.clone(),
        }
    }

    fn callees(&self, files: [&[Saved]; 2]) -> Vec<Callee> {
        let trees =
            [(files[0], &self.region), (files[1], &self.region_after)].map(|(files, region)| {
                let all = files.iter().flat_map(|file| &file.trees);
                all.filter(|it| Some(&it.0) == region.as_ref())
                    .map(|it| &it.1)
                    .collect()
            });
        callees::changed(&self.place().unwrap_or_default(), &self.event, trees)
    }

    /// What the figures of this row do not say by themselves.
    fn warnings(&self, evidence: &Evidence) -> Vec<String> {
        let Some(place) = self.place() else {
            return Vec::new();
        };
        let (event, mut warnings) = (&self.event, Vec::new());
        let passes = self.statistics.0.iter().find(|(name, _)| name == "passes");
        if let Some((_, Judged { change: it, .. })) = passes {
            let differ = matches!(it.verdict, Verdict::Higher | Verdict::Lower)
                || it.percent.is_some_and(|percent| percent.abs() > 10.0);
            if let (true, Some(before), Some(after)) = (differ, it.before, it.after) {
                warnings.push(format!(
                    "{place}: the passes differ, {} and {} in a run; '--judge total' judges their \
                     whole cost",
                    decimal(before),
                    decimal(after)
                ));
            }
        }
        if let Some([before, after]) = evidence.sides.exact_overheads() {
            warnings.push(format!(
                "{place}: measuring a pass took {before} {event} before and {after} after, and the \
                 difference is in the figures"
            ));
        }
        if evidence.sides.lone().is_some() {
            warnings.push(
                "one run a side cannot show how much runs differ, so the intervals are only those \
                 of their passes; repeat with 'between -r 10'"
                    .into(),
            );
        } else if self.runs.contains(&1) && !self.runs.contains(&0) {
            warnings
                .push("one side has one run, which is taken to be as noisy as the others".into());
        }
        warnings
    }
}

impl Kind {
    fn statistics(self) -> &'static [Statistic] {
        use Statistic::*;
        match self {
            Kind::Stat => &[Total],
            Kind::Between => &[Median, P99, Mean, Total, Passes],
        }
    }

    /// The statistic whose mean over the runs sums a row up.
    fn mean(self) -> Statistic {
        match self {
            Kind::Stat => Statistic::Total,
            Kind::Between => Statistic::Mean,
        }
    }
}

impl Question {
    fn judged(&self, kind: Kind) -> Vec<Statistic> {
        let asked = |statistic: &Statistic| match kind {
            _ if !self.judge.is_empty() => self.judge.contains(statistic),
            Kind::Stat => true,
            Kind::Between => *statistic <= Statistic::Mean,
        };
        kind.statistics().iter().copied().filter(asked).collect()
    }

    /// The kind of all the files, if the question suits it.
    fn kind_of(&self, files: [&[Saved]; 2]) -> Result<Kind> {
        let [[first, ..], [_, ..]] = files else {
            bail!("give a file for each side");
        };
        let kind = first.kind;
        if let Some(other) = files.into_iter().flatten().find(|file| file.kind != kind) {
            bail!(
                "{} is a {kind} run and {} a {} run; compare two of a kind",
                first.name,
                other.name,
                other.kind
            );
        }
        ensure!(
            self.judge.iter().all(|it| kind.statistics().contains(it)),
            "stat runs have no passes, so only their total can be judged; leave out --judge"
        );
        ensure!(
            self.pairs.is_empty() || kind == Kind::Between,
            "stat runs have no regions; leave out --pair"
        );
        Ok(kind)
    }

    pub fn answer(&self, files: [&[Saved]; 2]) -> Result<Comparison> {
        let kind = self.kind_of(files)?;
        let sides = files.map(Side::of);
        let keys = pair_keys(&sides, &self.pairs)?;
        let find = |keys: &[Key; 2]| [0, 1].map(|side| sides[side].series.get(&keys[side]));
        let in_both = |keys: &&[Key; 2]| find(keys).iter().all(Option::is_some);
        let shared = keys.iter().filter(in_both).count();
        if shared == 0 {
            let regions = sides.each_ref().map(|side| side.order.first()?.0.as_ref());
            let remedy = match regions {
                [Some(before), Some(after)] if before != after && self.pairs.is_empty() => {
                    format!("; to compare those regions, add --pair {before}={after}")
                }
                _ => String::new(),
            };
            bail!(
                "the runs have nothing in common: the first has {}; the second has {}{remedy}",
                sides[0].list(),
                sides[1].list()
            );
        }
        let alpha = 1.0 - self.confidence / 100.0;
        let rules = Rules {
            threshold: self.threshold,
            alpha,
            // Bonferroni: all that are judged share the chance of a false alarm.
            shared_alpha: alpha / (shared * self.judged(kind).len()) as f64,
        };

        let (mut rows, mut warnings) = (Vec::new(), Vec::new());
        for keys in keys {
            let series = find(&keys);
            let evidence = Evidence {
                event: series[0].or(series[1]).map_or("", |it| &it.event),
                sides: Sides::new(series.map(|side| side.map_or(&[][..], |it| &it.runs))),
                doubtful: series.iter().flatten().any(|it| it.doubtful),
            };
            let row = Row::new(keys, &evidence, kind, self, rules);
            warnings.extend(row.warnings(&evidence));
            rows.push(row);
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));

        let status = match self.threshold {
            Some(_) if rows.iter().any(|row| row.summary.over_threshold) => 1,
            Some(_) if rows.iter().any(|row| !row.hindrances.is_empty()) => 2,
            _ => 0,
        };
        let doubts = files.into_iter().flatten().flat_map(|file| {
            file.doubts.iter().map(|doubt| FileDoubt {
                file: file.name.clone(),
                doubt: doubt.clone(),
            })
        });
        Ok(Comparison {
            confidence: self.confidence,
            threshold: self.threshold,
            status,
            callees: rows.iter().flat_map(|row| row.callees(files)).collect(),
            rows,
            differences: differences(files),
            doubts: doubts.collect(),
            warnings,
        })
    }
}
