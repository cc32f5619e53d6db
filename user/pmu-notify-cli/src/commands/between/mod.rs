// SPDX-License-Identifier: MIT OR Apache-2.0

//! `between`: the distribution of counter deltas in regions of code.

mod args;
mod intervals;
mod lines;
mod text;
mod user_space;

pub use args::Args;

use crate::number::{grouped, quantity};
use crate::render;
use crate::results::region::{BetweenResults, Parts, RegionResult, Unprobed};
use crate::results::{names::Names, region_doubts};
use crate::run::output::{self, warn, Progress};
use crate::run::repeat::{Run, Runs};
use crate::run::{
    destination::Destination, events, interval::Interval, session::Session, signals::Signals,
};
use anyhow::Result;
use intervals::Intervals;
use lines::Lines;
use pmu_notify::private::origin::Origin;
use pmu_notify::{Count, Event, Monitor, Region};
use pmu_notify_profile::saved::{Doubt, Doubts};
use std::cmp::Reverse;
use std::os::fd::AsFd;
use text::{picture, text};

/// Of many regions' doubts, so many go to the terminal.
const WARNINGS: usize = 20;

/// What one run gathered.
#[derive(Default)]
struct Gathered {
    regions: Vec<RegionResult>,
    unprobed: Vec<Unprobed>,
    unseen_calls: u64,
    folded_calls: u64,
    missed_a_cpu: bool,
}

/// What the runs of one `between` share.
struct Runner<'a> {
    args: &'a Args,
    events: &'a [Event],
    signals: &'a Signals,
    regions: &'a [Region],
    names: &'a Names,
    lines: Option<Lines<'a>>,
    progress: Progress,
}

