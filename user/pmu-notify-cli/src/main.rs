// SPDX-License-Identifier: MIT OR Apache-2.0

//! The `pmu-notify` command.
//!
//! Each of the [`commands`] takes its arguments and joins the layers below it. [`run`] has the
//! targets, children, signals and output. What a run finds becomes [`results`], which [`comparison`]
//! judges and [`render`] turns into text; those three neither measure nor print.

#![warn(clippy::undocumented_unsafe_blocks)]

mod commands;
mod comparison;
mod number;
mod perf_flags;
mod render;
mod results;
mod run;
mod statistics;
mod system;

use clap::Parser;
use commands::Cli;
use pmu_notify::ErrorKind;
use pmu_notify_profile::printable;
use run::{child, output, signals, stall::Stalled};
use std::ffi::OsString;
use std::process::ExitCode;
use std::{env, io};

/// The exit status of our own failures, as of clap's.
const FAILURE: u8 = 2;

fn main() -> ExitCode {
    // A write beyond `ulimit -f` then fails, as on a full disk.
    if !signals::is_ignored(libc::SIGXFSZ) {
        signals::make_harmless(libc::SIGXFSZ);
    }
    let words: Vec<OsString> = env::args_os().collect();
    ExitCode::from(match Cli::try_parse_from(&words) {
        Ok(cli) => cli.run().unwrap_or_else(|error| report(&error)),
        Err(error) => refuse(&error, &words),
    })
}

/// Prints what clap has to say, unless a flag of perf's is at fault.
fn refuse(error: &clap::Error, words: &[OsString]) -> u8 {
    match perf_flags::explain(error, words) {
        Some(message) => output::say(message),
        None => error.exit(),
    }
    FAILURE
}

/// The remedy for an error that cannot know its own.
fn hint(error: &anyhow::Error) -> &'static str {
    let errno = match error.downcast_ref::<pmu_notify::Error>() {
        Some(error) if error.kind() == ErrorKind::NoModule => {
            return ", or `pmu-notify doctor` if that fails"
        }
        Some(error) => error.remedy().is_none().then(|| error.errno()),
        None => error.downcast_ref().and_then(io::Error::raw_os_error),
    };
    match errno {
        Some(libc::EMFILE) => "; raise 'ulimit -n'",
        Some(libc::EFBIG) => "; raise 'ulimit -f', or use another file system",
        _ => "",
    }
}

/// Prints an error, and gives the exit status for it.
fn report(error: &anyhow::Error) -> u8 {
    let io_error: Option<&io::Error> = error.downcast_ref();
    if io_error.map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return 128 + libc::SIGPIPE as u8;
    }
    let message = format!("{error:#}{}", hint(error));
    output::say(format_args!("pmu-notify: {}", printable(&message)));
    if let Some(Stalled(signal)) = io_error.and_then(Stalled::of) {
        return 128 + signal as u8;
    }
    error
        .downcast_ref()
        .map_or(FAILURE, child::CannotRun::status)
}
