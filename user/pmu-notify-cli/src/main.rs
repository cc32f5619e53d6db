// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `pmu-notify` command.
//!
//! Each subcommand is a module of [`commands`]. Those that measure choose a [`target`] and
//! [`events`], and run a [`session`]. The other modules are what they share.

#![warn(clippy::undocumented_unsafe_blocks)]

#[cfg(target_endian = "big")]
compile_error!("perf.data is read and written little-endian");

mod accounting;
mod child;
mod commands;
mod doubts;
mod events;
mod named;
mod number;
mod output;
mod perf_data;
mod perf_event;
mod session;
mod signals;
mod statistics;
mod svg;
mod symbols;
mod system;
mod table;
mod target;
#[cfg(test)]
mod testing;
mod text;

use clap::Parser;
use std::io;
use std::process::ExitCode;

/// The exit status of our own failures, as of clap's.
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    let result = commands::Cli::parse().run();
    ExitCode::from(result.unwrap_or_else(|error| report(&error)))
}

/// Prints an error, and gives the exit status for it.
fn report(error: &anyhow::Error) -> u8 {
    let io_kind = error.downcast_ref().map(io::Error::kind);
    if io_kind == Some(io::ErrorKind::BrokenPipe) {
        return 128 + libc::SIGPIPE as u8;
    }
    let hint = match error.downcast_ref().map(pmu_notify::Error::kind) {
        Some(pmu_notify::ErrorKind::NoModule) => ", or `pmu-notify doctor` if that fails",
        _ => "",
    };
    let message = format!("{error:#}{hint}");
    output::say(format_args!("pmu-notify: {}", text::printable(&message)));
    error
        .downcast_ref()
        .map_or(FAILURE, child::CannotRun::status)
}
