// SPDX-License-Identifier: MIT OR Apache-2.0

//! `between`: the distribution of counter deltas in a region of kernel code.

mod lines;
mod user_space;

use crate::number::{self, grouped, quantity, Cpus};
use crate::render::region::{figures, summary};
use crate::render::{self, histogram};
use crate::results::origin::Origin;
use crate::results::region::{BetweenResults, RegionResult};
use crate::run::events::{self, explain, Buffer};
use crate::run::output::{self, warn, Progress};
use crate::run::repeat::{Run, Runs};
use crate::run::session::{Session, TICK};
use crate::run::{child::find_program, destination::Destination, signals::Signals, target};
use anyhow::{anyhow, ensure, Context, Result};
use lines::Lines;
use pmu_notify::{Builder, Count, ErrorKind, Event, Monitor, Region, Regions, Target};
use pmu_notify_profile::printable;
use pmu_notify_profile::saved::Doubt;
use std::ffi::OsString;
use std::fs;
use std::os::fd::AsFd;
use std::path::PathBuf;

const DEFAULT_RING_SIZE: u32 = 256 << 10;

/// Measure each pass through a kernel function, a marked region, or from one point to another
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify between vfs_read -e instructions -- md5sum /etc/passwd
  pmu-notify between irq:softirq_entry irq:softirq_exit --histogram -a -- sleep 5
  pmu-notify between my_region -p 1234
  pmu-notify between vfs_read -r 10 -o before.json -- ./workload

With no command and no target, it measures every task until Ctrl-C.")]
pub struct Args {
    /// A function, a region that 'list' shows, or the first point
    #[arg(value_name = "FUNCTION|REGION|A")]
    first: String,
    /// The second point. A point is symbol[+offset], module:symbol or a tracepoint
    #[arg(value_name = "B")]
    second: Option<String>,
    /// The events, with commas between them [default: instructions,cycles]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Also print a histogram of each event
    #[arg(long, conflicts_with = "json")]
    histogram: bool,
    /// Also draw the histograms
    #[arg(long, value_name = "FILE.svg")]
    svg: Option<PathBuf>,
    /// Also print a line for every pass and every mark
    #[arg(long)]
    passes: bool,
    #[command(flatten)]
    buffer: Buffer,
    /// Run the command this many times, so that compare can tell noise from change
    #[arg(short, long, value_name = "N", value_parser = number::positive, requires = "command")]
    repeat: Option<u64>,
    /// Also save the result, for compare
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Print JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    /// The region is a function, even if a marker has the same name
    #[arg(long, conflicts_with_all = ["second", "wait"])]
    function: bool,
    /// The region is a marker whose module may load later
    #[arg(long, conflicts_with = "second")]
    wait: bool,
    /// A second A before B nests; by default it abandons the first pass
    #[arg(long, requires = "second")]
    recursive: bool,
    /// The tasks to make room for that are asleep in mid-pass [default: 4096]
    #[arg(long, value_name = "N", value_parser = number::room)]
    max_sleepers: Option<u32>,
    /// Only the passes of this process and its descendants
    #[arg(short, long, value_parser = target::id, conflicts_with = "all_cpus", help_heading = "Target")]
    pid: Option<u32>,
    /// Only the passes on these CPUs, such as 0,2-5
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = number::cpus, help_heading = "Target")]
    cpus: Option<Cpus>,
    /// The passes of every task
    #[arg(short, long, help_heading = "Target")]
    all_cpus: bool,
    /// The command to measure. With another target, it only sets how long to measure
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments, help_heading = "Target")]
    command: Vec<OsString>,
}

/// What one run gathered.
struct Gathered {
    region: RegionResult,
    missed_a_cpu: bool,
}

impl Args {
    fn region(&self) -> Result<Region> {
        let first = self.first.trim();
        let region = match &self.second {
            Some(second) => Region::between(first, second.trim()).recursive(self.recursive),
            None if self.wait => Region::marker(first).wait(true),
            None if self.function => Region::function(first),
            None => Region::named(first).map_err(explain)?,
        };
        if !self.wait && region.hides_function() {
            warn(format_args!(
                "{first} is both a marked region and a function; this measures the region, and \
                 --function the function"
            ));
        }
        Ok(region.record(self.passes))
    }

