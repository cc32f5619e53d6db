// SPDX-License-Identifier: MIT OR Apache-2.0

//! The event and its period, from the environment.

use std::env;

use pmu_notify::private::invalid;
use pmu_notify::{Category, Event, Result};

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().into_owned();
    Some(value).filter(|value| !value.is_empty())
}

fn default_period(event: &Event) -> u64 {
    let name = event.name().split(':').next().unwrap_or_default();
    if name.ends_with("cycles") || name.ends_with("-clock") || name == "instructions" {
        return 1_000_000;
    }
    match event.category() {
        Category::Software | Category::Tracepoint | Category::Breakpoint => 1,
        _ => 10_000,
    }
}

pub fn read() -> Result<(Event, u64)> {
    let unset = || {
        invalid(
            "PMU_NOTIFY_EVENT is not set",
            "set it to an event, such as cycles:u",
        )
    };
    let event: Event = variable("PMU_NOTIFY_EVENT").ok_or_else(unset)?.parse()?;
    let period = match variable("PMU_NOTIFY_PERIOD") {
        Some(text) => text.parse().map_err(|_| {
            invalid(
                format!("PMU_NOTIFY_PERIOD is {text:?}"),
                "set it to a whole number of events",
            )
        })?,
        None => default_period(&event),
    };
    Ok((event, period))
}
