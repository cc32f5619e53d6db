// SPDX-License-Identifier: MIT OR Apache-2.0

//! Mappings, thread names, forks, exits and BPF programs, as they happen.
//!
//! The module's counters make no such records, so a stock dummy event on each CPU does.

use super::hotplug::{incarnation, Hotplug, CPUS};
use super::output::warn;
use super::ring::{Ring, DATA_SIZE, FORMAT_LOST};
use super::stock;
use crate::system;
use anyhow::{bail, ensure, Context, Result};
use pmu_notify::Target;
use pmu_notify_profile::perf_data::{field, flag, kind, Attr, Writer};
use pmu_notify_profile::{existing, procfs};
use rustc_hash::FxHashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

struct Cpu {
    number: u32,
    /// `None` while it cannot be followed.
    ring: Option<Ring>,
    /// The one for which the ring was made, or could not be.
    incarnation: Option<u64>,
}

/// Why a ring cannot be mapped.
#[derive(Debug)]
pub struct NoRoom;

impl std::fmt::Display for NoRoom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot map perf's buffer; raise 'ulimit -l'")
    }
}

pub struct Sideband {
    attr: Attr,
    /// Whether code that the kernel makes is followed too.
    in_kernel: bool,
    /// The tasks that are followed, or -1 for whole CPUs.
    tasks: Vec<i32>,
    cpus: Vec<Cpu>,
    /// The only process that can be sampled, if that is known.
    only: Option<u32>,
    /// An event on a whole CPU ends when that goes offline. One on a task does not.
    hotplug: Option<Hotplug>,
    /// When the last drain began.
    drained_at: u64,
    /// What rings that are gone had lost.
    lost_before: u64,
    /// Times that a CPU ran before it was followed.
    pub gaps: u64,
}

/// Puts a refusal of `perf_event_open` in words.
fn refusal(error: io::Error) -> Result<Option<Ring>> {
    let level = || {
        system::read("/proc/sys/kernel/perf_event_paranoid")?
            .parse::<i32>()
            .ok()
    };
    match (error.raw_os_error(), level()) {
        (Some(libc::ENODEV), _) => Ok(None),
        (Some(libc::EACCES), Some(level @ 3..)) => bail!(
            "cannot follow mappings: kernel.perf_event_paranoid is {level}, at which \
             perf_event_open needs CAP_SYS_ADMIN; set that sysctl to 2, or run this with sudo"
        ),
        _ => Err(error).context("cannot follow mappings with perf_event_open"),
    }
}

fn may_follow_cpus(attr: Attr) -> bool {
    !stock::open(attr, -1, 0).is_err_and(|error| error.raw_os_error() == Some(libc::EACCES))
}

impl Sideband {
    /// Follows a command and its children from its `exec`. Any other target has threads already,
    /// so whole CPUs are followed, at one event each, if this user may.
    pub fn open(
        target: &Target,
        on_exec: bool,
        clock: i32,
        in_kernel: bool,
        with_data: bool,
    ) -> Result<Self> {
        let data = if with_data { flag::MMAP_DATA } else { 0 };
        let wanted =
            flag::MMAP | flag::MMAP2 | flag::BUILD_ID | flag::COMM | flag::COMM_EXEC | flag::TASK;
        let manner = flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::WATERMARK;
        let mut attr = Attr {
            kind: Attr::TYPE_SOFTWARE,
            config: [Attr::SOFTWARE_DUMMY, 0, 0],
            sample_type: field::BASIC,
            read_format: FORMAT_LOST,
            flags: wanted | data | manner | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV,
            watermark: DATA_SIZE as u32 / 4,
            clock,
            ..Attr::default()
        };
        let (tasks, only) = match *target {
            Target::Process(pid) if on_exec => {
                attr.flags |= flag::DISABLED | flag::ENABLE_ON_EXEC | flag::INHERIT;
                (vec![pid as i32], None)
            }
            Target::Process(id) | Target::Thread(id) if !may_follow_cpus(attr) => {
                attr.flags |= flag::INHERIT;
                let threads = procfs::threads(id);
                ensure!(
                    !threads.is_empty(),
                    "cannot list the threads of {id} in /proc"
                );
                (threads.into_iter().map(|it| it as i32).collect(), None)
            }
            Target::Thread(tid) => (vec![-1], procfs::process_of(tid)),
            _ => (vec![-1], None),
        };
        system::allow_many_files();
        let mut sideband = Sideband {
            attr,
            in_kernel,
            cpus: Vec::new(),
            only,
            hotplug: (tasks == [-1]).then(|| Hotplug::new(CPUS)),
            tasks,
            drained_at: system::now(clock),
            lost_before: 0,
            gaps: 0,
        };
        for number in system::possible_cpus()? {
            let incarnation = incarnation(number);
            let ring = sideband.follow(number)?;
            sideband.cpus.push(Cpu {
                number,
                incarnation: incarnation.filter(|_| ring.is_some()),
                ring,
            });
        }
        ensure!(
            sideband.rings().count() > 0,
            "cannot follow mappings on any CPU"
        );
        Ok(sideband)
    }

