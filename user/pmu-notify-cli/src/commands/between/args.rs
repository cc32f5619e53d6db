// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the user asks of `between`, and the monitor that gives it.

use super::user_space;
use crate::number::{self, Cpus};
use crate::results::{details::Wishes, tree::MAX_DEPTH};
use crate::run::events::{explain, Buffer};
use crate::run::session::{Session, Timeout};
use crate::run::{child::find_program, output::warn, target};
use anyhow::{anyhow, ensure, Result};
use pmu_notify::private::DEFAULT_RING_SIZE;
use pmu_notify::{Builder, By, ErrorKind, Event, Monitor, Region, Regions, Target};
use pmu_notify_profile::procfs;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

/// Measure each pass through functions, a marked region, or from one point to another
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify between vfs_read -e instructions -- md5sum /etc/passwd
  pmu-notify between 'vfs_*' -e duration_time,off_cpu_time --timeout 5s
  pmu-notify between syscall:read --tree --depth 4 -- md5sum /etc/passwd
  pmu-notify between vfs_read --by 'log2(arg3)' --worst 3 -p 1234
  pmu-notify between irq:softirq_entry irq:softirq_exit --histogram -a -- sleep 5
  pmu-notify between /usr/lib/libc.so.6:malloc -e instructions:u -- ./program
  pmu-notify between vfs_read -r 10 -o before.json -- ./workload

With no command and no target, it measures every task until Ctrl-C.")]
pub struct Args {
    /// Functions (a,b,'vfs_*', syscall:NAME or /PROGRAM:NAME), a region that 'list' shows, or the first point
    #[arg(value_name = "FUNCTION|REGION|A")]
    first: String,
    /// The second point. A point is [module:]symbol[+offset], symbol%return, FILE:LINE or a tracepoint
    #[arg(value_name = "B")]
    second: Option<String>,
    /// The events, with commas between them; duration_time and off_cpu_time need no PMU [default: instructions,cycles]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Also print a histogram of each event
    #[arg(long, conflicts_with = "json")]
    pub histogram: bool,
    /// Also draw the histograms or, with --tree, a flame graph
    #[arg(long, value_name = "FILE.svg")]
    pub svg: Option<PathBuf>,
    /// Also show the callees, by call path [default event: instructions]
    #[arg(long, help_heading = "Where and why")]
    pub tree: bool,
    /// Count calls deeper than this as their caller's own [default and limit: 56]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DEPTH)), requires = "tree", help_heading = "Where and why")]
    depth: Option<u32>,
    /// Also show the N dearest passes by the first event, with their arguments and stacks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024), help_heading = "Where and why")]
    worst: Option<u32>,
    /// Also show a distribution for each comm, pid, cpu, cgroup, caller, arg1 to arg6, retval, or log2(arg3) and the like
    #[arg(long, value_name = "KEY", value_parser = key, help_heading = "Where and why")]
    pub by: Option<(String, By)>,
    /// The keys to make room for; later ones go to the group 'other' [default: 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096), requires = "by", help_heading = "Where and why")]
    max_groups: Option<u32>,
    /// Also print a line for every pass and every mark
    #[arg(long, help_heading = "Where and why")]
    passes: bool,
    /// The same, but only for passes whose first event is above this; a time may be written as 5ms
    #[arg(long, value_name = "VALUE", value_parser = value, help_heading = "Where and why")]
    above: Option<i64>,
    /// Also print the passes of each interval, such as 1s, as it ends
    #[arg(short = 'I', long, visible_alias = "interval-print", value_name = "TIME", value_parser = number::duration, conflicts_with = "repeat")]
    pub interval: Option<Duration>,
    #[command(flatten)]
    buffer: Buffer,
    #[command(flatten)]
    pub timeout: Timeout,
    /// Run the command this many times, so that compare can tell noise from change
    #[arg(short, long, value_name = "N", value_parser = number::positive, requires = "command")]
    pub repeat: Option<u64>,
    /// Also save the result, for compare
    #[arg(short, long, value_name = "FILE.json")]
    pub output: Option<PathBuf>,
    /// Print JSON; the command's output goes to standard error
    #[arg(long)]
    pub json: bool,
    /// The region is a function, even if a marker has the same name
    #[arg(long, conflicts_with_all = ["second", "wait"])]
    function: bool,
    /// The region is a marker whose module may load later
    #[arg(long, conflicts_with = "second")]
    wait: bool,
    /// A second A before B nests; by default it abandons the first pass
    #[arg(long, requires = "second")]
    recursive: bool,
    /// The vmlinux or module's file that has the lines of the points [default: the usual places]
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// The tasks to make room for that are asleep in mid-pass [default: 4096]
    #[arg(long, value_name = "N", value_parser = number::room)]
    max_sleepers: Option<u32>,
    /// Only the passes of this process and its descendants
    #[arg(short, long, value_parser = target::id, conflicts_with = "all_cpus", help_heading = "Target")]
    pid: Option<u32>,
    /// Only the passes on these CPUs, such as 0,2-5
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = number::cpus, help_heading = "Target")]
    cpus: Option<Cpus>,
    /// The passes of every task
    #[arg(short, long, help_heading = "Target")]
    all_cpus: bool,
    /// The command to measure. With another target, it only sets how long to measure
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments, help_heading = "Target")]
    pub command: Vec<OsString>,
}

