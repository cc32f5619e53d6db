// SPDX-License-Identifier: MIT OR Apache-2.0

//! `list`: what this machine can measure.

use crate::number::quantity;
use crate::render::{self, table::Table};
use crate::run::output::{self, say};
use anyhow::Result;
use pmu_notify::{Category, ErrorKind, Event, Marker, Support};
use serde::Serialize;

/// List the events that this machine can really count and sample, and the regions in its kernel
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify list
  pmu-notify list cache
  pmu-notify list sched:")]
pub struct Args {
    /// Show only what has this in its name or kind, tracepoints included
    #[arg(value_name = "TEXT")]
    filter: Option<String>,
    /// Print JSON, tracepoints included
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct EventRow {
    name: String,
    kind: &'static str,
    sample: bool,
}

#[derive(Serialize)]
struct RegionRow {
    name: String,
    module: Option<String>,
}

#[derive(Serialize)]
struct Listing {
    events: Vec<EventRow>,
    regions: Vec<RegionRow>,
}

fn kind(event: &Event) -> &'static str {
    match event.category() {
        Category::Hardware => "hardware",
        Category::Cache => "cache",
        Category::Software => "software",
        Category::Tracepoint => "tracepoint",
        Category::Breakpoint => "breakpoint",
        _ => "pmu",
    }
}

/// Tries an event. If kernel mode is closed to the caller, it tries user mode.
fn try_event(event: &Event) -> Option<EventRow> {
    let closed = [ErrorKind::KernelModeDenied, ErrorKind::Lockdown];
    let (name, support) = match event.probe() {
        Err(error) if closed.contains(&error.kind()) => {
            (event.user_only().to_string(), event.user_only().probe())
        }
        support => (event.to_string(), support),
    };
    Some(EventRow {
        name,
        kind: kind(event),
        sample: support.ok()? == Support::Sample,
    })
}

fn events(wanted: impl Fn(&str, &str) -> bool) -> Vec<EventRow> {
    let mut all = Event::list();
    all.retain(|event| wanted(event.name(), kind(event)));
    all.sort_by_key(Event::category);
    let (tracepoints, others): (Vec<_>, Vec<_>) = all
        .iter()
        .partition(|event| event.category() == Category::Tracepoint);
    let mut rows: Vec<EventRow> = others.into_iter().filter_map(try_event).collect();
    // There are thousands, and each is slow to close, so one stands for all.
    if let Some(one) = tracepoints
        .iter()
        .rev()
        .take(3)
        .find_map(|event| try_event(event))
    {
        rows.extend(tracepoints.iter().map(|event| EventRow {
            name: event.to_string(),
            ..one
        }));
    }
    rows
}

pub fn run(args: Args) -> Result<u8> {
    let filter = args
        .filter
        .as_deref()
        .unwrap_or_default()
        .trim()
        .trim_matches('*')
        .to_lowercase();
    let wanted = |name: &str, kind: &str| {
        name.to_lowercase().contains(&filter) || filter.trim_end_matches('s') == kind
    };
    let markers = match Marker::list() {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::KernelModeDenied
                    | ErrorKind::TargetDenied
                    | ErrorKind::Lockdown
                    | ErrorKind::NoModule
                    | ErrorKind::DeviceDenied
            ) =>
        {
            say(format_args!("Regions are not listed: {}.", error.reason()));
            Vec::new()
        }
        markers => markers?,
    };
    let regions = markers
        .iter()
        .filter(|marker| wanted(&marker.to_string(), "region"));
    let regions = regions.map(|marker| RegionRow {
        name: marker.name().into(),
        module: marker.module().map(Into::into),
    });
    // If nothing can be opened, an empty list would not say why.
    "page-faults:u".parse::<Event>()?.probe()?;
    let listing = Listing {
        events: events(wanted),
        regions: regions.collect(),
    };
    if args.json {
        return output::print(render::json(&listing)?).map(|()| 0);
    }

    let (hidden, shown): (Vec<_>, Vec<_>) = listing
        .events
        .iter()
        .partition(|row| row.kind == "tracepoint" && args.filter.is_none());
    let mut sections = Vec::new();
    if !shown.is_empty() {
        let mut table = Table::new(["event", "kind", "can"]);
        for row in shown {
            table.row([
                row.name.as_str(),
                row.kind,
                if row.sample { "count, sample" } else { "count" },
            ]);
        }
        sections.push(table.to_string());
    }
    if !listing.regions.is_empty() {
        let mut table = Table::new(["region", "module"]);
        for row in &listing.regions {
            table.row([
                row.name.as_str(),
                row.module.as_deref().unwrap_or("(built in)"),
            ]);
        }
        sections.push(table.to_string());
    }
    if !hidden.is_empty() {
        let tracepoints = quantity(hidden.len() as u64, "tracepoint", "tracepoints");
        sections.push(format!(
            "'pmu-notify list tracepoints' shows {tracepoints}.\n"
        ));
    }
    if sections.is_empty() {
        say("Nothing that works here matches.");
    }
    output::print(sections.join("\n")).map(|()| 0)
}
