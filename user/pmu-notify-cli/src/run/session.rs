// SPDX-License-Identifier: MIT OR Apache-2.0

//! One run of a measurement: from its start until the command, the target, the user or the
//! timeout ends it.

use super::child::Child;
use super::events::explain;
use super::output::{self, say, Progress};
use super::signals::{Interruption, Signals};
use super::target::TargetArgs;
use crate::{number, system};
use anyhow::{Context, Result};
use pmu_notify::{Builder, Monitor, Target};
use pmu_notify_profile::saved::{Doubt, Doubts};
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

/// The longest that a record, or the line of progress, waits.
pub const TICK: Duration = Duration::from_millis(250);

/// The longest that a run may last.
#[derive(Clone, Copy, clap::Args)]
pub struct Timeout {
    /// End the run, and its command, after this long, such as 500ms or 2s
    #[arg(long, value_name = "TIME", value_parser = number::duration)]
    timeout: Option<Duration>,
}

pub struct Session<'a> {
    signals: &'a Signals,
    child: Option<Child>,
    /// The exit of any of these tasks ends the run.
    tasks: Vec<OwnedFd>,
    /// Sources that would end every wait at once.
    hung_up: Vec<RawFd>,
    interruption: Option<Interruption>,
    /// Whether the run goes on when standard output has failed.
    outlasts_reader: bool,
    start: Instant,
    limit: Duration,
    timed_out: bool,
    pub progress: Progress,
}

/// A monitor with its target.
pub struct Opened {
    pub monitor: Monitor,
    pub target: Target,
    /// Whether the target is the command, which is measured from its `exec`.
    pub on_exec: bool,
}

/// How a run's command ended.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// Whether a signal, or the loss of our reader, cut it short.
    pub interrupted: bool,
    /// Whether it was still running at the timeout.
    pub timed_out: bool,
    /// Its exit status; 0 if there is no command, or the target or the timeout came first.
    pub status: u8,
}

impl Ending {
    pub fn doubts(&self) -> Doubts {
        let mut doubts = Doubts::of_ending(self.interrupted, self.status);
        if self.timed_out {
            doubts.add(Doubt::new("timed_out", "--timeout ended the command"));
        }
        doubts
    }
}

impl<'a> Session<'a> {
    /// Prepares the command, if there is one. With `data_on_stdout`, it gets standard error instead.
    pub fn new(
        signals: &'a Signals,
        command: &[OsString],
        data_on_stdout: bool,
        limit: Timeout,
    ) -> Result<Self> {
        let child = (!command.is_empty()).then(|| Child::fork(command, signals, data_on_stdout));
        let mut session = Session {
            signals,
            child: child.transpose()?,
            tasks: Vec::new(),
            hung_up: Vec::new(),
            interruption: None,
            outlasts_reader: false,
            start: Instant::now(),
            limit: limit.timeout.unwrap_or(Duration::MAX),
            timed_out: false,
            progress: Progress::new(),
        };
        if let Some(pid) = session.command_pid() {
            session.end_with(&Target::Process(pid))?;
        }
        // For a target, a monitor, and the files that are looked at on the way.
        system::need_spare_files(3)?;
        Ok(session)
    }

    /// Says whether the result goes to a file too. If so, a command runs to its end even after the
    /// reader of standard output has gone.
    pub fn saving(&mut self, saving: bool) {
        self.outlasts_reader = saving && self.child.is_some();
    }

