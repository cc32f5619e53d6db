// SPDX-License-Identifier: MIT OR Apache-2.0

//! Choosing events, their periods and their buffers.

use super::fit;
use super::output::say;
use crate::number;
use crate::results::counts::LeftOut;
use crate::system::page_size;
use anyhow::{anyhow, bail, ensure, Result};
use pmu_notify::private::named::Named;
use pmu_notify::private::MAX_RING_SIZE;
use pmu_notify::{Builder, Category, ErrorKind, Event, Support};
use std::sync::{LazyLock, Once};

/// Whether this user may count in kernel mode, as far as one trial tells.
fn has_kernel_mode() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let trial = "page-faults".parse().and_then(|event: Event| event.probe());
        !trial.is_err_and(|error| error.kind() == ErrorKind::KernelModeDenied)
    });
    *ALLOWED
}

/// As in perf, an event that names no mode gets `:u` from a user who may count no other.
pub fn as_allowed(event: Event) -> Event {
    static TOLD: Once = Once::new();
    let (encoding, user_only) = (event.encodings()[0], event.user_only());
    let names_a_mode = encoding.exclude_user || encoding.exclude_kernel || encoding.exclude_hv;
    let has_no_user_mode = || {
        let refusal = user_only.probe().err().map(|error| error.kind());
        matches!(
            refusal,
            Some(ErrorKind::InvalidInput | ErrorKind::KernelModeDenied)
        )
    };
    if names_a_mode
        || matches!(event.category(), Category::Tracepoint | Category::Time)
        || has_kernel_mode()
        || has_no_user_mode()
    {
        return event;
    }
    TOLD.call_once(|| say("Kernel mode needs CAP_PERFMON; counting user mode alone (:u)."));
    user_only
}

/// The events that `-e` named, each once.
pub fn parse(lists: &[String]) -> Result<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    for list in lists {
        for group in Event::parse_groups(list)? {
            let group = Vec::from_iter(
                group
                    .into_iter()
                    .map(as_allowed)
                    .map(Event::where_supported),
            );
            check_group(&group)?;
            for event in group {
                if events.iter().all(|other| other.name() != event.name()) {
                    events.push(event);
                }
            }
        }
    }
    Ok(events)
}

/// Refuses a group of which some kind of core turns out to count only a part.
fn check_group(group: &[Event]) -> Result<()> {
    for event in group {
        for kind in event.missing_from() {
            let is_there = |it: &&Event| fit::spans_cores(it) && !it.missing_from().contains(kind);
            if let Some(other) = group.iter().find(is_there) {
                bail!(
                    "{event} and {other} cannot be a group: the cores of {kind} have no {event}; \
                     name one PMU in each, as in PMU/EVENT/, or leave out the braces"
                );
            }
        }
    }
    Ok(())
}

/// Those of `names` that this machine can count or, if `sampling`, sample.
fn available(names: &[&str], sampling: bool) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for name in names {
        let event = as_allowed(name.parse()?).where_supported();
        match event.probe() {
            Ok(support) if sampling && support != Support::Sample => {}
            Ok(_) => events.push(event),
            Err(error) if error.kind() == ErrorKind::UnsupportedEvent => {}
            Err(error) if error.kind() == ErrorKind::NoFreeCounter => events.push(event),
            // It happens only in the kernel.
            Err(error) if error.kind() == ErrorKind::KernelModeDenied => {}
            Err(error) => return Err(explain(error)),
        }
    }
    Ok(events)
}

/// Adds to `kept` as many of `more`, from the first on, as the PMU has free counters for.
fn add_fitting(kept: &mut Vec<Event>, more: Vec<Event>) -> Result<()> {
    if fit::on_any_core(&[&kept[..], &more].concat())? {
        kept.extend(more);
        return Ok(());
    }
    let mut left_out = Vec::new();
    for event in more {
        kept.push(event);
        if !fit::on_any_core(kept)? {
            left_out.extend(kept.pop().map(|event| event.to_string()));
        }
    }
    say(format_args!(
        "Leaving out {}: no counter is free. Stop other profilers, or set the sysctl \
         kernel.nmi_watchdog to 0.",
        left_out.join(", ")
    ));
    Ok(())
}

fn tell_of_missing_cores(events: &[Event]) {
    for event in events.iter().filter(|it| !it.missing_from().is_empty()) {
        let kinds = event.missing_from().join(" or ");
        say(format_args!(
            "There is no {event} on the cores of {kinds}; using the others."
        ));
    }
}

/// Adds those of `names` that can be counted beside `events`, and says why the others cannot.
pub fn add_optional(events: &mut Vec<Event>, names: &[&str]) -> Result<Named<LeftOut>> {
    let (named, mut left_out) = (events.len(), Vec::new());
    let mut more = Vec::new();
    for name in names {
        match available(&[name], false)?.pop() {
            Some(event) if events.iter().any(|it| it.name() == event.name()) => {}
            Some(event) => more.push(event),
            None => left_out.push((name.to_string(), LeftOut::NotSupported)),
        }
    }
    if !more.is_empty() {
        add_fitting(events, more.clone())?;
    }
    let unfit = more.iter().filter(|event| !events.contains(event));
    left_out.extend(unfit.map(|event| (event.to_string(), LeftOut::NoFreeCounter)));
    tell_of_missing_cores(&events[named..]);
    Ok(Named(left_out))
}

/// The events of `-e`, else the available `defaults`, else the clock.
pub fn choose(lists: &[String], defaults: &[&str], sampling: bool) -> Result<Vec<Event>> {
    let mut events = parse(lists)?;
    if lists.is_empty() {
        add_fitting(&mut events, available(defaults, sampling)?)?;
    }
    if events.is_empty() {
        let verb = if sampling { "sample" } else { "count" };
        say(format_args!(
            "This machine cannot {verb} {}; using cpu-clock.",
            defaults.join(" or ")
        ));
        return Ok(vec![as_allowed("cpu-clock".parse()?)]);
    }
    tell_of_missing_cores(&events);
    Ok(events)
}

/// Puts a refusal in the command's words.
pub fn explain(error: pmu_notify::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::KernelModeDenied => {
            anyhow!("measuring the kernel needs CAP_PERFMON; run this with sudo")
        }
        ErrorKind::TargetDenied => {
            anyhow!("measuring a CPU, or a process that you may not trace, needs CAP_PERFMON; run this with sudo")
        }
        ErrorKind::NoFreeCounter => anyhow!("{error} ({})", fit::NO_TURNS),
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
        ensure!(
            bytes <= MAX_RING_SIZE.into(),
            "--buffer-size is above the limit of {}",
            number::grouped(MAX_RING_SIZE)
        );
        Ok(Some(
            (bytes as u32).max(page_size() as u32).next_power_of_two(),
        ))
    }
}

/// What to sample, and how often.
#[derive(clap::Args)]
pub struct Sampling {
    /// The events, with commas between them; {a,b}:u is a group [default: cycles]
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
