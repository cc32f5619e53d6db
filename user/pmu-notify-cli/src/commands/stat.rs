// SPDX-License-Identifier: MIT OR Apache-2.0

//! `stat`: counts for a command, a process or CPUs.

use crate::number::{self, grouped};
use crate::render::{self, intervals::Columns, separated::Separator};
use crate::results::accounting;
use crate::results::counts::{Counted, LeftOut, Readings, StatResults};
use crate::run::output::{self, Progress};
use crate::run::repeat::{Run, Runs};
use crate::run::session::{Session, Timeout};
use crate::run::{counters::Counters, events, fit, interval::Interval};
use crate::run::{destination::Destination, signals::Signals, target::TargetArgs};
use anyhow::{ensure, Result};
use pmu_notify::private::{named::Named, origin::Origin};
use pmu_notify::{Builder, Event};
use pmu_notify_profile::saved::{Doubt, Doubts};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_EVENTS: [&str; 8] = [
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];

/// What each `-d` adds, as in perf.
const DETAILS: [&[&str]; 3] = [
    &[
        "L1-dcache-loads",
        "L1-dcache-load-misses",
        "LLC-loads",
        "LLC-load-misses",
    ],
    &[
        "L1-icache-loads",
        "L1-icache-load-misses",
        "dTLB-loads",
        "dTLB-load-misses",
        "iTLB-loads",
        "iTLB-load-misses",
    ],
    &["L1-dcache-prefetches", "L1-dcache-prefetch-misses"],
];

/// Count the events of a command, a process or CPUs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify stat -- make
  pmu-notify stat -e instructions:u,page-faults -r 10 -o before.json -- ./program
  pmu-notify stat -e '{cycles,instructions}:u' -I 1s -p 1234
  pmu-notify stat -d -x, -- ./program > counts.csv
  pmu-notify stat -a -A --timeout 5s")]
pub struct Args {
    /// The events, with commas between them; {a,b}:u is a group [default: the usual ones that this machine has]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Also count the L1 data and last-level caches; -dd adds the L1 instruction cache and the TLBs, and -ddd prefetches
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Also print the counts of each interval, such as 500ms or 2s
    #[arg(short = 'I', long, alias = "interval-print", value_name = "TIME", value_parser = number::duration, conflicts_with = "repeat")]
    interval: Option<Duration>,
    /// Print a line for each CPU of -a or -C
    #[arg(short = 'A', long, conflicts_with_all = ["pid", "tid"])]
    no_aggr: bool,
    /// Run the command this many times, and show the mean and the spread
    #[arg(short, long, value_name = "N", value_parser = number::positive, requires = "command")]
    repeat: Option<u64>,
    /// Also save the result, for compare; with -x, save its lines instead
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Print perf's fields with this between them; the command's output goes to standard error
    #[arg(short = 'x', long, value_name = "SEPARATOR", value_parser = Separator::parse, allow_hyphen_values = true, conflicts_with = "json")]
    field_separator: Option<Separator>,
    /// Print JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    target: TargetArgs,
}

/// What every run counts, and where.
struct Plan {
    names: Vec<String>,
    builders: Vec<Builder>,
    left_out: Named<LeftOut>,
    /// Those to count apart; none without `-A`.
    cpus: Vec<u32>,
}

impl Plan {
    fn new(args: &Args) -> Result<Self> {
        let cpus = args.no_aggr.then(|| args.target.each_cpu()).transpose()?;
        let mut events = events::choose(&args.events, &DEFAULT_EVENTS, false)?;
        let details = DETAILS[..DETAILS.len().min(args.detailed.into())].concat();
        // The module refuses a monitor that does not fit, but knows nothing of the other events.
        let is_alone = details.is_empty() && fit::builders(&events).len() == 1;
        ensure!(
            is_alone || fit::at_once(&events)?,
            "the PMU has no free counter for some of the events; use fewer, or stop other \
             profilers ({})",
            fit::NO_TURNS
        );
        let left_out = events::add_optional(&mut events, &details)?;
        Ok(Plan {
            names: events.iter().map(Event::to_string).collect(),
            builders: fit::builders(&events),
            left_out,
            cpus: cpus.unwrap_or_default(),
        })
    }
}

/// Prints the counts since the interval before.
struct Intervals<'a> {
    args: &'a Args,
    plan: &'a Plan,
    columns: Columns,
    previous: Option<Readings>,
    /// The lines of `-x`, if they are to be saved.
    kept: String,
}

impl<'a> Intervals<'a> {
    fn new(args: &'a Args, plan: &'a Plan) -> Self {
        Intervals {
            args,
            plan,
            columns: Columns::new(&plan.names, args.no_aggr),
            previous: None,
            kept: String::new(),
        }
    }

