// SPDX-License-Identifier: MIT OR Apache-2.0

//! Choosing events, their periods and their buffers.

use super::output::say;
use crate::number;
use crate::system::page_size;
use anyhow::{anyhow, ensure, Result};
use pmu_notify::{Builder, Category, ErrorKind, Event, Info, Support, Target};

/// The events that `-e` named, each once.
pub fn parse(lists: &[String]) -> Result<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    for list in lists {
        for event in Event::parse_list(list)? {
            if events.iter().all(|other| other.name() != event.name()) {
                events.push(event.where_supported());
            }
        }
    }
    Ok(events)
}

/// Those of `names` that this machine can count or, if `sampling`, sample.
fn available(names: &[&str], sampling: bool) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for name in names {
        let event = name.parse::<Event>()?.where_supported();
        match event.probe() {
            Ok(support) if sampling && support != Support::Sample => {}
            Ok(_) => events.push(event),
            Err(error) if error.kind() == ErrorKind::UnsupportedEvent => {}
            Err(error) if error.kind() == ErrorKind::NoFreeCounter => events.push(event),
            Err(error) => return Err(explain(error)),
        }
    }
    Ok(events)
}

/// As many of the events, from the first on, as the PMU has free counters for.
fn fitting(events: Vec<Event>) -> Vec<Event> {
    let too_many = |events: &[Event]| {
        let on_pmu = events
            .iter()
            .filter(|it| it.category() != Category::Software);
        let builder = on_pmu.cloned().fold(Builder::new(), Builder::count);
        let trial = builder.target(Target::CurrentThread).open();
        trial.is_err_and(|error| error.kind() == ErrorKind::NoFreeCounter)
    };
    if !too_many(&events) {
        return events;
    }
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for event in events {
        kept.push(event);
        if too_many(&kept) {
            left_out.extend(kept.pop().map(|event| event.to_string()));
        }
    }
    say(format_args!(
        "Leaving out {}: no counter is free. Stop other profilers, or set the sysctl \
         kernel.nmi_watchdog to 0.",
        left_out.join(", ")
    ));
    kept
}

/// The events of `-e`, else the available `defaults`, else the clock.
pub fn choose(lists: &[String], defaults: &[&str], sampling: bool) -> Result<Vec<Event>> {
    let events = if lists.is_empty() {
        fitting(available(defaults, sampling)?)
    } else {
        parse(lists)?
    };
    if events.is_empty() {
        let verb = if sampling { "sample" } else { "count" };
        say(format_args!(
            "This machine cannot {verb} {}; using cpu-clock.",
            defaults.join(" or ")
        ));
        return Ok(vec!["cpu-clock".parse()?]);
    }
    for event in events.iter().filter(|it| !it.missing_from().is_empty()) {
        let kinds = event.missing_from().join(" or ");
        say(format_args!(
            "There is no {event} on the cores of {kinds}; using the others."
        ));
    }
    Ok(events)
}

/// The library suggests `:u` to the unprivileged, which is not enough for our targets.
pub fn explain(error: pmu_notify::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::KernelModeDenied | ErrorKind::TargetDenied => {
            anyhow!("measuring another process or a CPU needs CAP_PERFMON; run this with sudo")
        }
        _ => error.into(),
    }
}

/// A period that suits how often the event happens.
pub fn default_period(event: &Event) -> u64 {
    let frequent = ["cycles", "instructions", "branches", "clock"];
    let stem = event
        .name()
        .split(':')
        .next()
        .unwrap_or_default()
        .trim_end_matches('/');
    match event.category() {
        Category::Tracepoint | Category::Breakpoint => 1,
        _ if frequent.iter().any(|word| stem.ends_with(word)) => 1_000_000,
        Category::Software => 1,
        _ => 10_000,
    }
}

/// The size of the rings.
#[derive(clap::Args)]
pub struct Buffer {
    /// Bytes of buffer for each CPU; rounded up to a power of two [default: 256Ki; for record, up to 1Mi]
    #[arg(long, value_name = "BYTES", value_parser = number::positive)]
    buffer_size: Option<u64>,
}

impl Buffer {
    /// The size in bytes, if one was given.
    pub fn size(&self) -> Result<Option<u32>> {
        let Some(bytes) = self.buffer_size else {
            return Ok(None);
        };
        let limit = Info::query()?.max_ring_size;
        ensure!(
            bytes <= limit.into(),
            "--buffer-size is above the limit of {}",
            number::grouped(limit)
        );
        Ok(Some(
            (bytes as u32).max(page_size() as u32).next_power_of_two(),
        ))
    }
}

/// What to sample, and how often.
#[derive(clap::Args)]
pub struct Sampling {
    /// The events, with commas between them [default: cycles]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Events between samples [default: 1M for cycles, instructions, branches and clocks,
    /// 10k for other hardware events, else 1]
    #[arg(short = 'c', long = "count", visible_alias = "period", value_name = "N", value_parser = number::positive)]
    period: Option<u64>,
    #[arg(short = 'F', long, hide = true)]
    freq: Option<String>,
    #[command(flatten)]
    buffer: Buffer,
}

impl Sampling {
    pub fn has_buffer_size(&self) -> bool {
        self.buffer.buffer_size.is_some()
    }

    /// The events with their periods, and a builder that has them.
    pub fn builder(&self) -> Result<(Vec<(Event, u64)>, Builder)> {
        ensure!(
            self.freq.is_none(),
            "periods are fixed, so there is no -F; give -c, as in '-e cpu-clock -c 1M' for 1,000 a second"
        );
        let mut builder = Builder::new();
        let mut sampled = Vec::new();
        for event in choose(&self.events, &["cycles"], true)? {
            let period = self.period.unwrap_or_else(|| default_period(&event));
            builder = builder.sample(event.clone(), period);
            sampled.push((event, period));
        }
        if let Some(bytes) = self.buffer.size()? {
            builder = builder.ring_size(bytes);
        }
        Ok((sampled, builder))
    }
}