    /// Puts a refusal of the region in words, with what only the command knows.
    fn explain(&self, error: pmu_notify::Error) -> anyhow::Error {
        let names = [&self.first].into_iter().chain(&self.second);
        let at_fault = |name: &&str| {
            error.kind() == ErrorKind::UnknownPoint
                && error.reason().starts_with(&format!("{name:?}: no "))
        };
        let Some(name) = names.map(|name| name.trim()).find(at_fault) else {
            return explain(error);
        };
        let program = match (self.pid, self.command.first()) {
            (Some(pid), _) => fs::read_link(format!("/proc/{pid}/exe")).ok(),
            (None, command) => command.and_then(|it| find_program(it)).map(|found| found.0),
        };
        match user_space::owner(name, program.as_deref()) {
            Some(owner) => anyhow!(
                "{name:?}: {owner} has this in user space, and between measures only kernel code; \
                 'pmu-notify record' shows where a program spends its events"
            ),
            None => explain(error),
        }
    }

    fn measures_command(&self) -> bool {
        !self.command.is_empty() && self.pid.is_none() && self.cpus.is_none() && !self.all_cpus
    }

    fn describe_target(&self) -> String {
        match (self.pid, &self.cpus) {
            _ if self.measures_command() => target::command_line(&self.command),
            (Some(pid), Some(cpus)) => format!("process {pid} on {cpus}"),
            (Some(pid), None) => format!("process {pid}"),
            (None, Some(cpus)) => cpus.to_string(),
            (None, None) => "all CPUs".into(),
        }
    }

    /// Opens a monitor and gives it the region.
    fn open(&self, session: &mut Session, events: &[Event], region: Region) -> Result<Monitor> {
        let mut builder = events.iter().cloned().fold(Builder::new(), Builder::count);
        if self.passes {
            builder = builder.ring_size(self.buffer.size()?.unwrap_or(DEFAULT_RING_SIZE));
        }
        let cpus = self
            .cpus
            .as_ref()
            .map_or(Target::AllCpus, |cpus| Target::Cpus(cpus.0.clone()));
        let monitor = builder.target(cpus).open().map_err(explain)?;

        let sleepers = self.max_sleepers.unwrap_or(0);
        let mut regions = Regions::new().region(region).max_sleepers(sleepers);
        if let Some(pid) = self.pid {
            target::check_process(pid)?;
            session.end_with(&Target::Process(pid))?;
            regions = regions.process(pid).descendants(true);
        } else if let Some(pid) = session.command_pid().filter(|_| self.measures_command()) {
            regions = regions.process(pid).descendants(true).on_exec(true);
        }
        monitor
            .attach(&regions)
            .map_err(|error| self.explain(error))?;
        Ok(monitor)
    }
}

/// What the runs of one `between` share.
struct Runner<'a> {
    args: &'a Args,
    events: &'a [Event],
    signals: &'a Signals,
    region: Region,
    lines: Option<Lines<'a>>,
    progress: Progress,
}

