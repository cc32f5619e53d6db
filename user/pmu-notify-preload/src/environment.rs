// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the environment says: the event, its period, and who is to hear of them.

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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

/// Tells `pmu-notify sigprof`, if that has started the program, that a timer has been taken over.
pub fn tell_witness() {
    static TOLD: AtomicBool = AtomicBool::new(false);

    if TOLD.swap(true, Relaxed) {
        return;
    }
    let address =
        variable("PMU_NOTIFY_WITNESS").and_then(|name| SocketAddr::from_abstract_name(name).ok());
    if let (Some(address), Ok(socket)) = (address, UnixDatagram::unbound()) {
        // One message is enough, so a full queue is no loss.
        let _ = socket
            .set_nonblocking(true)
            .and_then(|()| socket.send_to_addr(b"taken", &address));
    }
}
