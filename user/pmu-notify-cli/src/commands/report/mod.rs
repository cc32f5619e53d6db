// SPDX-License-Identifier: MIT OR Apache-2.0

//! `report`: what a recording holds.

mod args;
#[cfg(test)]
mod tests;

pub use args::Args;

use crate::number::grouped;
use crate::render::{self, annotation, firefox, flame, pprof, top};
use crate::results::accounting;
use crate::run::destination::{self, Destination};
use crate::run::output::{self, cannot_read, warn, Progress};
use crate::run::signals::Signals;
use anyhow::{bail, ensure, Context, Result};
use pmu_notify_profile::perf_data::{Note, Overflows, Reader};
use pmu_notify_profile::saved::{Doubt, Doubts};
use pmu_notify_profile::stacks::{Annotation, Folded, KernelNames, Key};
use pmu_notify_profile::stacks::{Profile, Resolver, Sorted, Top};
use pmu_notify_profile::{printable, symbols::Kallsyms};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::Path;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    annotation: Option<Annotation>,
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

    fn text(&self, args: &Args) -> String {
        let tables = match (&self.sorted, &self.annotation) {
            (Some(sorted), _) => top::sorted(sorted),
            (_, Some(it)) => annotation::text(it, &mut warn),
            _ if args.annotate.is_some() => String::new(),
            _ => top::tables(&self.top),
        };
        format!("{}\n{tables}", self.heading())
    }
}

/// Those that the recorder saved, or that follow from the records if it saved none.
fn doubts(reader: &Reader<impl Read>, profile: &Profile) -> Doubts {
    let mut doubts = Doubts::default();
    let fault = reader.fault.as_ref();
    doubts.extend(fault.map(|it| Doubt::new("unread", format!("{it}; showing what was read"))));
    doubts.extend(reader.omissions());
    let mut note = reader.note.clone().unwrap_or_default();
    if !note.has_ended() {
        for (index, name) in reader.event_names().iter().enumerate() {
            note.doubts
                .extend(accounting::doubts(name, &profile.overflows(index), &[]));
        }
    } else if note.exit_status.is_none() {
        // The first release saved only the figures.
        accounting::find_doubts(&mut note);
    }
    doubts.extend(note.doubts.iter().cloned());
    doubts
}