impl Runner<'_> {
    fn run(&mut self, number: u64) -> Result<Run<Gathered>> {
        let (args, events) = (self.args, self.events);
        let mut session = Session::new(self.signals, &args.command, args.json)?;
        session.saving(args.output.is_some() || args.svg.is_some());
        let monitor = args.open(&mut session, events, self.region.clone())?;
        if args.passes && self.lines.is_none() {
            self.lines = Some(Lines::begin(events, args.json));
        }
        let lines = &mut self.lines;
        lines.iter_mut().try_for_each(|it| it.follow(&monitor))?;
        monitor.start()?;
        session.release()?;
        let sources: Vec<_> = args.passes.then(|| monitor.as_fd()).into_iter().collect();
        loop {
            self.progress.show(|| {
                let passes = monitor.distribution(0, 0).map_or(0, |it| it.passes());
                let passes = quantity(passes, "pass", "passes");
                match args.repeat {
                    Some(runs) => format!("run {number} of {}: {passes}", grouped(runs)),
                    None => passes,
                }
            });
            if !session.wait(&sources, TICK)? {
                break;
            }
            lines.iter_mut().try_for_each(|it| it.drain(&monitor))?;
        }
        let seconds = session.elapsed().as_secs_f64();
        let missed_a_cpu = monitor.stop()?.iter().any(Count::is_incomplete);
        lines.iter_mut().try_for_each(|it| it.drain(&monitor))?;
        let region = RegionResult::read(&monitor, self.region.to_string(), events)?;
        Ok(Run {
            figures: Gathered {
                region,
                missed_a_cpu,
            },
            seconds,
            ending: session.finish(),
        })
    }

    /// Makes every run. An error in one but the first comes beside the results of those before it.
    fn run_all(mut self) -> Result<(BetweenResults, Result<()>)> {
        let origin = Origin::now(&self.args.command);
        let runs = Runs::make(self.args.repeat, |number| self.run(number))?;
        let mut doubts = runs.doubts();
        if runs.kept.iter().any(|run| run.figures.missed_a_cpu) {
            let message = "a CPU came online meanwhile, and its first passes may be in no figure";
            doubts.add(Doubt::new("cpu_online", message));
        }
        let (count, seconds) = (runs.kept.len() as u64, runs.seconds());
        let regions = runs.kept.into_iter().map(|run| run.figures.region);
        let region = RegionResult::sum(regions.collect()).context("there was no run")?;
        doubts.extend(region.doubts());
        let lost_lines = self.lines.map_or(0, |lines| lines.lost);
        if lost_lines > 0 {
            let lines = quantity(lost_lines, "line was", "lines were");
            let message = format!("{lines} lost, though not from the figures; raise --buffer-size");
            doubts.add(Doubt::new("lost_lines", message));
        }
        let results = BetweenResults {
            target: self.args.describe_target(),
            origin,
            runs: count,
            seconds,
            interrupted: runs.ending.interrupted,
            exit_status: runs.ending.status,
            lost_lines,
            doubts,
            regions: [region],
        };
        Ok((results, runs.outcome))
    }
}

fn text(args: &Args, region: &RegionResult) -> String {
    let gap = if args.passes { "\n" } else { "" };
    let mut text = format!("{gap}{}: {}\n", printable(&region.name), summary(region));
    if region.events.0.iter().any(|(_, it)| it.min.is_some()) {
        text += &format!("\n{}", figures(region));
        for (event, deltas) in region.events.0.iter().filter(|_| args.histogram) {
            text += &format!("\n{}", histogram::table(event, deltas));
        }
    }
    text
}

pub fn run(args: Args) -> Result<u8> {
    ensure!(
        args.passes || args.buffer.size()?.is_none(),
        "--buffer-size is for --passes"
    );
    ensure!(
        args.svg.is_none() || args.svg != args.output,
        "--svg and -o name the same file"
    );
    let events = events::choose(&args.events, &["instructions", "cycles"], false)?;
    let destination = Destination::open(args.output.as_deref())?;
    let picture = Destination::open(args.svg.as_deref())?;
    let signals = Signals::catch()?;
    let runner = Runner {
        args: &args,
        events: &events,
        signals: &signals,
        region: args.region()?,
        lines: None,
        progress: Progress::new(),
    };
    let (results, outcome) = runner.run_all()?;

    let [region] = &results.regions;
    let json = render::json(&results)?;
    let saved = destination.map_or(Ok(()), |file| file.save(&json));
    let drawn = picture.map_or(Ok(()), |file| file.save(&histogram::picture(region)));
    let printed = output::print(if args.json { json } else { text(&args, region) });
    output::warn_of(&results.doubts);
    if region.passes == 0 && region.missed == 0 && args.measures_command() {
        warn("the command made no pass; -a measures every task, and inlined calls are never seen");
    }
    let done = saved.and(drawn).and(outcome).and(printed);
    done.map(|()| results.exit_status)
}
