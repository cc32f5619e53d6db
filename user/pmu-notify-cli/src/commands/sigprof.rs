// SPDX-License-Identifier: MIT OR Apache-2.0

//! `sigprof`: run a program under the preload library.

use crate::number;
use crate::run::child::{find_program, CannotRun};
use crate::run::output::{cannot_read, warn};
use crate::run::{events, stand_in};
use anyhow::{bail, ensure, Context, Result};
use pmu_notify::Builder;
use pmu_notify_profile::symbols::is_static;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, io};

const LIBRARY: &str = "libpmu_notify_preload.so";

/// Run a program with its profiler's timer driven by a PMU event
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify sigprof -e page-faults:u -c 10 -- luajit -jp script.lua
  pmu-notify sigprof -e cycles:u -c 1M -- env CPUPROFILE=out.prof ./program")]
pub struct Args {
    /// The event that takes the place of time
    #[arg(short, long, default_value = "cycles:u")]
    event: String,
    /// Events between signals [default: as for record]
    #[arg(short = 'c', long = "count", visible_alias = "period", value_name = "N", value_parser = number::positive)]
    period: Option<u64>,
    /// The preload library [default: the one installed with this command]
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Looks beside the command, as in a build, then under its prefix, then under the usual ones.
fn find_library(executable: &Path) -> Option<PathBuf> {
    let beside = executable.parent()?;
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let mut folders = vec![beside.to_owned()];
    for prefix in [beside.parent()?, Path::new("/usr/local"), Path::new("/usr")] {
        for lib in ["lib", "lib64", &multiarch] {
            folders.extend([prefix.join(lib).join("pmu_notify"), prefix.join(lib)]);
        }
    }
    folders
        .into_iter()
        .map(|folder| folder.join(LIBRARY))
        .find(|path| path.is_file())
}

/// Refuses a program that the loader would run without the library, and so profile by time.
fn check_program(program: &OsStr) -> Result<()> {
    let Some((path, file)) = find_program(program) else {
        return Ok(());
    };
    // SAFETY: neither call takes a pointer.
    let (uid, gid) = unsafe { (libc::getuid(), libc::getgid()) };
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != uid;
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != gid;
    ensure!(
        !changes_user && !changes_group,
        "{} is setuid or setgid, so it takes no preload library; use 'pmu-notify record -a'",
        path.display()
    );
    ensure!(
        is_static(&path) != Some(true),
        "{} is linked statically, so it takes no preload library; use 'pmu-notify record'",
        path.display()
    );
    Ok(())
}

/// Puts `first` at the head of a list in the environment.
fn prepend(command: &mut Command, name: &str, first: &OsStr) {
    let rest = env::var_os(name).filter(|rest| !rest.is_empty());
    let parts: Vec<&OsStr> = [first].into_iter().chain(rest.as_deref()).collect();
    command.env(name, parts.join(OsStr::new(":")));
}

/// A socket that the library writes to when it takes a timer over, and its name. The name is in no
/// folder, so a program that closes its descriptors or changes its user still reaches it.
fn witness() -> io::Result<(UnixDatagram, Vec<u8>)> {
    let name = format!(
        "pmu-notify-{:016x}",
        RandomState::new().hash_one(process::id())
    );
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    socket.set_nonblocking(true)?;
    Ok((socket, name.into()))
}

pub fn run(args: Args) -> Result<u8> {
    let event = events::as_allowed(args.event.parse()?);
    let period = args
        .period
        .unwrap_or_else(|| events::default_period(&event));
    Builder::new()
        .sample(event.clone(), period)
        .open_signalling(libc::SIGPROF, 0)?;

    let library = match args.library {
        Some(library) => library,
        None => find_library(&env::current_exe()?).with_context(|| {
            format!("cannot find {LIBRARY}; 'make install' installs it, or give --library")
        })?,
    };
    let library = fs::canonicalize(&library).with_context(|| cannot_read(&library))?;
    let (program, arguments) = args.command.split_first().context("there is no command")?;
    check_program(program)?;

    let mut command = Command::new(program);
    let has = |byte| library.as_os_str().as_bytes().contains(&byte);
    match (library.parent(), library.file_name()) {
        _ if has(b':') => bail!(
            "the loader cannot take the colon in {}; move the library",
            library.display()
        ),
        // A space separates the entries of LD_PRELOAD, but not those of the search path.
        (Some(folder), Some(name)) if has(b' ') => {
            prepend(&mut command, "LD_LIBRARY_PATH", folder.as_os_str());
            prepend(&mut command, "LD_PRELOAD", name);
        }
        _ => prepend(&mut command, "LD_PRELOAD", library.as_os_str()),
    }
    command
        .env("PMU_NOTIFY_EVENT", event.name())
        .env("PMU_NOTIFY_PERIOD", period.to_string());
    let (witness, name) = witness().context("cannot make a socket")?;
    command.env("PMU_NOTIFY_WITNESS", OsStr::from_bytes(&name));
    let status =
        stand_in::run(command.args(arguments)).map_err(|error| CannotRun::new(program, error))?;
    if witness.recv(&mut [0]).is_err() {
        warn(
            "no timer was taken over, so any profile is of time and not of the event; the program may \
             have no profiler on, make its own system calls, or run a static or setuid child",
        );
    }
    Ok(stand_in::end_like(status))
}