    fn print(&mut self, time: Duration, now: &Readings) -> Result<()> {
        let (args, plan) = (self.args, self.plan);
        let deltas = self.previous.replace(now.clone()).map(|it| now.since(&it));
        let counted = Counted::new(&plan.names, &plan.cpus, &[deltas.as_ref().unwrap_or(now)]);
        let text = match &args.field_separator {
            Some(separator) => separator.lines(Some(time), &counted, &plan.left_out),
            None if args.json => render::intervals::json(time, &counted)?,
            None => self.columns.rows(time, &counted),
        };
        if args.field_separator.is_some() && args.output.is_some() {
            self.kept += &text;
        }
        output::stream(text);
        Ok(())
    }
}

/// What one run counted.
struct Figures {
    readings: Readings,
    backend: &'static str,
    missed_threads: u64,
    /// What [`Intervals`] kept.
    intervals: String,
}

fn measure(
    args: &Args,
    plan: &Plan,
    signals: &Signals,
    progress: &mut Progress,
    number: u64,
) -> Result<Run<Figures>> {
    let is_data = args.json || args.field_separator.is_some();
    let mut session = Session::new(signals, &args.target.command, is_data, args.timeout)?;
    session.saving(args.output.is_some());
    let counters = Counters::open(&mut session, &args.target, &plan.cpus, &plan.builders)?;
    session.start(counters.monitors())?;
    let (mut timer, mut intervals) = (Interval::new(args.interval), Intervals::new(args, plan));
    if args.interval.is_some() && !is_data {
        output::stream(intervals.columns.heading());
    }
    loop {
        progress.show(|| match args.repeat {
            Some(runs) => format!("run {number} of {}", grouped(runs)),
            None => "counting".into(),
        });
        if !session.wait(&[], timer.patience(session.elapsed()))? {
            break;
        }
        let now = session.elapsed();
        if timer.has_ended(now) {
            intervals.print(now, &counters.read()?)?;
        }
    }
    let (readings, elapsed) = (counters.stop()?, session.elapsed());
    if args.interval.is_some() {
        intervals.print(elapsed, &readings)?;
    }
    Ok(Run {
        figures: Figures {
            readings,
            backend: counters.backend().name(),
            missed_threads: counters.missed_threads()?,
            intervals: intervals.kept,
        },
        seconds: elapsed.as_secs_f64(),
        ending: session.finish(),
    })
}

/// Those that follow from the counts, and from the CPUs that had no monitor.
fn doubts(args: &Args, plan: &Plan, counted: &Counted) -> Doubts {
    let mut doubts = Doubts::default();
    for (name, result) in &counted.whole.events.0 {
        let problems = result.problems.iter();
        doubts.extend(problems.map(|it| accounting::problem(name, it)));
    }
    let is_new = |cpu: &u32| !plan.cpus.contains(cpu);
    if args.no_aggr && (args.target.each_cpu()).is_ok_and(|now| now.iter().any(is_new)) {
        let message = "a CPU came online meanwhile, and is in no figure";
        doubts.add(Doubt::new("cpu_online", message));
    }
    doubts
}

pub fn run(args: Args) -> Result<u8> {
    args.target.chosen()?;
    let plan = Plan::new(&args)?;
    let destination = Destination::open(args.output.as_deref())?;
    let origin = Origin::now(&args.target.command);
    let signals = Signals::catch()?;

    let mut progress = Progress::new();
    let measure = |number| measure(&args, &plan, &signals, &mut progress, number);
    let runs = Runs::make(args.repeat, measure)?;

    let figures = || runs.kept.iter().map(|run| &run.figures);
    let readings = Vec::from_iter(figures().map(|it| &it.readings));
    let counted = Counted::new(&plan.names, &plan.cpus, &readings);
    let missed_threads = figures().map(|it| it.missed_threads).sum();
    let mut all_doubts = runs.doubts();
    all_doubts.extend(doubts(&args, &plan, &counted).iter().cloned());
    all_doubts.extend(accounting::missed_threads(missed_threads));
    let results = StatResults {
        target: args.target.describe(),
        backend: runs.kept[0].figures.backend,
        origin,
        runs: runs.kept.len() as u64,
        interrupted: runs.kept[0].ending.interrupted,
        exit_status: runs.ending.status,
        seconds: runs.seconds(),
        missed_threads,
        doubts: all_doubts,
        counted,
        left_out: plan.left_out,
    };

    let json = render::json(&results)?;
    let (to_save, to_print) = match (&args.field_separator, args.interval) {
        // As in perf, no totals follow: they would have a field less.
        (Some(_), Some(_)) => (runs.kept[0].figures.intervals.clone(), String::new()),
        (Some(separator), None) => {
            let lines = separator.lines(None, &results.counted, &results.left_out);
            (lines.clone(), lines)
        }
        (None, _) if args.json => (json.clone(), json),
        (None, Some(_)) => (json, format!("\n{}", render::counts::text(&results))),
        (None, None) => (json, render::counts::text(&results)),
    };
    let saved = destination.map_or(Ok(()), |file| file.save(&to_save));
    let printed = output::print(to_print);
    output::warn_of(&results.doubts);
    let done = saved.and(runs.outcome).and(printed);
    done.map(|()| results.exit_status)
}