fn open(path: &Path) -> Result<File> {
    if path == Path::new("-") {
        ensure!(
            !io::stdin().is_terminal(),
            "it is a terminal; pipe a recording in, or name its file"
        );
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    ensure!(
        !path.is_dir(),
        "it is a folder; name the file, or give 'perf record' no --threads or --kcore"
    );
    Ok(File::open(path)?)
}

/// Reads a whole recording. What can be read of a damaged one is kept, and its `fault` set.
fn load(
    reader: &mut Reader<&File>,
    file: &File,
    args: &Args,
    progress: &mut Progress,
) -> Result<Profile> {
    ensure!(
        reader.has_data_addresses() || !args.sort.contains(&Key::Data),
        "it has no data addresses to sort by; record with -d"
    );
    let saved = Some(file.metadata()?).filter(|it| it.is_file());
    // A pipe may block for ever, so there Ctrl-C keeps its usual meaning.
    let signals = saved.is_some().then(Signals::catch).transpose()?;
    crate::system::need_spare_files(1)?;
    let saved = saved.and_then(|it| it.modified().ok());
    Profile::read(reader, &args.wanted(), saved, |position| {
        progress.show(|| format!("read {} MB", grouped(position / 1_000_000)));
        signals.iter().all(|it| it.interruption().is_none())
    })
}

fn describe(
    args: &Args,
    note: Option<&Note>,
    resolver: &Resolver,
    (index, name): (usize, &str),
) -> Result<EventReport> {
    let top = Top::new(resolver, index, args.rows());
    let noted = note.map(|note| &note.events[index]);
    let mut overflows = match noted {
        Some(event) if note.is_some_and(Note::has_ended) => event.overflows,
        _ => resolver.profile.overflows(index),
    };
    overflows.samples = top.samples;
    let annotation = args
        .annotate
        .as_ref()
        .map(|it| Annotation::new(resolver, index, it));
    Ok(EventReport {
        name: name.into(),
        period: noted.map(|event| event.period),
        overflows,
        top,
        sorted: (!args.sort.is_empty()).then(|| Sorted::new(resolver, index, args.rows())),
        annotation: annotation.transpose()?.flatten(),
    })
}

/// Says which functions the user may have meant.
fn not_sampled(function: &str, events: &[EventReport]) -> anyhow::Error {
    let sampled = events.iter().flat_map(|event| &event.top.functions);
    let mut names = Vec::from_iter(
        sampled
            .map(|row| &*row.name)
            .filter(|it| !it.starts_with('[')),
    );
    names.sort_by_key(|name| !name.contains(function));
    names.truncate(5);
    let hint = (!names.is_empty()).then(|| format!("; try {}", names.join(", ")));
    anyhow::anyhow!(
        "no sample fell in a function named '{function}'{}",
        hint.unwrap_or_default()
    )
}

pub fn run(args: Args) -> Result<u8> {
    let path = args.file.as_ref().unwrap_or(&args.input);
    let name = if path == Path::new("-") {
        Path::new("standard input")
    } else {
        path
    };
    let kallsyms = args.kallsyms.as_ref();
    let kallsyms = kallsyms.map(|path| Kallsyms::load(path).with_context(|| cannot_read(path)));
    let kernel = KernelNames::new(kallsyms.transpose()?, &args.vmlinux)?;
    let file = open(path).with_context(|| cannot_read(name))?;
    let mut reader = Reader::new(&file).with_context(|| cannot_read(name))?;
    let exports = [&args.flame_graph, &args.firefox, &args.pprof];
    for (index, export) in exports.iter().enumerate() {
        let Some(export) = export else { continue };
        let input = if name == path {
            path
        } else {
            Path::new("/dev/stdin")
        };
        destination::refuse_to_overwrite(export, input)?;
        let is_taken = exports[..index]
            .iter()
            .any(|it| it.as_ref() == Some(export));
        ensure!(
            !is_taken,
            "{} is named for two exports; give each its own file",
            export.display()
        );
    }
    let [graph, for_firefox, for_pprof] = exports.map(|it| Destination::open(it.as_deref()));
    let (graph, for_firefox, for_pprof) = (graph?, for_firefox?, for_pprof?);

    let mut progress = Progress::new();
    let profile =
        load(&mut reader, &file, &args, &mut progress).with_context(|| cannot_read(name))?;
    let doubts = doubts(&reader, &profile);
    for doubt in doubts.iter() {
        warn(format_args!("{}: {}", name.display(), doubt.message));
    }
    let names = reader.event_names();
    let chosen = choose(&names, &profile, args.event.as_deref())?;
    ensure!(
        chosen.len() == 1 || !args.folded && graph.is_none(),
        "stacks are of one event; choose with -e from: {}",
        names.join(", ")
    );
    let resolver = Resolver::new(&profile, &chosen, kernel, args.detail(), |file| {
        progress.show(|| format!("naming {}", printable(file)));
    });
    drop(progress);
    for (file, why) in &resolver.failures {
        warn(format_args!("no symbols for {file}: {why}"));
    }

    let chosen = Vec::from_iter(chosen.into_iter().map(|index| (index, &*names[index])));
    let note = reader.note.as_ref();
    let events = chosen
        .iter()
        .map(|&event| describe(&args, note, &resolver, event));
    let report = Report {
        complete: reader.fault.is_none(),
        lost_mappings: note.map_or(0, |note| note.lost_mappings),
        mapping_gaps: note.map_or(0, |note| note.mapping_gaps),
        doubts,
        events: events.collect::<Result<_>>()?,
    };
    let is_annotated = report.events.iter().any(|it| it.annotation.is_some());
    if let Some(function) = args.annotate.as_ref().filter(|_| !is_annotated) {
        return Err(not_sampled(function, &report.events));
    }
    let sorted = report.events.iter().flat_map(|event| &event.sorted);
    BTreeSet::from_iter(sorted.flat_map(Sorted::notes))
        .iter()
        .for_each(warn);

    if let Some(file) = for_firefox {
        file.save(firefox::profile(&resolver, &chosen)?)?;
    }
    if let Some(file) = for_pprof {
        file.save(pprof::profile(&resolver, &chosen)?)?;
    }
    if args.folded || graph.is_some() {
        let (event, folded) = (&report.events[0], Folded::new(&resolver, chosen[0].0));
        if let Some(graph) = graph {
            let unit = ["sample", "samples"];
            graph.save(flame::graph(&folded, &event.name, &event.summary(), unit))?;
        }
        if args.folded {
            output::say(event.heading());
            output::print(folded.lines())?;
        }
    }
    if args.json {
        output::print(render::json(&report)?)?;
    } else if !args.folded {
        output::print(Vec::from_iter(report.events.iter().map(|it| it.text(&args))).join("\n"))?;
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
            index == 0 || profile.stacks_of(index).next().is_some() || !name.starts_with("dummy")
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
