// SPDX-License-Identifier: MIT OR Apache-2.0

//! What to measure: a command, a process, a thread or CPUs.

use crate::number::{self, Cpus};
use crate::system;
use anyhow::{bail, ensure, Context, Result};
use pmu_notify::Target;
use pmu_notify_profile::procfs;
use std::ffi::OsString;

/// Parses the id of a process or a thread.
pub fn id(text: &str) -> Result<u32, String> {
    match text.trim().parse::<i32>() {
        Ok(id @ 1..) => Ok(id as u32),
        _ => Err("write one id, such as 1234; for several processes, use -a".into()),
    }
}

/// The process that `-p` names must exist, and be more than a thread.
pub fn check_process(pid: u32) -> Result<()> {
    let process = procfs::process_of(pid).with_context(|| format!("there is no process {pid}"))?;
    ensure!(
        process == pid,
        "{pid} is a thread of process {process}; give that to -p"
    );
    Ok(())
}

/// A command as one line of text.
pub fn command_line(command: &[OsString]) -> String {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

/// The target, with perf's flags.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// A running process, with its threads and later children
    #[arg(short, long, value_parser = id, conflicts_with_all = ["tid", "cpus", "all_cpus"])]
    pid: Option<u32>,
    /// One running thread
    #[arg(short, long, value_parser = id, conflicts_with_all = ["cpus", "all_cpus"])]
    tid: Option<u32>,
    /// Whatever runs on these CPUs, such as 0,2-5
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = number::cpus)]
    cpus: Option<Cpus>,
    /// Whatever runs on any CPU
    #[arg(short, long)]
    all_cpus: bool,
    /// The live threads to make room for [default: 4096]
    #[arg(long, value_name = "N", value_parser = number::room, conflicts_with_all = ["tid", "cpus", "all_cpus"])]
    pub max_threads: Option<u32>,
    /// The command to measure. With another target, it only sets how long to measure
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// The target that a flag chose; `None` means the command.
    pub fn chosen(&self) -> Result<Option<Target>> {
        Ok(Some(match (self.pid, self.tid, &self.cpus) {
            (Some(pid), ..) => {
                check_process(pid)?;
                Target::Process(pid)
            }
            (_, Some(tid), _) => {
                procfs::process_of(tid).with_context(|| format!("there is no thread {tid}"))?;
                Target::Thread(tid)
            }
            (.., Some(cpus)) => Target::Cpus(cpus.0.clone()),
            _ if self.all_cpus => Target::AllCpus,
            _ if self.command.is_empty() => {
                bail!("there is nothing to measure; give a command after --, or -p, -t, -C or -a")
            }
            _ => return Ok(None),
        }))
    }

    /// The CPUs of `-C`, or those that are online for `-a`.
    pub fn each_cpu(&self) -> Result<Vec<u32>> {
        const PATH: &str = "/sys/devices/system/cpu/online";
        if let Some(cpus) = &self.cpus {
            return Ok(cpus.0.clone());
        }
        ensure!(self.all_cpus, "a line for each CPU needs -a or -C");
        let online = system::read(PATH).and_then(|list| number::cpus(&list).ok());
        Ok(online.with_context(|| format!("cannot read {PATH}"))?.0)
    }

    /// The target in words.
    pub fn describe(&self) -> String {
        match (self.pid, self.tid, &self.cpus) {
            (Some(pid), ..) => format!("process {pid}"),
            (_, Some(tid), _) => format!("thread {tid}"),
            (.., Some(cpus)) => cpus.to_string(),
            _ if self.all_cpus => "all CPUs".into(),
            _ => command_line(&self.command),
        }
    }
}
