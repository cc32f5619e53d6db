// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether events fit: in a monitor, and on the PMU.

use anyhow::Result;
use pmu_notify::private::MAX_COUNTERS;
use pmu_notify::{Builder, Category, Count, ErrorKind, Event, Monitor, Target};

/// Why a list that perf takes can be too long here.
pub const NO_TURNS: &str = "events and groups never take turns, so all must fit at once";

/// As many builders as the events need. Each event takes a counter for each kind of core.
pub fn builders<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<Builder> {
    let (mut builders, mut builder, mut used) = (Vec::new(), Builder::new(), 0);
    for event in events {
        let counters = event.encodings().len();
        if used + counters > MAX_COUNTERS {
            builders.push(builder);
            (builder, used) = (Builder::new(), 0);
        }
        (builder, used) = (builder.count(event.clone()), used + counters);
    }
    builders.push(builder);
    builders
}

/// Whether this CPU has a free counter for each event. Other refusals are left for the real open.
pub fn at_once(events: &[Event]) -> Result<bool> {
    trial(events, Target::CurrentThread)
}

/// Whether it is meant for several kinds of core. One that names its PMU is not.
pub fn spans_cores(event: &Event) -> bool {
    event.encodings().len() + event.missing_from().len() > 1
}

/// As [`at_once`], for every kind of core, since one may have fewer counters than another.
pub fn on_any_core(events: &[Event]) -> Result<bool> {
    match events.iter().any(spans_cores) {
        true => trial(events, Target::AllCpus),
        false => at_once(events),
    }
}

fn trial(events: &[Event], target: Target) -> Result<bool> {
    let is_free = |it: &Event| {
        matches!(
            it.category(),
            Category::Software | Category::Tracepoint | Category::Time
        )
    };
    if events.iter().all(is_free) {
        return Ok(true);
    }
    let builders = builders(events.iter().filter(|it| !is_free(it)));
    // An open tries one monitor's events on this CPU. For more than that, they must run.
    let must_run = builders.len() > 1 || matches!(target, Target::AllCpus);
    let mut monitors = Vec::new();
    for builder in builders {
        let tried = builder.target(target.clone()).open().and_then(|monitor| {
            if must_run {
                monitor.start()?;
                monitors.push(monitor);
            }
            Ok(())
        });
        if tried.is_err_and(|error| error.kind() == ErrorKind::NoFreeCounter) {
            return Ok(false);
        }
    }
    let lost_one = |it: &Monitor| it.read().is_ok_and(|it| it.iter().any(Count::was_evicted));
    Ok(!monitors.iter().any(lost_one))
}
