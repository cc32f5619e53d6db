// SPDX-License-Identifier: MIT OR Apache-2.0

//! A command that waits, just short of `exec`, until its monitor is ready.

use super::signals::Signals;
use anyhow::{Context, Result};
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, mem, ptr};

/// How long a command gets to act on a signal.
const PATIENCE: Duration = Duration::from_secs(2);

/// `exec` failed.
#[derive(Debug)]
pub struct CannotRun {
    program: OsString,
    cause: io::Error,
}

impl CannotRun {
    pub fn new(program: &OsStr, cause: io::Error) -> Self {
        CannotRun {
            program: program.into(),
            cause,
        }
    }

    /// The exit status that a shell would give.
    pub fn status(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        }
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot run '{}': {}",
            self.program.to_string_lossy(),
            self.cause
        )
    }
}

impl std::error::Error for CannotRun {}

/// The file that `exec` would run.
pub fn find_program(program: &OsStr) -> Option<(PathBuf, fs::Metadata)> {
    let search = env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'));
    let mut candidates =
        env::split_paths(search.as_deref().unwrap_or_default()).map(|folder| folder.join(program));
    candidates.find_map(|path| {
        let file = fs::metadata(&path).ok()?;
        (file.is_file() && file.mode() & 0o111 != 0).then_some((path, file))
    })
}

/// What this program was started with, and changes for itself. Every run's command gets the same.
struct Inheritance {
    on_child: libc::sighandler_t,
    open_files: libc::rlimit,
}

static INHERITANCE: LazyLock<Inheritance> = LazyLock::new(|| {
    // SAFETY: zeros are a valid limit, and the pointer is to that local.
    unsafe {
        let mut open_files = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut open_files);
        Inheritance {
            // If SIGCHLD were ignored, the status would be thrown away.
            on_child: libc::signal(libc::SIGCHLD, libc::SIG_DFL),
            open_files,
        }
    }
});

/// A child process. Dropping it asks it to end.
pub struct Child {
    pid: libc::pid_t,
    program: OsString,
    /// A byte lets the child go on. If its `exec` fails, the error number comes back.
    gate: Option<UnixStream>,
    status: Option<u8>,
}

impl Child {
    /// Forks. With `divert`, the command's standard output goes to standard error.
    pub fn fork(command: &[OsString], signals: &Signals, divert: bool) -> Result<Self> {
        let words: Result<Vec<_>, _> = command
            .iter()
            .map(|word| CString::new(word.as_bytes()))
            .collect();
        let words = words?;
        let argv: Vec<_> = words
            .iter()
            .map(|word| word.as_ptr())
            .chain([ptr::null()])
            .collect();
        let (gate, inside) = UnixStream::pair().context("cannot start the command")?;
        let inheritance = &*INHERITANCE;

        // SAFETY: this program has one thread. The pointers are to locals, and `argv` is a list of
        // strings that ends with null. The child never returns.
        let pid = unsafe {
            let pid = libc::fork();
            if pid == 0 {
                drop(gate);
                let fd = inside.as_raw_fd();
                let mut wait = libc::pollfd {
                    fd,
                    events: libc::POLLIN,
                    revents: 0,
                };
                while libc::poll(&mut wait, 1, -1) < 0 {}
                if wait.revents == libc::POLLIN {
                    libc::recv(fd, [0u8].as_mut_ptr().cast(), 1, 0);
                    if divert {
                        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                    }
                    libc::setrlimit(libc::RLIMIT_NOFILE, &inheritance.open_files);
                    libc::signal(libc::SIGCHLD, inheritance.on_child);
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                    signals.restore();
                    libc::execvp(argv[0], argv.as_ptr());
                    let errno = io::Error::last_os_error()
                        .raw_os_error()
                        .unwrap_or(libc::EIO);
                    let _ = (&inside).write_all(&errno.to_ne_bytes());
                }
                libc::_exit(127);
            }
            pid
        };
        if pid < 0 {
            return Err(io::Error::last_os_error()).context("cannot start the command");
        }
        Ok(Child {
            pid,
            program: command[0].clone(),
            gate: Some(gate),
            status: None,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    /// Lets the command run, and returns once `exec` has worked.
    pub fn release(&mut self) -> Result<()> {
        let Some(mut gate) = self.gate.take() else {
            return Ok(());
        };
        let mut errno = [0; 4];
        if gate
            .write_all(&[1])
            .and_then(|()| gate.read_exact(&mut errno))
            .is_ok()
        {
            let cause = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
            return Err(CannotRun::new(&self.program, cause).into());
        }
        Ok(())
    }

    /// The exit status as a shell gives it, if the command has ended.
    pub fn status(&mut self) -> Option<u8> {
        if self.status.is_some() {
            return self.status;
        }
        let mut status = 0;
        // SAFETY: `status` is valid for the write.
        if unsafe { libc::waitpid(self.pid, &mut status, libc::WNOHANG) } > 0 {
            let signalled = libc::WIFSIGNALED(status).then(|| 128 + libc::WTERMSIG(status));
            self.status = Some(signalled.unwrap_or(libc::WEXITSTATUS(status)) as u8);
        }
        self.status
    }

    /// Sends a signal, unless the command has ended.
    pub fn signal(&mut self, signal: i32) {
        if self.status().is_none() {
            // SAFETY: the call takes no pointer. The child is not reaped, so the id is still its own.
            unsafe { libc::kill(self.pid, signal) };
        }
    }

    /// Gives the command a moment to end.
    pub fn wait_briefly(&mut self) -> Option<u8> {
        let start = Instant::now();
        while self.status().is_none() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.gate = None;
        self.signal(libc::SIGTERM);
        if self.wait_briefly().is_none() {
            super::output::warn(format_args!(
                "the command, process {}, is still running",
                self.pid
            ));
        }
    }
}
