// SPDX-License-Identifier: MIT OR Apache-2.0

//! `stat`: counts for a command, a process or CPUs.

use crate::number::{self, grouped};
use crate::render::{self, table::Table};
use crate::results::counts::{EventResult, StatResults};
use crate::results::{accounting, named::Named, origin::Origin};
use crate::run::output::{self, Progress};
use crate::run::repeat::{Run, Runs};
use crate::run::session::{Opened, Session, TICK};
use crate::run::{destination::Destination, events, signals::Signals, target::TargetArgs};
use anyhow::Result;
use pmu_notify::{Builder, Count, Counts, Event, Info, Monitor};
use serde::Serialize;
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

/// Count the events of a command, a process or CPUs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify stat -- make
  pmu-notify stat -e instructions:u,page-faults -r 10 -o before.json -- ./program
  pmu-notify stat -e cycles -I 1s -p 1234
  pmu-notify stat -a -- sleep 5")]
pub struct Args {
    /// The events, with commas between them [default: the usual ones that this machine has]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Also print the counts of each interval, such as 500ms or 2s
    #[arg(short = 'I', long, value_name = "TIME", value_parser = number::duration, conflicts_with = "repeat")]
    interval: Option<Duration>,
    /// Run the command this many times, and show the mean and the spread
    #[arg(short, long, value_name = "N", value_parser = number::positive, requires = "command")]
    repeat: Option<u64>,
    /// Also save the result, for compare
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Print JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

/// What one run counted.
struct Counted {
    counts: Vec<Count>,
    missed_threads: u64,
}

/// Prints the counts since the interval before.
struct Intervals<'a> {
    events: &'a [Event],
    /// `None` for JSON.
    table: Option<Table>,
    previous: Vec<u64>,
}

impl<'a> Intervals<'a> {
    fn begin(events: &'a [Event], json: bool) -> Self {
        let names = events.iter().map(|event| format!(">{event}"));
        let headings = [">seconds".into()].into_iter().chain(names);
        let table = (!json).then(|| Table::new(headings).widths(&[9], 14));
        table.iter().for_each(output::stream);
        Intervals {
            events,
            table,
            previous: vec![0; events.len()],
        }
    }

    fn print(&mut self, elapsed: Duration, counts: &[Count]) -> Result<()> {
        #[derive(Serialize)]
        struct IntervalLine {
            seconds: f64,
            /// `None` where the counter has been evicted.
            interval: Named<Option<u64>>,
        }
        let deltas = counts
            .iter()
            .zip(&mut self.previous)
            .map(|(count, previous)| {
                let delta = count
                    .value()
                    .wrapping_sub(std::mem::replace(previous, count.value()));
                (!count.was_evicted()).then_some(delta)
            });
        let seconds = elapsed.as_secs_f64();
        output::stream(match &self.table {
            Some(table) => {
                let cells = deltas.map(|delta| delta.map_or("evicted".into(), grouped));
                table.line([format!("{seconds:.3}")].into_iter().chain(cells))
            }
            None => {
                let interval = self
                    .events
                    .iter()
                    .map(Event::to_string)
                    .zip(deltas)
                    .collect();
                render::json(&IntervalLine { seconds, interval })?
            }
        });
        Ok(())
    }
}

/// Opens as many monitors as the events need. Each takes a counter for each kind of core.
fn open(args: &Args, events: &[Event], session: &mut Session) -> Result<Vec<Opened>> {
    let limit = Info::query()?.max_counters as usize;
    let (mut monitors, mut builder, mut used) = (Vec::new(), Builder::new(), 0);
    for event in events {
        let counters = event.encodings().len();
        if used + counters > limit {
            monitors.push(session.open(&args.target, builder)?);
            (builder, used) = (Builder::new(), 0);
        }
        (builder, used) = (builder.count(event.clone()), used + counters);
    }
    monitors.push(session.open(&args.target, builder)?);
    Ok(monitors)
}

/// What `call` gives for each monitor, in the order of the events.
fn gather(
    monitors: &[Opened],
    call: fn(&Monitor) -> pmu_notify::Result<Counts>,
) -> Result<Vec<Count>> {
    let mut counts = Vec::new();
    for opened in monitors {
        counts.extend_from_slice(&call(&opened.monitor)?);
    }
    Ok(counts)
}

fn measure(
    args: &Args,
    events: &[Event],
    signals: &Signals,
    progress: &mut Progress,
    number: u64,
) -> Result<Run<Counted>> {
    let mut session = Session::new(signals, &args.target.command, args.json)?;
    session.saving(args.output.is_some());
    let monitors = open(args, events, &mut session)?;
    session.start(&monitors)?;
    let mut intervals = args.interval.map(|_| Intervals::begin(events, args.json));
    let mut due = args.interval.unwrap_or(Duration::MAX);
    loop {
        progress.show(|| match args.repeat {
            Some(runs) => format!("run {number} of {}", grouped(runs)),
            None => "counting".into(),
        });
        if !session.wait(&[], due.saturating_sub(session.elapsed()).min(TICK))? {
            break;
        }
        let now = session.elapsed();
        if let Some((intervals, length)) =
            intervals.as_mut().zip(args.interval).filter(|_| now >= due)
        {
            intervals.print(now, &gather(&monitors, Monitor::read)?)?;
            due = now + length - Duration::from_nanos((now.as_nanos() % length.as_nanos()) as u64);
        }
    }
    let (counts, elapsed) = (gather(&monitors, Monitor::stop)?, session.elapsed());
    if let Some(intervals) = &mut intervals {
        intervals.print(elapsed, &counts)?;
    }
    let missed_threads = monitors[0].monitor.stats()?.missed_threads;
    Ok(Run {
        figures: Counted {
            counts,
            missed_threads,
        },
        seconds: elapsed.as_secs_f64(),
        ending: session.finish(),
    })
}

pub fn run(args: Args) -> Result<u8> {
    args.target.chosen()?;
    let events = events::choose(&args.events, &DEFAULT_EVENTS, false)?;
    let destination = Destination::open(args.output.as_deref())?;
    let origin = Origin::now(&args.target.command);
    let signals = Signals::catch()?;

    let mut progress = Progress::new();
    let measure = |number| measure(&args, &events, &signals, &mut progress, number);
    let runs = Runs::make(args.repeat, measure)?;

    let figures = || runs.kept.iter().map(|run| &run.figures);
    let (mut doubts, mut by_event) = (runs.doubts(), Vec::new());
    for (index, name) in events.iter().map(Event::to_string).enumerate() {
        let result = EventResult::new(&Vec::from_iter(figures().map(|it| it.counts[index])));
        let problems = result.problems.iter();
        doubts.extend(problems.map(|it| accounting::problem(&name, it)));
        by_event.push((name, result));
    }
    let missed_threads = figures().map(|it| it.missed_threads).sum();
    doubts.extend(accounting::missed_threads(missed_threads));
    let results = StatResults {
        target: args.target.describe(),
        origin,
        runs: runs.kept.len() as u64,
        interrupted: runs.kept[0].ending.interrupted,
        exit_status: runs.ending.status,
        seconds: runs.seconds(),
        missed_threads,
        doubts,
        events: Named(by_event),
    };

    let json = render::json(&results)?;
    let saved = destination.map_or(Ok(()), |file| file.save(&json));
    let gap = if args.interval.is_some() { "\n" } else { "" };
    let printed = output::print(if args.json {
        json
    } else {
        gap.to_owned() + &render::counts::text(&results)
    });
    output::warn_of(&results.doubts);
    let done = saved.and(runs.outcome).and(printed);
    done.map(|()| results.exit_status)
}
