// SPDX-License-Identifier: MIT OR Apache-2.0

//! Running a command as if this process had become it, but to be there when it ends.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr;

/// Signals that another process sends go on to the command. A terminal's reach it anyway.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: this program has one thread. The pointers are to locals, for which zeros are valid,
    // and the calls between the fork and the exec are async-signal-safe.
    unsafe {
        let mut awaited = MaybeUninit::zeroed().assume_init();
        let mut usual = awaited;
        libc::sigfillset(&mut awaited);
        // Job control must stop and continue this process too.
        for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT] {
            libc::sigdelset(&mut awaited, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut usual);
        // If SIGCHLD were ignored, the status would be thrown away.
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(libc::SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &usual, ptr::null_mut());
            Ok(())
        });
        let mut child = command.spawn()?;
        let pid = child.id() as libc::pid_t;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let mut info: libc::siginfo_t = MaybeUninit::zeroed().assume_init();
            let signal = libc::sigwaitinfo(&awaited, &mut info);
            // The command's own, as to its whole group, has reached it too.
            let is_ours_alone = info.si_code <= 0 && info.si_pid() != pid;
            // A terminal tells only the session's leader that it has hung up.
            let is_hang_up = signal == libc::SIGHUP && libc::getsid(0) == libc::getpid();
            if signal > 0 && (is_ours_alone || is_hang_up) {
                libc::kill(pid, signal);
            }
        }
    }
}

/// Dies of the signal that the command died of, or else gives its exit status.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or(0) as u8;
    };
    // SAFETY: the pointers are to a local set, for which zeros are valid.
    unsafe {
        let mut only = MaybeUninit::zeroed().assume_init();
        libc::sigaddset(&mut only, signal);
        // Our core would take the place of the command's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
    }
    128 + signal as u8
}
