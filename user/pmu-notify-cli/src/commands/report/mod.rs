// SPDX-License-Identifier: MIT OR Apache-2.0

//! `report`: what a recording holds.

#[cfg(test)]
mod tests;

use crate::number::{self, grouped, quantity};
use crate::render::{self, flame, top};
use crate::results::accounting;
use crate::run::destination::{self, Destination};
use crate::run::output::{self, cannot_read, warn, Progress};
use crate::run::signals::Signals;
use anyhow::{bail, Context, Result};
use pmu_notify_profile::perf_data::{Note, Overflows, Reader};
use pmu_notify_profile::saved::{Doubt, Doubts};
use pmu_notify_profile::stacks::{Folded, Key, LineFinder, Profile, Resolver, Sorted, Top};
use pmu_notify_profile::{printable, symbols::Kallsyms};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

const DEFAULT_ROWS: u64 = 15;

/// Show the top functions and addresses of a recording, its stacks, or a flame graph
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify report
  pmu-notify report -i old.data --top 5
  pmu-notify report --sort comm,srcline
  pmu-notify report --flame-graph profile.svg")]
pub struct Args {
    /// The recording, ours or perf's
    #[arg(value_name = "FILE", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// Show only this event of the recording
    #[arg(short, long)]
    event: Option<String>,
    /// Rows in each table [default: 15, or all with --json]
    #[arg(short = 'n', long, value_name = "ROWS", value_parser = number::positive)]
    top: Option<u64>,
    /// Show one table, by these keys: comm, pid, tid, cpu, dso, sym, srcline
    #[arg(
        short,
        long,
        value_name = "KEY,...",
        value_delimiter = ',',
        conflicts_with = "folded"
    )]
    sort: Vec<Key>,
    /// Print a line for each stack: "thread;outer;inner SAMPLES"
    #[arg(long, conflicts_with_all = ["json", "top"])]
    folded: bool,
    /// Also draw a flame graph
    #[arg(long, alias = "flamegraph", alias = "svg", value_name = "FILE.svg")]
    flame_graph: Option<PathBuf>,
    /// Take the kernel's symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// For srcline, take lines from this vmlinux or module; may be repeated
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Vec<PathBuf>,
    /// Accepted as in perf; the report is always plain text
    #[arg(long = "stdio")]
    _stdio: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct EventReport {
    name: String,
    period: Option<u64>,
    #[serde(flatten)]
    overflows: Overflows,
    #[serde(flatten)]
    top: Top,
    #[serde(skip_serializing_if = "Option::is_none")]
    sorted: Option<Sorted>,
}

#[derive(Serialize)]
struct Report {
    complete: bool,
    lost_mappings: u64,
    mapping_gaps: u64,
    doubts: Doubts,
    events: Vec<EventReport>,
}

impl EventReport {
    fn summary(&self) -> String {
        let period = self.period.map(|it| format!(", one every {}", grouped(it)));
        accounting::summary(&self.overflows) + &period.unwrap_or_default()
    }

    fn heading(&self) -> String {
        format!("{}: {}", printable(&self.name), self.summary())
    }

    fn text(&self) -> String {
        let tables = match &self.sorted {
            Some(sorted) => top::sorted(sorted),
            None => top::tables(&self.top),
        };
        format!("{}\n{tables}", self.heading())
    }
}

/// Reads a whole recording. What can be read of a damaged one is kept, and its `fault` set.
fn load<R: Read>(
    reader: &mut Reader<R>,
    keys: &[Key],
    go_on: impl FnMut(u64) -> bool,
) -> Result<Profile> {
    let profile = Profile::read(reader, keys, go_on)?;
    if profile.malformed > 0 {
        let records = quantity(profile.malformed, "record", "records");
        reader
            .fault
            .get_or_insert(format!("it is damaged: {records} made no sense"));
    }
    if reader.is_unfinished() {
        reader
            .fault
            .get_or_insert("its recorder did not finish".into());
    }
    Ok(profile)
}

/// Those that the recorder saved, or that follow from the records if it saved none.
fn doubts(note: Option<&Note>, fault: Option<&str>, profile: &Profile) -> Doubts {
    let mut doubts = Doubts::default();
    doubts.extend(fault.map(|it| Doubt::new("unread", format!("{it}; showing what was read"))));
    let mut note = note.cloned().unwrap_or_default();
    if !note.has_ended() {
        let found = accounting::doubts("the recording", &overall(profile), &[]);
        note.doubts
            .extend(found.into_iter().map(|it| Doubt { event: None, ..it }));
    } else if note.exit_status.is_none() {
        // The first release saved only the figures.
        accounting::find_doubts(&mut note);
    }
    doubts.extend(note.doubts.iter().cloned());
    doubts
}

/// Without the note, only the sums over all events are known.
fn overall(profile: &Profile) -> Overflows {
    Overflows {
        lost: profile.lost,
        throttled: profile.throttled,
        ..Overflows::default()
    }
}

