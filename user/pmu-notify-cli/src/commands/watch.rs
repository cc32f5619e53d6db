// SPDX-License-Identifier: MIT OR Apache-2.0

//! `watch`: read some files every N events.

use crate::number::{quantity, seconds};
use crate::render::{self, table::Table, text::csv_line};
use crate::results::accounting::{self, problems};
use crate::run::output::{self, cannot_read, say};
use crate::run::session::{Session, Timeout, TICK};
use crate::run::{events::Sampling, signals::Signals, target::TargetArgs, within::Within};
use crate::system;
use anyhow::{ensure, Context, Result};
use pmu_notify::private::named::Named;
use pmu_notify::{Monitor, Record, Sample, Target};
use pmu_notify_profile::perf_data::{Overflows, GUEST, NO_ADDRESS};
use pmu_notify_profile::saved::{Doubt, Doubts};
use serde::Serialize;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A reading is the start of its file, up to this many bytes.
const READING_LIMIT: u64 = 4096;

/// Every N events, read some files at once, and print them with the instruction pointer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify watch -e instructions -c 1G -f /sys/class/hwmon/hwmon0/temp1_input -- ./program
  pmu-notify watch -e page-faults -c 10k -f /proc/loadavg --csv -p 1234 > load.csv")]
pub struct Args {
    #[command(flatten)]
    sampling: Sampling,
    /// A file to read each time; repeat it for more
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print CSV; the command's output goes to standard error
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print a line of JSON for each sample; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Serialize)]
struct SampleLine<'a> {
    event: &'a str,
    event_time_ns: u64,
    read_time_ns: u64,
    cpu: u32,
    pid: u32,
    tid: u32,
    /// `None` where it is not known, as in a guest.
    ip: Option<String>,
    guest: bool,
    /// `None` where the file could not be read.
    readings: Named<Option<String>>,
}

#[derive(Serialize)]
struct Totals {
    backend: &'static str,
    failed_readings: u64,
    doubts: Doubts,
    events: Named<Overflows>,
}

fn read(path: &Path) -> io::Result<String> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let mut bytes = Vec::new();
    file.take(READING_LIMIT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().into())
}

struct Watcher<'a> {
    args: &'a Args,
    events: Vec<String>,
    files: Vec<String>,
    table: Table,
    failed_readings: u64,
    first_failure: Option<String>,
}

const COLUMNS: [&str; 7] = [
    ">event_time",
    ">read_time",
    ">cpu",
    ">pid",
    ">tid",
    ">ip",
    "event",
];

impl<'a> Watcher<'a> {
    fn new(args: &'a Args, events: Vec<String>) -> Self {
        let files: Vec<String> = args
            .files
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect();
        let headings = COLUMNS
            .into_iter()
            .map(String::from)
            .chain(files.iter().map(|file| format!(">{file}")));
        let longest = events.iter().map(String::len).max().unwrap_or(0);
        let table = Table::new(headings).widths(&[17, 17, 3, 7, 7, 18, longest], 0);
        Watcher {
            args,
            events,
            files,
            table,
            failed_readings: 0,
            first_failure: None,
        }
    }

    fn heading(&self) -> String {
        let columns = COLUMNS.into_iter().map(|name| name.trim_start_matches('>'));
        match (self.args.csv, self.args.json) {
            (true, _) => csv_line(columns.chain(self.files.iter().map(String::as_str))),
            (_, true) => String::new(),
            _ => self.table.to_string(),
        }
    }

