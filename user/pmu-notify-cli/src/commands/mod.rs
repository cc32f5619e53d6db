// SPDX-License-Identifier: MIT OR Apache-2.0

//! The subcommands. Each has its `Args`, and a `run` that gives the exit status.

mod between;
mod compare;
mod doctor;
mod generate;
mod list;
mod record;
mod report;
mod sigprof;
mod stat;
mod watch;

use anyhow::Result;
use clap::CommandFactory;
use pmu_notify::BackendKind;

/// Count and sample PMU events, and measure regions of kernel code
#[derive(clap::Parser)]
#[command(
    name = "pmu-notify",
    version,
    after_help = "\
Examples:
  pmu-notify doctor
  pmu-notify stat -e instructions,page-faults -- make
  pmu-notify record -g -- ./program && pmu-notify report
  pmu-notify between vfs_read -e instructions -- md5sum /etc/passwd

Numbers may be typed as 1M, 1e6, 1_000_000 or 1,000,000.
Kernel code and whole CPUs need the pmu_notify module, and root or CAP_PERFMON.
The exit status is the measured command's, or 2 if pmu-notify itself fails."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Measure with the module, or with perf_event_open [default: the module, where it may be used]
    #[arg(long, global = true, value_name = "module|perf", display_order = 1000)]
    backend: Option<BackendKind>,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Doctor(doctor::Args),
    Stat(stat::Args),
    Record(record::Args),
    Report(report::Args),
    Between(between::Args),
    Compare(compare::Args),
    Watch(watch::Args),
    Sigprof(sigprof::Args),
    Generate(generate::Args),
}

impl Cli {
    pub fn run(self) -> Result<u8> {
        // Every monitor reads it, in a program that sigprof starts too.
        if let Some(kind) = self.backend {
            std::env::set_var("PMU_NOTIFY_BACKEND", kind.name());
        }
        match self.command {
            Command::List(args) => list::run(args),
            Command::Doctor(args) => doctor::run(args),
            Command::Stat(args) => stat::run(args),
            Command::Record(args) => record::run(args),
            Command::Report(args) => report::run(args),
            Command::Between(args) => between::run(args),
            Command::Compare(args) => compare::run(args),
            Command::Watch(args) => watch::run(args),
            Command::Sigprof(args) => sigprof::run(args),
            Command::Generate(args) => generate::run(args, Self::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn every_example_in_the_help_parses() {
        let top = Cli::command();
        top.clone().debug_assert();
        for command in top.get_subcommands().chain([&top]) {
            let help = command.get_after_help().unwrap().to_string();
            let examples: Vec<&str> = help
                .lines()
                .filter(|line| line.starts_with("  pmu-notify"))
                .collect();
            assert!(!examples.is_empty(), "{}", command.get_name());
            for example in examples.iter().flat_map(|line| line.split("&&")) {
                let words = example.split('>').next().unwrap().split_whitespace();
                let words = words.map(|word| word.trim_matches('\''));
                if let Err(error) = Cli::try_parse_from(words) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
