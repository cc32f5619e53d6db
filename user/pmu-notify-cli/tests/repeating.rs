// SPDX-License-Identifier: MIT OR Apache-2.0

//! The runs of `-r` differ in nothing that the command can see.

use std::os::unix::process::CommandExt;
use std::process::Command;

fn stat() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pmu-notify"));
    command.args(["stat", "--backend", "perf", "-e", "page-faults:u"]);
    command
}

#[test]
fn every_run_inherits_the_same_limits_and_ignored_signals() {
    if !stat().arg("true").output().unwrap().status.success() {
        return eprintln!("SKIP: perf_event_open is closed here");
    }
    let mut command = stat();
    command.args([
        "-r",
        "2",
        "--",
        "cat",
        "/proc/self/limits",
        "/proc/self/status",
    ]);
    // SAFETY: the calls take only a local, and are async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            let (rlim_cur, rlim_max) = (100, 200);
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur, rlim_max });
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            Ok(())
        });
    }
    let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
    for name in ["Max open files", "SigIgn"] {
        let lines = Vec::from_iter(output.lines().filter(|line| line.starts_with(name)));
        assert!(lines.len() == 2 && lines[0] == lines[1], "{lines:?}");
    }
}
