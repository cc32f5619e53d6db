// SPDX-License-Identifier: MIT OR Apache-2.0

//! `record`: samples into a perf.data file.

mod existing;
mod sideband;

use crate::accounting::{problems, warn_of_lost_mappings, warn_of_problems};
use crate::events::Sampling;
use crate::number::{decimal, grouped};
use crate::output::{self, cannot_write, say, warn, Unpublished};
use crate::perf_data::{field, Note, NotedEvent, SampleOut, Writer};
use crate::perf_event::{self, flag, Attr};
use crate::session::{Session, TICK};
use crate::signals::Signals;
use crate::system;
use crate::target::TargetArgs;
use crate::text::printable;
use anyhow::{Context, Result};
use pmu_notify::{Event, Monitor, Record, Sample};
use sideband::Sideband;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

/// How often to look for modules that have been loaded.
const MODULE_SCAN: Duration = Duration::from_secs(1);

/// Sample into a perf.data file, for report or for perf's own tools
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify record -- ./program
  pmu-notify record -e page-faults -c 1 -g -o faults.data -- ./program
  pmu-notify record -e cycles -c 2M -a -- sleep 10")]
pub struct Args {
    #[command(flatten)]
    sampling: Sampling,
    /// Record call stacks; programs need frame pointers
    #[arg(short = 'g', long)]
    stacks: bool,
    /// Record data addresses, for 'perf script -F addr'
    #[arg(short, long)]
    data: bool,
    /// Where to write; an earlier file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Print the summary as JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

/// An event as the file describes it.
fn attr(args: &Args, event: &Event, period: u64, clock: i32) -> Attr {
    let encoding = event.encodings()[0];
    let bit = |set: bool, bit: u64| if set { bit } else { 0 };
    Attr {
        // perf refuses a tracepoint without its field formats, and we record none of its fields.
        kind: match encoding.type_ {
            perf_event::TYPE_TRACEPOINT => perf_event::TYPE_RAW,
            other => other,
        },
        config: [encoding.config, encoding.config1, encoding.config2],
        period,
        sample_type: field::BASIC
            | bit(args.data, field::ADDR)
            | bit(args.stacks, field::CALLCHAIN),
        flags: flag::SAMPLE_ID_ALL
            | flag::USE_CLOCKID
            | flag::COMM_EXEC
            | bit(encoding.exclude_user, flag::EXCLUDE_USER)
            | bit(encoding.exclude_kernel, flag::EXCLUDE_KERNEL)
            | bit(encoding.exclude_hv, flag::EXCLUDE_HV)
            | (u64::from(encoding.precise_ip) << flag::PRECISE_SHIFT),
        bp_type: encoding.bp_type,
        clock,
        ..Attr::default()
    }
}

#[inline(always)]
fn basic_fields<'a>(sample: &Sample) -> SampleOut<'a> {
    SampleOut {
        event: sample.event(),
        ip: sample.ip(),
        pid: sample.pid(),
        tid: sample.tid(),
        time: sample.time(),
        cpu: sample.cpu(),
        kernel: sample.in_kernel(),
        exact: sample.is_exact(),
        ..SampleOut::default()
    }
}

/// Moves one round of records into the file.
fn drain(args: &Args, monitor: &Monitor, sideband: &Sideband, writer: &mut Writer) -> Result<()> {
    let clock = monitor.clock();
    sideband.drain(writer);
    // Two loops, so that the usual one does no work for the optional fields.
    if args.stacks || args.data {
        monitor.drain(|record| match record {
            Record::Sample(sample) => writer.sample(&SampleOut {
                address: sample.addr().unwrap_or(0),
                kernel_stack: sample.kernel_stack(),
                user_stack: sample.user_stack(),
                ..basic_fields(&sample)
            }),
            Record::Lost(count) => writer.lost(count, system::now(clock)),
            _ => {}
        })?;
    } else {
        monitor.drain(|record| match record {
            Record::Sample(sample) => writer.basic_sample(&basic_fields(&sample)),
            Record::Lost(count) => writer.lost(count, system::now(clock)),
            _ => {}
        })?;
    }
    writer.finish_round();
    Ok(())
}

pub fn run(args: Args) -> Result<u8> {
    args.target.chosen()?;
    let (events, builder) = args.sampling.builder()?;
    let in_kernel = events
        .iter()
        .any(|(event, _)| !event.encodings()[0].exclude_kernel);
    let builder = builder
        .addr(args.data)
        .user_stack(args.stacks)
        .kernel_stack(args.stacks && in_kernel);

    let signals = Signals::catch()?;
    let mut session = Session::new(&signals, &args.target.command, args.json)?;
    let opened = session.open(&args.target, builder)?;
    let monitor = &opened.monitor;
    let sideband = Sideband::open(&opened.target, opened.on_exec, monitor.clock())?;

    let path = &args.output;
    let (destination, file) = Unpublished::open(path)?;
    let attrs = events
        .iter()
        .map(|(event, period)| attr(&args, event, *period, monitor.clock()));
    let noted = |(event, period): &(Event, u64)| NotedEvent {
        name: event.to_string(),
        period: *period,
        ..NotedEvent::default()
    };
    let mut note = Note {
        events: events.iter().map(noted).collect(),
        ..Note::default()
    };
    let mut writer =
        Writer::new(file, attrs.collect(), &note).with_context(|| cannot_write(path))?;
    let mut modules = existing::Modules::default();
    if !existing::kernel(&mut writer) && in_kernel {
        warn("kernel addresses are hidden, so they will have no names; set kernel.kptr_restrict below 2");
    }
    modules.update(&mut writer);
    match (session.command_pid(), opened.on_exec) {
        (Some(pid), true) => writer.thread(pid, pid, b"exec"),
        _ => existing::processes(&mut writer, &opened.target),
    }
    session.start(&opened)?;
    destination.publish()?;

    let sources: Vec<_> = sideband.sources().chain([monitor.as_fd()]).collect();
    let mut next_scan = MODULE_SCAN;
    while !writer.failed() && session.wait(&sources, TICK)? {
        drain(&args, monitor, &sideband, &mut writer)?;
        if in_kernel && session.elapsed() >= next_scan {
            modules.update(&mut writer);
            next_scan = session.elapsed() + MODULE_SCAN;
        }
        session.progress.show(|| {
            let stats = monitor.stats().unwrap_or_default();
            format!(
                "{} samples, {} lost, {}",
                grouped(stats.recorded),
                grouped(stats.lost),
                megabytes(writer.size())
            )
        });
    }
    let counts = monitor.stop()?;
    modules.update(&mut writer);
    drain(&args, monitor, &sideband, &mut writer)?;

    for (index, event) in note.events.iter_mut().enumerate() {
        event.count = counts[index].value();
        event.problems = problems(&counts[index])
            .into_iter()
            .map(String::from)
            .collect();
        event.overflows = monitor.event_stats(index)?.into();
    }
    note.lost_mappings = sideband.lost().context("cannot count the lost mappings")?;
    note.complete = true;
    let size = writer.size();
    let finished = writer.finish(&mut note, &system::Machine::this());
    for event in &note.events {
        say(format_args!(
            "{}: {}",
            printable(&event.name),
            event.overflows
        ));
        warn_of_problems(&event.name, &event.problems);
    }
    finished.with_context(|| {
        format!(
            "{} beyond {}, which can still be read",
            cannot_write(path),
            megabytes(size)
        )
    })?;
    note.events
        .iter()
        .for_each(|event| event.overflows.advise());
    warn_of_lost_mappings(note.lost_mappings);
    say(format_args!(
        "Wrote {} to {}",
        megabytes(size),
        printable(&path.to_string_lossy())
    ));
    if args.json {
        output::print(output::json(&note)?)?;
    }
    Ok(session.finish())
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", decimal(bytes as f64 / 1e6))
}
