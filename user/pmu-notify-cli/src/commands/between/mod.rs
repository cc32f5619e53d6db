// SPDX-License-Identifier: MIT OR Apache-2.0

//! `between`: the distribution of counter deltas in a region of kernel code.

mod histogram;
mod lines;
mod results;

use crate::events::{self, explain, Buffer};
use crate::number::{self, quantity};
use crate::output::{self, warn, Destination};
use crate::session::{Session, TICK};
use crate::signals::Signals;
use crate::target::{self, Cpus};
use crate::text::printable;
use anyhow::{ensure, Result};
use lines::Lines;
use pmu_notify::{Builder, Count, Event, Monitor, Region, Regions, Target};
use results::RegionResult;
use serde::Serialize;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;

const DEFAULT_RING_SIZE: u32 = 256 << 10;

/// Measure each pass through a kernel function, a marked region, or from one point to another
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify between vfs_read -e instructions -- md5sum /etc/passwd
  pmu-notify between irq:softirq_entry irq:softirq_exit --histogram -a -- sleep 5
  pmu-notify between my_region -o before.json -p 1234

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
    /// Also save the result, for compare
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Print JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    /// The region is a marker whose module may load later
    #[arg(long, conflicts_with = "second")]
    wait: bool,
    /// A second A before B nests; by default it abandons the first pass
    #[arg(long, requires = "second")]
    recursive: bool,
    /// The tasks to make room for that are asleep in mid-pass [default: 4096]
    #[arg(long, value_name = "N", value_parser = number::positive)]
    max_sleepers: Option<u64>,
    /// Only the passes of this process and its descendants
    #[arg(short, long, value_parser = target::id, conflicts_with = "all_cpus", help_heading = "Target")]
    pid: Option<u32>,
    /// Only the passes on these CPUs, such as 0,2-5
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = target::cpus, help_heading = "Target")]
    cpus: Option<Cpus>,
    /// The passes of every task
    #[arg(short, long, help_heading = "Target")]
    all_cpus: bool,
    /// The command to measure. With another target, it only sets how long to measure
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments, help_heading = "Target")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Results {
    target: String,
    seconds: f64,
    interrupted: bool,
    exit_status: u8,
    lost_lines: u64,
    regions: [RegionResult; 1],
}

impl Args {
    fn region(&self) -> Result<Region> {
        let region = match &self.second {
            Some(second) => {
                Region::between(self.first.trim(), second.trim()).recursive(self.recursive)
            }
            None if self.wait => Region::marker(self.first.trim()).wait(true),
            None => Region::named(self.first.trim()).map_err(explain)?,
        };
        Ok(region.record(self.passes))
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

        let sleepers = self
            .max_sleepers
            .map_or(0, |tasks| tasks.try_into().unwrap_or(u32::MAX));
        let mut regions = Regions::new().region(region).max_sleepers(sleepers);
        if let Some(pid) = self.pid {
            target::check_process(pid)?;
            session.end_with(&Target::Process(pid))?;
            regions = regions.process(pid).descendants(true);
        } else if let Some(pid) = session.command_pid().filter(|_| self.measures_command()) {
            regions = regions.process(pid).descendants(true).on_exec(true);
        }
        monitor.attach(&regions).map_err(explain)?;
        Ok(monitor)
    }
}

fn measure(args: &Args, events: &[Event], signals: &Signals) -> Result<Results> {
    let region = args.region()?;
    let name = region.to_string();
    let mut session = Session::new(signals, &args.command, args.json)?;
    session.saving(args.output.is_some() || args.svg.is_some());
    let monitor = args.open(&mut session, events, region)?;
    let mut lines = args
        .passes
        .then(|| Lines::begin(events, args.json))
        .transpose()?;
    monitor.start()?;
    session.release()?;
    let sources: Vec<_> = args.passes.then(|| monitor.as_fd()).into_iter().collect();
    while session.wait(&sources, TICK)? {
        lines
            .iter_mut()
            .try_for_each(|lines| lines.drain(&monitor))?;
        let passes = || {
            monitor
                .distribution(0, 0)
                .map_or(0, |values| values.passes())
        };
        session
            .progress
            .show(|| quantity(passes(), "pass", "passes"));
    }
    if monitor.stop()?.iter().any(Count::is_incomplete) {
        warn("a CPU came online meanwhile, and its first passes may be in no figure");
    }
    let seconds = session.elapsed().as_secs_f64();
    lines
        .iter_mut()
        .try_for_each(|lines| lines.drain(&monitor))?;
    Ok(Results {
        target: args.describe_target(),
        seconds,
        interrupted: session.interrupted() && !args.command.is_empty(),
        lost_lines: lines.map_or(0, |lines| lines.lost),
        regions: [RegionResult::read(&monitor, name, events)?],
        exit_status: session.finish(),
    })
}

fn text(args: &Args, region: &RegionResult) -> String {
    let gap = if args.passes { "\n" } else { "" };
    let mut text = format!("{gap}{}: {}\n", printable(&region.name), region.summary());
    if region
        .events
        .0
        .iter()
        .any(|(_, deltas)| deltas.min.is_some())
    {
        text += &format!("\n{}", region.table());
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
    let destination = args.output.as_deref().map(Destination::open).transpose()?;
    let picture = args.svg.as_deref().map(Destination::open).transpose()?;
    let signals = Signals::catch()?;
    let results = measure(&args, &events, &signals)?;

    let [region] = &results.regions;
    let json = output::json(&results)?;
    let saved = destination.map_or(Ok(()), |file| file.save(&json));
    let drawn = picture.map_or(Ok(()), |file| file.save(&histogram::picture(region)));
    let printed = output::print(if args.json { json } else { text(&args, region) });
    region.advise();
    if region.passes == 0 && args.measures_command() {
        warn("the command made no pass; -a measures every task, and inlined calls are never seen");
    }
    if results.lost_lines > 0 {
        let lines = quantity(results.lost_lines, "line was", "lines were");
        warn(format_args!(
            "{lines} lost, though not from the figures; raise --buffer-size"
        ));
    }
    saved.and(drawn).and(printed).map(|()| results.exit_status)
}