pub fn run(args: Args) -> Result<u8> {
    let path = args.file.as_ref().unwrap_or(&args.input);
    let kallsyms = args.kallsyms.as_ref();
    let kallsyms = kallsyms.map(|path| Kallsyms::load(path).with_context(|| cannot_read(path)));
    let kallsyms = kallsyms.transpose()?;
    let by_line = args.sort.contains(&Key::Srcline);
    for image in &args.vmlinux {
        LineFinder::check_image(image)?;
    }
    if !by_line && !args.vmlinux.is_empty() {
        warn("--vmlinux gives only lines, so it has no effect without --sort srcline");
    }
    let file = File::open(path).with_context(|| cannot_read(path))?;
    let size = file.metadata()?.len();
    let mut reader = Reader::new(file).with_context(|| cannot_read(path))?;
    if let Some(graph) = &args.flame_graph {
        destination::refuse_to_overwrite(graph, path)?;
    }
    let graph = Destination::open(args.flame_graph.as_deref())?;

    // A pipe, which has no size, may block for ever, so there Ctrl-C keeps its usual meaning.
    let signals = (size > 0).then(Signals::catch).transpose()?;
    crate::system::need_spare_files(1)?;
    let mut progress = Progress::new();
    let profile = load(&mut reader, &args.sort, |position| {
        progress.show(|| format!("read {} MB", grouped(position / 1_000_000)));
        signals
            .as_ref()
            .is_none_or(|signals| signals.interruption().is_none())
    });
    drop((progress, signals));
    let profile = profile.with_context(|| cannot_read(path))?;
    let doubts = doubts(reader.note.as_ref(), reader.fault.as_deref(), &profile);
    for doubt in doubts.iter() {
        warn(format_args!("{}: {}", path.display(), doubt.message));
    }

    let names = reader.event_names();
    let chosen = choose(&names, &profile, args.event.as_deref())?;
    let mut resolver = Resolver::new(&profile, kallsyms);
    let lines = match by_line {
        true => LineFinder::new(&profile, &chosen, &mut resolver, &args.vmlinux),
        false => LineFinder::default(),
    };
    let rows = args.top.or((!args.json).then_some(DEFAULT_ROWS));
    let rows = rows.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX);
    let note = reader.note.as_ref();
    let describe = |&index: &usize| {
        let top = Top::new(&profile, index, &mut resolver, rows);
        let sort = || Sorted::new(&profile, index, &mut resolver, &lines, rows);
        let sorted = (!args.sort.is_empty()).then(sort);
        let noted = note.map(|note| &note.events[index]);
        let mut overflows = match noted {
            Some(event) if note.is_some_and(Note::has_ended) => event.overflows,
            _ => overall(&profile),
        };
        overflows.samples = top.samples;
        let (name, period) = (names[index].clone(), noted.map(|event| event.period));
        EventReport {
            name,
            period,
            overflows,
            top,
            sorted,
        }
    };
    let report = Report {
        complete: reader.fault.is_none(),
        lost_mappings: note.map_or(0, |note| note.lost_mappings),
        mapping_gaps: note.map_or(0, |note| note.mapping_gaps),
        doubts,
        events: chosen.iter().map(describe).collect(),
    };
    for (file, error) in &resolver.failures {
        warn(format_args!("no symbols for {file}: {error:#}"));
    }
    let sorted = report.events.iter().flat_map(|event| &event.sorted);
    BTreeSet::from_iter(sorted.flat_map(Sorted::notes))
        .iter()
        .for_each(warn);

    if args.folded || graph.is_some() {
        let [event] = &report.events[..] else {
            bail!(
                "stacks are of one event; choose with -e from: {}",
                names.join(", ")
            );
        };
        let folded = Folded::new(&profile, chosen[0], &mut resolver);
        if let Some(graph) = graph {
            graph.save(&flame::graph(
                &folded,
                &event.name,
                &event.summary(),
                ["sample", "samples"],
            ))?;
        }
        if args.folded {
            output::say(event.heading());
            output::print(folded.lines())?;
        }
    }
    if args.json {
        output::print(render::json(&report)?)?;
    } else if !args.folded {
        output::print(Vec::from_iter(report.events.iter().map(EventReport::text)).join("\n"))?;
    }
    Ok(u8::from(!report.complete))
}

/// The events to show: the one asked for, or all but the dummy that perf adds.
fn choose(names: &[String], profile: &Profile, wanted: Option<&str>) -> Result<Vec<usize>> {
    let matching = |test: &dyn Fn(usize, &str) -> bool| -> Vec<usize> {
        (0..names.len())
            .filter(|&index| test(index, &names[index]))
            .collect()
    };
    let Some(wanted) = wanted else {
        return Ok(matching(&|index, name| {
            index == 0 || profile.has_samples(index) || !name.starts_with("dummy")
        }));
    };
    let mut found = matching(&|_, name| name.eq_ignore_ascii_case(wanted));
    if found.is_empty() {
        found = matching(&|_, name| {
            name.split(':')
                .next()
                .is_some_and(|base| base.eq_ignore_ascii_case(wanted))
        });
    }
    if found.is_empty() {
        bail!(
            "the recording has no event '{wanted}'; choose from: {}",
            names.join(", ")
        );
    }
    Ok(found)
}