    pub fn command_pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::pid)
    }

    /// Makes the run end when a process or a thread does.
    pub fn end_with(&mut self, target: &Target) -> Result<()> {
        let (id, flags) = match *target {
            Target::Process(pid) => (pid, 0),
            Target::Thread(tid) => (tid, libc::PIDFD_THREAD),
            _ => return Ok(()),
        };
        // SAFETY: the call takes no pointer.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, id, flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error())
                .with_context(|| format!("cannot follow task {id}"));
        }
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        let task = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
        self.tasks.push(task);
        Ok(())
    }

    /// Opens a monitor on the target that the arguments choose.
    pub fn open(&mut self, args: &TargetArgs, builder: Builder) -> Result<Opened> {
        let chosen = args.chosen()?;
        let on_exec = chosen.is_none();
        if let Some(target) = &chosen {
            self.end_with(target)?;
        }
        let target = chosen
            .or(self.command_pid().map(Target::Process))
            .context("there is no target")?;
        // Without the module, each thread takes descriptors. A command keeps the earlier limit.
        system::allow_many_files();
        let builder = builder
            .children(matches!(target, Target::Process(_)))
            .max_threads(args.max_threads.unwrap_or(0));
        let monitor = builder.target(target.clone()).open().map_err(explain)?;
        Ok(Opened {
            monitor,
            target,
            on_exec,
        })
    }

    /// Starts the monitors, then the command.
    pub fn start<'m>(&mut self, monitors: impl IntoIterator<Item = &'m Opened>) -> Result<()> {
        for opened in monitors {
            if opened.on_exec {
                opened.monitor.start_on_exec()?;
            } else {
                opened.monitor.start()?;
            }
        }
        self.release()
    }

    /// Starts the clock, and the command.
    pub fn release(&mut self) -> Result<()> {
        self.start = Instant::now();
        match &mut self.child {
            Some(child) => child.release()?,
            None if io::stderr().is_terminal() => say("Measuring. Press Ctrl-C to finish."),
            None => {}
        }
        Ok(())
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Sleeps until a source can be read or the time is up. Returns false if the run is over.
    pub fn wait(&mut self, sources: &[BorrowedFd], timeout: Duration) -> Result<bool> {
        if !self.outlasts_reader && output::check().is_err() {
            self.interruption = self.signals.interruption().or(Some(Interruption {
                signal: libc::SIGTERM,
                from_terminal: false,
            }));
            return Ok(false);
        }
        let endings = self
            .tasks
            .iter()
            .map(AsFd::as_fd)
            .chain([self.signals.as_fd()]);
        let sources = sources
            .iter()
            .copied()
            .filter(|fd| !self.hung_up.contains(&fd.as_raw_fd()));
        let entry = |fd: BorrowedFd| libc::pollfd {
            fd: fd.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut entries: Vec<_> = endings.chain(sources).map(entry).collect();
        let timeout = timeout.min(self.limit.saturating_sub(self.elapsed()));
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos() as _,
        };
        // SAFETY: the pointers are to locals, and the length is that of `entries`.
        if unsafe {
            libc::ppoll(
                entries.as_mut_ptr(),
                entries.len() as _,
                &timeout,
                std::ptr::null(),
            )
        } < 0
        {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error).context("cannot wait for the target");
            }
        }
        let (endings, sources) = entries.split_at(self.tasks.len() + 1);
        let hung_up = sources
            .iter()
            .filter(|entry| entry.revents & (libc::POLLHUP | libc::POLLERR) != 0);
        self.hung_up.extend(hung_up.map(|entry| entry.fd));
        if endings.iter().all(|entry| entry.revents == 0) {
            self.timed_out = self.elapsed() >= self.limit;
            return Ok(!self.timed_out);
        }
        self.interruption = self.signals.interruption();
        if self
            .interruption
            .is_some_and(|it| it.from_terminal && it.signal == libc::SIGINT)
        {
            // The terminal has echoed "^C".
            say("");
        }
        Ok(false)
    }

    /// Ends the command.
    pub fn finish(mut self) -> Ending {
        let is_running = |child: &mut Child| child.status().is_none();
        let timed_out = self.timed_out && self.child.as_mut().is_some_and(is_running);
        let (interrupted, status) = match (&mut self.child, self.interruption) {
            (None, _) => (false, 0),
            (Some(child), None) => (false, child.status().unwrap_or(0)),
            (Some(child), Some(it)) => {
                if !it.from_terminal {
                    child.signal(it.signal);
                }
                (true, child.wait_briefly().unwrap_or(128 + it.signal as u8))
            }
        };
        Ending {
            interrupted,
            timed_out,
            status,
        }
    }
}
