// SPDX-License-Identifier: MIT OR Apache-2.0

//! `record`: samples into a perf.data file.

use crate::number::{decimal, grouped};
use crate::results::accounting::{self, problems};
use crate::run::context::{self, Addresses};
use crate::run::output::{self, cannot_write, say, warn};
use crate::run::session::{Opened, Session, Timeout, TICK};
use crate::run::sideband::NoRoom;
use crate::run::{destination::Unpublished, events::Sampling};
use crate::run::{signals::Signals, target::TargetArgs, within::Within};
use crate::{render, system};
use anyhow::{Context, Result};
use pmu_notify::{Builder, ErrorKind, Event, Monitor, Record, Sample};
use pmu_notify_profile::perf_data::{field, flag, Attr, Mode, Note, NotedEvent, SampleOut, Writer};
use pmu_notify_profile::saved::Doubt;
use pmu_notify_profile::{printable, procfs};
use std::os::fd::AsFd;
use std::path::PathBuf;

/// It holds more samples than perf's 512 KiB, though ours are longer.
const RING_SIZE: u32 = 1 << 20;
/// With more CPUs, each ring has a smaller share of the samples, and all would take much memory.
const MOST_LARGE_RINGS: usize = 64;
/// With the ring of mappings, it fits in what perf lets any user lock for each CPU.
const SMALL_RING_SIZE: u32 = 128 << 10;

/// Sample into a perf.data file, for report or for perf's own tools
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify record -- ./program
  pmu-notify record -e page-faults -c 1 -g -o faults.data -- ./program
  pmu-notify record -e cache-misses -g --within vfs_read -- ./program
  pmu-notify record -e cycles -c 2M -a -- sleep 10")]
pub struct Args {
    #[command(flatten)]
    sampling: Sampling,
    /// Record call stacks; programs need frame pointers
    #[arg(short = 'g', long)]
    stacks: bool,
    /// The same, as perf spells it
    #[arg(long, value_name = "fp", value_parser = call_graph)]
    call_graph: Option<()>,
    /// Record data addresses, for 'report --sort data'
    #[arg(short, long)]
    data: bool,
    /// Where to write; an earlier file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Print the summary as JSON; the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    target: TargetArgs,
}

/// Accepts the one way of perf's to find stacks that the module has.
fn call_graph(text: &str) -> Result<(), String> {
    const REMEDY: &str = "build with -fno-omit-frame-pointer and use fp, or use perf record";
    let text = text.trim().to_lowercase();
    Err(match text.split(',').next().unwrap_or_default() {
        _ if text == "fp" => return Ok(()),
        "fp" => "fp takes no settings; write it alone, or use perf record".into(),
        "dwarf" => format!("samples hold no registers or copy of the stack to unwind; {REMEDY}"),
        "lbr" => format!("the module does not read the CPU's branch records; {REMEDY}"),
        _ => "write fp, which follows frame pointers".into(),
    })
}

