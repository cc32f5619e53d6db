// SPDX-License-Identifier: MIT OR Apache-2.0

//! `report`'s arguments.

use crate::number;
use pmu_notify_profile::stacks::{Detail, Key, Wanted};
use std::path::PathBuf;

const DEFAULT_ROWS: u64 = 15;

/// Show the top functions and addresses of a recording, its stacks, or a flame graph
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify report
  pmu-notify report -i old.data --top 5
  pmu-notify report --sort comm,srcline
  pmu-notify report --annotate parse_header
  pmu-notify report --flame-graph profile.svg --pprof profile.pb.gz
  perf record -o - ./program | pmu-notify report -")]
pub struct Args {
    /// The recording, ours or perf's; - is standard input
    #[arg(value_name = "FILE", conflicts_with = "input")]
    pub file: Option<PathBuf>,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub input: PathBuf,
    /// Show only this event of the recording
    #[arg(short, long)]
    pub event: Option<String>,
    /// Rows in each table [default: 15, or all with --json]
    #[arg(short = 'n', long, value_name = "ROWS", value_parser = number::positive)]
    pub top: Option<u64>,
    /// Show one table, by these keys: comm, pid, tid, cpu, dso, sym, srcline, data
    #[arg(
        short,
        long,
        value_name = "KEY,...",
        value_delimiter = ',',
        conflicts_with = "folded"
    )]
    pub sort: Vec<Key>,
    /// Print this function's source, with each line's share
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["sort", "folded", "top"])]
    pub annotate: Option<String>,
    /// Print a line for each stack: "thread;outer;inner SAMPLES"
    #[arg(long, conflicts_with_all = ["json", "top"])]
    pub folded: bool,
    /// Also draw a flame graph
    #[arg(long, alias = "flamegraph", alias = "svg", value_name = "FILE.svg")]
    pub flame_graph: Option<PathBuf>,
    /// Also save the samples for the Firefox Profiler
    #[arg(long, value_name = "FILE.json")]
    pub firefox: Option<PathBuf>,
    /// Also save the stacks for pprof
    #[arg(long, value_name = "FILE.pb.gz")]
    pub pprof: Option<PathBuf>,
    /// Count an inlined function as part of its caller
    #[arg(long)]
    pub no_inline: bool,
    /// Take the kernel's symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub kallsyms: Option<PathBuf>,
    /// Take names and lines from this vmlinux or module; may be repeated
    #[arg(short = 'k', long, value_name = "FILE")]
    pub vmlinux: Vec<PathBuf>,
    /// Accepted as in perf; the report is always plain text
    #[arg(long = "stdio")]
    _stdio: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Args {
    pub fn rows(&self) -> usize {
        let rows = self.top.or((!self.json).then_some(DEFAULT_ROWS));
        rows.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX)
    }

    pub fn wanted(&self) -> Wanted {
        let is_first = |&(index, key): &(usize, &Key)| !self.sort[..index].contains(key);
        let keys = self.sort.iter().enumerate().filter(is_first);
        Wanted {
            keys: keys.map(|(_, &key)| key).collect(),
            timeline: self.firefox.is_some(),
        }
    }

    pub fn detail(&self) -> Detail {
        let by_line = self.annotate.is_some() || self.sort.contains(&Key::Srcline);
        match self.no_inline {
            false => Detail::Inlines,
            true if by_line || self.json || self.pprof.is_some() => Detail::Lines,
            true => Detail::Symbols,
        }
    }
}
