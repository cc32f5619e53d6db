// SPDX-License-Identifier: MIT OR Apache-2.0

//! A start at an exec, on perf. It needs neither the module nor a PMU.

use std::io::{Read, Write};
use std::mem;
use std::process::{Command, Stdio};

use pmu_notify::{BackendKind, Builder, Event, Target};

/// Each CPU has a period of its own. Children inherit this.
fn keep_to_one_cpu() {
    // SAFETY: zeros are an empty set, and the size is that local's.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

#[test]
fn a_reset_restarts_a_period_that_was_set_before_the_exec() {
    const SCRIPT: &str = r#"echo; read line && exec sh -c "$0" "$0""#;
    let faults: Event = "page-faults:u".parse().unwrap();
    let builder = Builder::new().backend(BackendKind::Perf);
    if builder.clone().count(faults.clone()).open().is_err() {
        return eprintln!("SKIP: perf_event_open is closed here");
    }
    keep_to_one_cpu();
    let mut shell = Command::new("sh");
    let shell = shell.args(["-c", SCRIPT, SCRIPT]);
    let mut shell = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut to, mut from) = (shell.stdin.take().unwrap(), shell.stdout.take().unwrap());
    from.read_exact(&mut [0]).unwrap();
    let mut exec = || {
        to.write_all(b"\n").unwrap();
        from.read_exact(&mut [0]).unwrap();
    };

    let builder = builder.target(Target::Process(shell.id()));
    let counter = builder.clone().count(faults.clone()).open().unwrap();
    let each = counter.measure(&mut exec).unwrap().1[0].value();

    let monitor = builder.sample(faults, 1 << 20).open_count_only().unwrap();
    monitor.start_on_exec().unwrap();
    monitor.set_period(0, each * 3 / 2).unwrap();
    exec();
    monitor.reset().unwrap();
    let overflows = [(); 2].map(|()| {
        exec();
        monitor.take_overflows().unwrap()[0]
    });
    drop(to);
    shell.wait().unwrap();
    assert_eq!(overflows, [0, 1]);
}