/// An event as the file describes it.
fn attr(args: &Args, event: &Event, period: u64, clock: i32) -> Attr {
    let encoding = event.encodings()[0];
    let bit = |set: bool, bit: u64| if set { bit } else { 0 };
    Attr {
        // perf refuses a tracepoint without its field formats, and we record none of its fields.
        kind: match encoding.type_ {
            Attr::TYPE_TRACEPOINT => Attr::TYPE_RAW,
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
        mode: match (sample.has_ip(), sample.in_kernel()) {
            (true, true) => Mode::Kernel,
            (true, false) => Mode::User,
            _ if sample.in_guest() => Mode::Guest,
            _ => Mode::Unknown,
        },
        exact: sample.is_exact(),
        ..SampleOut::default()
    }
}

/// Moves the samples into the file, and ends a round.
fn drain(args: &Args, monitor: &Monitor, writer: &mut Writer) -> Result<()> {
    let clock = monitor.clock();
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

/// Opens the monitor and its context, with smaller rings if the two would lock too much memory.
fn open(
    args: &Args,
    builder: Builder,
    addresses: Addresses,
    session: &mut Session,
) -> Result<(Opened, context::Context)> {
    let mut attempt = |builder| -> Result<_> {
        let opened = session.open(&args.target, builder)?;
        let context = context::Context::open(&opened, addresses)?;
        Ok((opened, context))
    };
    if args.sampling.has_buffer_size() {
        return attempt(builder);
    }
    let is_small = system::possible_cpus()?.len() <= MOST_LARGE_RINGS;
    let large = is_small.then(|| builder.clone().ring_size(RING_SIZE));
    for builder in large.into_iter().chain([builder.clone()]) {
        let kind = |error: &anyhow::Error| error.downcast_ref().map(pmu_notify::Error::kind);
        match attempt(builder) {
            Err(error) if kind(&error) == Some(ErrorKind::MemoryLock) || error.is::<NoRoom>() => {}
            opened => return opened,
        }
    }
    attempt(builder.ring_size(SMALL_RING_SIZE))
}

pub fn run(mut args: Args) -> Result<u8> {
    args.stacks |= args.call_graph.is_some();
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
    let mut session = Session::new(&signals, &args.target.command, args.json, args.timeout)?;
    let (builder, limit) = args.within.apply(builder, &args.target, &session)?;
    let addresses = Addresses {
        kernel: in_kernel,
        data: args.data,
    };
    let (opened, mut context) = open(&args, builder, addresses, &mut session)?;
    let monitor = &opened.monitor;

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
        backend: Some(monitor.backend().to_string()),
        within: limit.as_ref().map(|limit| limit.name.clone()),
        epoch_us: Some(epoch_us(monitor.clock())),
        pid_namespace: procfs::in_pid_namespace(),
        ..Note::default()
    };
    system::need_spare_files(1)?;
    if context.kernel.is_hidden() && in_kernel {
        let message =
            "kernel addresses are hidden, so they have no names; set kernel.kptr_restrict below 2";
        note.doubts.add(Doubt::new("hidden_kernel", message));
    }
    output::warn_of(&note.doubts);
    let told = note.doubts.iter().count();
    let writer = Writer::new(file, attrs.collect(), &note, accounting::growth(&note));
    let mut writer = writer.with_context(|| cannot_write(path))?;
    context.describe(&opened, &mut writer);
    // As one among a thousand busy threads, it would wait for its turn until the rings were full.
    system::raise_priority();
    session.start([&opened])?;
    destination.publish()?;

    while !writer.failed() {
        let sources: Vec<_> = context.sources().chain([monitor.as_fd()]).collect();
        if !session.wait(&sources, TICK)? {
            break;
        }
        context.drain(&mut writer, false);
        drain(&args, monitor, &mut writer)?;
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
    context.drain(&mut writer, true);
    drain(&args, monitor, &mut writer)?;

    for (index, event) in note.events.iter_mut().enumerate() {
        event.count = counts[index].value();
        event.problems = problems(&counts[index]);
        event.overflows = accounting::overflows(monitor, monitor.event_stats(index)?);
    }
    note.lost_mappings = context
        .sideband
        .lost()
        .context("cannot count the lost mappings")?;
    note.mapping_gaps = context.sideband.gaps;
    let ending = session.finish();
    note.exit_status = Some(ending.status);
    note.doubts.extend(ending.doubts().iter().cloned());
    accounting::find_doubts(&mut note);
    limit
        .iter()
        .try_for_each(|limit| limit.review(monitor, &mut note.doubts))?;
    let size = megabytes(writer.size());
    let finished = writer.finish(&mut note, &system::machine());

    for event in &note.events {
        let summary = accounting::summary(&event.overflows);
        say(format_args!("{}: {summary}", printable(&event.name)));
    }
    note.doubts
        .iter()
        .skip(told)
        .for_each(|it| warn(&it.message));
    if finished.is_ok() {
        say(format_args!(
            "Wrote {size} to {}",
            printable(&path.to_string_lossy())
        ));
    }
    if args.json {
        output::stream(render::json(&note)?);
    }
    finished.with_context(|| {
        format!(
            "{} beyond {size}, which can still be read",
            cannot_write(path)
        )
    })?;
    output::check().map(|()| ending.status)
}

/// When a clock read 0, in microseconds since 1970.
fn epoch_us(clock: i32) -> u64 {
    let elapsed = system::now(clock);
    system::now(libc::CLOCK_REALTIME).saturating_sub(elapsed) / 1000
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", decimal(bytes as f64 / 1e6))
}

#[cfg(test)]
mod tests {
    use super::call_graph;

    #[test]
    fn only_frame_pointers_give_a_call_graph() {
        assert_eq!(call_graph("fp"), Ok(()));
        for (text, words) in [
            ("dwarf", "-fno-omit-frame-pointer"),
            ("dwarf,8192", "copy of the stack"),
            ("lbr", "branch records"),
            ("fp,32", "alone"),
            ("", "write fp"),
        ] {
            assert!(call_graph(text).unwrap_err().contains(words), "{text}");
        }
    }
}