fn key(text: &str) -> Result<(String, By), String> {
    let text: String = text.to_ascii_lowercase().split_whitespace().collect();
    let argument = |word: &str| {
        word.strip_prefix("arg")?
            .parse()
            .ok()
            .filter(|number| (1..=6).contains(number))
    };
    let by = match (
        text.strip_prefix("log2(")
            .and_then(|rest| rest.strip_suffix(')')),
        &*text,
    ) {
        (Some("retval"), _) => Some(By::RetvalBits),
        (Some(word), _) => argument(word).map(By::ArgumentBits),
        (None, "comm") => Some(By::Comm),
        (None, "pid") => Some(By::Pid),
        (None, "cpu") => Some(By::Cpu),
        (None, "cgroup") => Some(By::Cgroup),
        (None, "caller") => Some(By::Caller),
        (None, "retval") => Some(By::Retval),
        (None, word) => argument(word).map(By::Argument),
    };
    by.map(|by| (text, by)).ok_or("choose one of comm, pid, cpu, cgroup, caller, arg1 to arg6, retval, or log2() of one of the last two".into())
}

/// A count, or a time in nanoseconds.
fn value(text: &str) -> Result<i64, String> {
    let time = || {
        humantime::parse_duration(text.trim())
            .ok()
            .filter(|_| text.trim().ends_with('s'))
    };
    let value = time().map_or_else(
        || number::count(text).map(u128::from),
        |time| Ok(time.as_nanos()),
    )?;
    value.try_into().map_err(|_| "it is too large".into())
}