    /// `None` if the CPU is offline.
    fn follow(&self, cpu: u32) -> Result<Option<Ring>> {
        let mut ring: Option<Ring> = None;
        for &task in &self.tasks {
            match (stock::open(self.attr, task, cpu as i32), &mut ring) {
                (Ok(file), None) => ring = Some(Ring::map(file).context(NoRoom)?),
                (Ok(file), Some(ring)) => {
                    ring.share_with(file)
                        .context("cannot follow a thread's mappings")?;
                }
                (Err(error), _) if error.raw_os_error() == Some(libc::ESRCH) => {}
                (Err(error), _) => return refusal(error),
            }
        }
        if let Some(ring) = ring.as_mut().filter(|_| self.in_kernel) {
            // Any task may load a program that ours then runs. Not all users may follow that.
            let flags = flag::KSYMBOL | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID;
            let event = stock::open(Attr { flags, ..self.attr }, -1, cpu as i32);
            let _ = event.and_then(|event| ring.share_with(event));
        }
        Ok(ring)
    }

    fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.cpus.iter().filter_map(|cpu| cpu.ring.as_ref())
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let news = self.hotplug.as_ref().and_then(Hotplug::source);
        self.rings().map(AsFd::as_fd).chain(news)
    }

    /// Copies the records, and tells `seen` the process and the time of each.
    fn copy(&self, writer: &mut Writer, seen: &mut impl FnMut(u32, u64)) {
        for ring in self.rings() {
            ring.drain(|record| {
                let [head, task, .., time, _cpu, _id] = *record else {
                    return;
                };
                let known = matches!(
                    head as u32,
                    kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT
                );
                if head as u32 == kind::KSYMBOL {
                    writer.copy(record);
                } else if known && self.only.is_none_or(|pid| pid == task as u32) {
                    writer.copy(record);
                    seen(task as u32, time);
                }
            });
        }
    }

    /// Moves the records into the file. The `last` time, it looks at the CPUs whether due or not.
    pub fn drain(&mut self, writer: &mut Writer, last: bool) {
        let Some(hotplug) = &mut self.hotplug else {
            return self.copy(writer, &mut |_, _| {});
        };
        let since = std::mem::replace(&mut self.drained_at, system::now(self.attr.clock));
        let due = hotplug.is_due() || last;
        let has_changed = |cpu: &Cpu| incarnation(cpu.number) != cpu.incarnation;
        if due && self.cpus.iter().any(has_changed) {
            self.catch_up(writer, since);
        } else {
            self.copy(writer, &mut |_, _| {});
        }
    }

    /// Follows the CPUs that have come, and makes up from `/proc` for what they did unseen.
    fn catch_up(&mut self, writer: &mut Writer, since: u64) {
        let mut newest: FxHashMap<u32, u64> = FxHashMap::default();
        let mut seen = |pid, time: u64| {
            let newest = newest.entry(pid).or_default();
            *newest = time.max(*newest);
        };
        let now: Vec<_> = self
            .cpus
            .iter()
            .map(|cpu| incarnation(cpu.number))
            .collect();
        self.copy(writer, &mut seen);
        let gaps = self.gaps;
        for (index, incarnation) in now.into_iter().enumerate() {
            let cpu = &mut self.cpus[index];
            if incarnation == cpu.incarnation {
                continue;
            }
            let (number, old) = (cpu.number, cpu.ring.take());
            self.lost_before += old.and_then(|ring| ring.lost().ok()).unwrap_or(0);
            let followed = self.follow(number);
            // One that is still on its way is tried again.
            let is_offline = matches!(followed, Ok(None));
            self.gaps += u64::from(!is_offline);
            self.cpus[index] = Cpu {
                number,
                ring: followed
                    .inspect_err(|error| warn(format_args!("CPU {number}: {error:#}")))
                    .unwrap_or(None),
                incarnation: incarnation.filter(|_| !is_offline),
            };
        }
        if self.gaps == gaps {
            return;
        }
        let now = || system::now(self.attr.clock);
        let with_data = self.attr.flags & flag::MMAP_DATA != 0;
        let processes: Vec<_> = existing::processes(self.only, with_data, now).collect();
        self.copy(writer, &mut seen);
        for process in processes {
            // As early as can be, for the gap's samples; but a fork or an exec would undo it.
            let earliest = newest
                .get(&process.pid)
                .map_or(since, |time| since.max(time + 1));
            writer.describe_as_of(earliest.min(process.time));
            process.describe(writer);
        }
        writer.describe_as_of(0);
    }

    /// The records that found a ring full.
    pub fn lost(&self) -> io::Result<u64> {
        Ok(self.lost_before + self.rings().map(Ring::lost).sum::<io::Result<u64>>()?)
    }
}