    /// Reads the files, and makes a sample's line.
    fn line(&mut self, sample: &Sample, clock: i32) -> Result<String> {
        let mut readings = Vec::new();
        for (path, name) in self.args.files.iter().zip(&self.files) {
            let reading = read(path).inspect_err(|error| {
                self.failed_readings += 1;
                self.first_failure.get_or_insert(format!("{name}: {error}"));
            });
            readings.push((name.clone(), reading.ok()));
        }
        let line = SampleLine {
            event: &self.events[sample.event()],
            event_time_ns: sample.time(),
            read_time_ns: system::now(clock),
            cpu: sample.cpu(),
            pid: sample.pid(),
            tid: sample.tid(),
            ip: sample.has_ip().then(|| format!("{:#x}", sample.ip())),
            guest: sample.in_guest(),
            readings: Named(readings),
        };
        if self.args.json {
            return render::json(&line);
        }
        let times = [line.event_time_ns, line.read_time_ns]
            .map(seconds)
            .into_iter();
        let ids = [line.cpu, line.pid, line.tid].map(|id| id.to_string());
        let absent = if self.args.csv { "" } else { "-" };
        let readings = line
            .readings
            .0
            .into_iter()
            .map(|(_, reading)| reading.unwrap_or(absent.into()));
        let place = if line.guest { GUEST } else { NO_ADDRESS };
        let cells = times
            .chain(ids)
            .chain([line.ip.unwrap_or(place.into()), line.event.into()])
            .chain(readings);
        Ok(if self.args.csv {
            csv_line(cells)
        } else {
            self.table.line(cells)
        })
    }

    fn drain(&mut self, monitor: &Monitor) -> Result<()> {
        // Printing waits until every reading is taken, because it is slow.
        let mut lines = Vec::new();
        monitor.drain(|record| {
            if let Record::Sample(sample) = record {
                lines.push(self.line(&sample, monitor.clock()));
            }
        })?;
        if !lines.is_empty() {
            output::stream(lines.into_iter().collect::<Result<String>>()?);
        }
        Ok(())
    }
}

/// Lets this process preempt the target, if it may. Otherwise readings just come later.
fn ask_for_priority() {
    // SAFETY: zeros are a valid `sched_param`, and the pointer is to that local.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = 1;
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &parameters);
    }
}

pub fn run(args: Args) -> Result<u8> {
    args.target.chosen()?;
    for (index, path) in args.files.iter().enumerate() {
        read(path).with_context(|| cannot_read(path))?;
        ensure!(
            !args.files[..index].contains(path),
            "{} is given twice",
            path.display()
        );
    }
    let (events, builder) = args.sampling.builder()?;
    let mut watcher = Watcher::new(
        &args,
        events.iter().map(|(event, _)| event.to_string()).collect(),
    );
    let signals = Signals::catch()?;
    let is_data = args.json || args.csv;
    let mut session = Session::new(&signals, &args.target.command, is_data, args.timeout)?;
    let (builder, limit) = args.within.apply(builder, &args.target, &session)?;
    let opened = session.open(&args.target, builder.watermark(0))?;
    let monitor = &opened.monitor;
    // On whole CPUs our own work makes samples, and could then starve everything else.
    if matches!(opened.target, Target::Process(_) | Target::Thread(_)) {
        ask_for_priority();
    }
    output::print(watcher.heading())?;
    session.start([&opened])?;
    while session.wait(&[monitor.as_fd()], TICK)? {
        watcher.drain(monitor)?;
        let overflows = || accounting::overflows(monitor, monitor.stats().unwrap_or_default());
        session.progress.show(|| accounting::summary(&overflows()));
    }
    let counts = monitor.stop()?;
    watcher.drain(monitor)?;

    let ending = session.finish();
    let mut totals = Totals {
        backend: monitor.backend().name(),
        doubts: ending.doubts(),
        failed_readings: watcher.failed_readings,
        events: Named(Vec::new()),
    };
    limit
        .iter()
        .try_for_each(|limit| limit.review(monitor, &mut totals.doubts))?;
    for (index, name) in watcher.events.into_iter().enumerate() {
        let overflows = accounting::overflows(monitor, monitor.event_stats(index)?);
        say(format_args!("{name}: {}", accounting::summary(&overflows)));
        let doubts = accounting::doubts(&name, &overflows, &problems(&counts[index]));
        totals.doubts.extend(doubts);
        totals.events.0.push((name, overflows));
    }
    if let Some(failure) = watcher.first_failure {
        let readings = quantity(totals.failed_readings, "reading", "readings");
        let message = format!("{readings} failed, starting with {failure}");
        totals.doubts.add(Doubt::new("failed_readings", message));
    }
    output::warn_of(&totals.doubts);
    if args.json {
        output::print(render::json(&totals)?)?;
    }
    output::check().map(|()| ending.status)
}