impl Args {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.prints_passes() || self.buffer.size()?.is_none(),
            "--buffer-size is for --passes and --above"
        );
        ensure!(
            self.svg.is_none() || self.svg != self.output,
            "--svg and -o name the same file"
        );
        Ok(())
    }

    pub fn prints_passes(&self) -> bool {
        self.passes || self.above.is_some()
    }

    pub fn wishes(&self) -> Wishes {
        Wishes {
            by: self.by.as_ref().map(|it| it.1),
            worst: self.worst,
            tree: self.tree,
        }
    }

    /// Whether it has named one region, which is then shown even if it has no pass.
    pub fn names_one(&self, regions: &[Region]) -> bool {
        regions.len() == 1 && (self.second.is_some() || regions[0].to_string() == self.first.trim())
    }

    pub fn regions(&self) -> Result<Vec<Region>> {
        let first = self.first.trim();
        let regions = match &self.second {
            Some(second) => vec![Region::between(first, second.trim()).recursive(self.recursive)],
            None if self.wait => vec![Region::marker(first).wait(true)],
            None if self.function => vec![Region::function(first)],
            None => Region::find(first).map_err(explain)?,
        };
        for region in regions
            .iter()
            .filter(|region| !self.wait && region.hides_function())
        {
            warn(format_args!(
                "{region} is both a marked region and a function; this measures the region, and \
                 --function the function"
            ));
        }
        if let [one, another, ..] = &regions[..] {
            let several = format!("{first} is several, such as {one} and {another}; name one");
            ensure!(!self.tree, "--tree shows one region, and {several}");
            ensure!(self.svg.is_none(), "--svg draws one region, and {several}");
        }
        Ok(regions
            .into_iter()
            .map(|it| it.record(self.prints_passes()))
            .collect())
    }

    /// Puts a refusal of a region in words, with what only the command knows.
    fn explain(&self, error: pmu_notify::Error) -> anyhow::Error {
        let names = self.first.split(',').chain(self.second.as_deref());
        let at_fault = |name: &&str| {
            error.kind() == ErrorKind::UnknownPoint
                && error.reason().starts_with(&format!("{name:?}: no "))
        };
        let Some(name) = names.map(str::trim).find(at_fault) else {
            return explain(error);
        };
        let program = match (self.pid, self.command.first()) {
            (Some(pid), _) => procfs::folder(pid).and_then(|it| fs::read_link(it.join("exe")).ok()),
            (None, command) => command.and_then(|it| find_program(it)).map(|found| found.0),
        };
        match user_space::owner(name, program.as_deref()) {
            Some(owner) => anyhow!(
                "{name:?}: this is in user space, so it needs its file; write {owner}:{name}"
            ),
            None => explain(error),
        }
    }

    pub fn measures_command(&self) -> bool {
        !self.command.is_empty() && self.pid.is_none() && self.cpus.is_none() && !self.all_cpus
    }

    pub fn describe_target(&self) -> String {
        match (self.pid, &self.cpus) {
            _ if self.measures_command() => target::command_line(&self.command),
            (Some(pid), Some(cpus)) => format!("process {pid} on {cpus}"),
            (Some(pid), None) => format!("process {pid}"),
            (None, Some(cpus)) => cpus.to_string(),
            (None, None) => "all CPUs".into(),
        }
    }

    /// The regions, and what is to be kept of their passes.
    fn details(&self, regions: &[Region]) -> Regions {
        let mut all = regions
            .iter()
            .cloned()
            .fold(Regions::new(), Regions::region);
        if let Some((_, by)) = self.by {
            all = all.by(by).max_groups(self.max_groups.unwrap_or(0));
        }
        if self.tree {
            all = all.tree(self.depth.unwrap_or(MAX_DEPTH));
        }
        if let Some(value) = self.above {
            all = all.above(value);
        }
        if let Some(path) = &self.vmlinux {
            all = all.vmlinux(path);
        }
        all.worst(self.worst.unwrap_or(0))
            .max_sleepers(self.max_sleepers.unwrap_or(0))
    }

    /// Opens a monitor and gives it the regions.
    pub fn open(
        &self,
        session: &mut Session,
        events: &[Event],
        regions: &[Region],
    ) -> Result<Monitor> {
        let mut builder = events.iter().cloned().fold(Builder::new(), Builder::count);
        if self.prints_passes() {
            builder = builder.ring_size(self.buffer.size()?.unwrap_or(DEFAULT_RING_SIZE));
        }
        let cpus = self
            .cpus
            .as_ref()
            .map_or(Target::AllCpus, |cpus| Target::Cpus(cpus.0.clone()));
        let monitor = builder.target(cpus).open().map_err(explain)?;

        let mut regions = self.details(regions);
        if let Some(pid) = self.pid {
            target::check_process(pid)?;
            session.end_with(&Target::Process(pid))?;
            regions = regions.process(pid).descendants(true);
        } else if let Some(pid) = session.command_pid().filter(|_| self.measures_command()) {
            regions = regions.process(pid).descendants(true).on_exec(true);
        }
        monitor
            .attach(&regions)
            .map_err(|error| self.explain(error))?;
        Ok(monitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_values_are_read_as_people_type_them() {
        let keys = [
            "COMM",
            "arg6",
            "log2( arg3 )",
            "log2(retval)",
            "arg0",
            "arg7",
            "log2(pid)",
        ];
        let found = [
            Some(By::Comm),
            Some(By::Argument(6)),
            Some(By::ArgumentBits(3)),
            Some(By::RetvalBits),
            None,
            None,
            None,
        ];
        assert_eq!(keys.map(|text| key(text).ok().map(|it| it.1)), found);
        let values = ["5000", "1,500", "2M", "5ms", " 20us", "1s", "5 apples"];
        let found = [
            Some(5000),
            Some(1500),
            Some(2_000_000),
            Some(5_000_000),
            Some(20_000),
            Some(1_000_000_000),
            None,
        ];
        assert_eq!(values.map(|text| value(text).ok()), found);
    }
}