impl Runner<'_> {
    fn run(&mut self, number: u64) -> Result<Run<Gathered>> {
        let (args, events, regions) = (self.args, self.events, self.regions);
        let mut session = Session::new(self.signals, &args.command, args.json, args.timeout)?;
        session.saving(args.output.is_some() || args.svg.is_some());
        let monitor = args.open(&mut session, events, regions)?;
        if args.prints_passes() && self.lines.is_none() {
            self.lines = Some(Lines::begin(events, regions, self.names, args.json));
        }
        let mut intervals = args
            .interval
            .map(|_| Intervals::begin(events, regions, args.json));
        let (lines, mut timer) = (&mut self.lines, Interval::new(args.interval));
        lines.iter_mut().try_for_each(|it| it.follow(&monitor))?;
        monitor.start()?;
        session.release()?;
        let sources = Vec::from_iter(args.prints_passes().then(|| monitor.as_fd()));
        loop {
            self.progress.show(|| {
                let state = match regions.len() {
                    1 => quantity(
                        monitor.distribution(0, 0).map_or(0, |it| it.passes()),
                        "pass",
                        "passes",
                    ),
                    count => format!("{} regions", grouped(count as u64)),
                };
                match args.repeat {
                    Some(runs) => format!("run {number} of {}: {state}", grouped(runs)),
                    None => state,
                }
            });
            if !session.wait(&sources, timer.patience(session.elapsed()))? {
                break;
            }
            lines.iter_mut().try_for_each(|it| it.drain(&monitor))?;
            if timer.has_ended(session.elapsed()) {
                intervals
                    .iter_mut()
                    .try_for_each(|it| it.print(&monitor, session.elapsed()))?;
            }
        }
        let elapsed = session.elapsed();
        let missed_a_cpu = monitor.stop()?.iter().any(Count::is_incomplete);
        lines.iter_mut().try_for_each(|it| it.drain(&monitor))?;
        intervals
            .iter_mut()
            .try_for_each(|it| it.print(&monitor, elapsed))?;
        Ok(Run {
            figures: Gathered {
                missed_a_cpu,
                ..self.read(&monitor)?
            },
            seconds: elapsed.as_secs_f64(),
            ending: session.finish(),
        })
    }

    fn read(&self, monitor: &Monitor) -> Result<Gathered> {
        let mut gathered = Gathered::default();
        for (index, region) in self.regions.iter().enumerate() {
            let (name, first) = (region.to_string(), monitor.distribution(index, 0)?);
            (gathered.unseen_calls, gathered.folded_calls) =
                (first.unseen_calls(), first.folded_calls());
            let unprobed = |error: pmu_notify::Error| Unprobed {
                name: name.clone(),
                reason: error.reason().into(),
            };
            gathered.unprobed.extend(first.refusal().map(unprobed));
            let result = RegionResult::read(
                monitor,
                index,
                name,
                self.events,
                self.args.wishes(),
                self.names,
            );
            gathered.regions.push(result?);
        }
        Ok(gathered)
    }

    /// Adds the runs up, region by region. The dearest comes first.
    fn sum(&self, runs: Vec<Run<Gathered>>, parts: Vec<Option<Parts>>) -> Gathered {
        let (mut all, mut columns) = (Gathered::default(), Vec::new());
        for Run { figures, .. } in runs {
            all.unprobed = figures.unprobed;
            all.unseen_calls += figures.unseen_calls;
            all.folded_calls += figures.folded_calls;
            all.missed_a_cpu |= figures.missed_a_cpu;
            columns.push(figures.regions.into_iter());
        }
        for parts in parts {
            let sum = RegionResult::sum(
                columns.iter_mut().filter_map(Iterator::next).collect(),
                self.args.wishes(),
            );
            all.regions.extend(sum.map(|mut region| {
                region.parts = parts;
                region
            }));
        }
        all.regions
            .retain(|region| region.was_reached() || self.args.names_one(self.regions));
        all.regions.sort_by_key(|region| Reverse(region.total()));
        all
    }

    fn add_doubts(&self, all: &Gathered, lost_lines: u64, doubts: &mut Doubts) {
        if all.missed_a_cpu {
            let message = "a CPU came online meanwhile, and its first passes may be in no figure";
            doubts.add(Doubt::new("cpu_online", message));
        }
        let calls = |it: &RegionResult| {
            it.tree
                .as_ref()
                .map_or(it.tally.passes, |tree| tree.all_calls())
        };
        doubts.extend(region_doubts::of_unseen_calls(
            all.unseen_calls,
            all.regions.iter().map(calls).sum(),
        ));
        doubts.extend(region_doubts::of_folded_calls(all.folded_calls));
        doubts.extend(self.names.doubt());
        if lost_lines > 0 {
            let lines = quantity(lost_lines, "line was", "lines were");
            let message = format!("{lines} lost, though not from the figures; raise --buffer-size, or use --above or --worst");
            doubts.add(Doubt::new("lost_lines", message));
        }
        for region in &all.regions {
            doubts.extend(region.doubts());
            let disturbed = self.events.iter().filter(|_| self.args.tree);
            doubts.extend(
                disturbed.filter_map(|event| region_doubts::of_inexact_tree(&region.name, event)),
            );
        }
    }

    /// Makes every run. An error in one but the first comes beside the results of those before it.
    fn run_all(mut self) -> Result<(BetweenResults, Result<()>)> {
        let origin = Origin::now(&self.args.command);
        // If a name is wrong, attaching it says so.
        let parts = self
            .regions
            .iter()
            .map(|region| Parts::of(region.parts().unwrap_or_default()))
            .collect();
        let runs = Runs::make(self.args.repeat, |number| self.run(number))?;
        let (count, seconds, mut doubts) = (runs.kept.len() as u64, runs.seconds(), runs.doubts());
        let all = self.sum(runs.kept, parts);
        let lost_lines = self.lines.as_ref().map_or(0, |lines| lines.lost);
        self.add_doubts(&all, lost_lines, &mut doubts);
        let results = BetweenResults {
            backend: pmu_notify::BackendKind::Module.name(),
            target: self.args.describe_target(),
            origin,
            runs: count,
            seconds,
            interrupted: runs.ending.interrupted,
            exit_status: runs.ending.status,
            lost_lines,
            doubts,
            unseen_calls: all.unseen_calls,
            folded_calls: all.folded_calls,
            never_called: self
                .regions
                .len()
                .saturating_sub(all.regions.len() + all.unprobed.len())
                as u64,
            unprobed: all.unprobed,
            regions: all.regions,
        };
        Ok((results, runs.outcome))
    }
}

pub fn run(args: Args) -> Result<u8> {
    args.check()?;
    let defaults = &["instructions", "cycles"][..if args.tree { 1 } else { 2 }];
    let events = events::choose(&args.events, defaults, false)?;
    let destination = Destination::open(args.output.as_deref())?;
    let drawing = Destination::open(args.svg.as_deref())?;
    let signals = Signals::catch()?;
    let regions = args.regions()?;
    let runner = Runner {
        args: &args,
        events: &events,
        signals: &signals,
        regions: &regions,
        names: &Names::default(),
        lines: None,
        progress: Progress::new(),
    };
    let (results, outcome) = runner.run_all()?;

    let json = render::json(&results)?;
    let saved = destination.map_or(Ok(()), |file| file.save(&json));
    let drawn = drawing
        .zip(results.regions.first())
        .map_or(Ok(()), |(file, region)| file.save(picture(region)));
    let printed = output::print(if args.json {
        json
    } else {
        text(&args, &results, args.names_one(&regions))
    });
    results
        .doubts
        .iter()
        .take(WARNINGS)
        .for_each(|doubt| warn(&doubt.message));
    if let more @ 1.. = results.doubts.iter().count().saturating_sub(WARNINGS) {
        warn(format_args!(
            "--json and -o have {} more of these",
            grouped(more as u64)
        ));
    }
    if !results.regions.iter().any(RegionResult::was_reached) && args.measures_command() {
        warn("the command made no pass; -a measures every task, and inlined calls are never seen");
    }
    let done = saved.and(drawn).and(outcome).and(printed);
    done.map(|()| results.exit_status)
}
