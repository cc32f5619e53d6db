// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lines in a running kernel. A stock kprobe at each place must fire when its line runs.

use pmu_notify_debuginfo::{places_of_line, KernelPlace};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;

const SUBJECT: &str = include_str!("../../../qemu-test/modules/subject/subject.c");
const CALLS: &str = include_str!("../../../qemu-test/modules/subject/subject.h");
const BUILTIN: &str = include_str!("../../../qemu-test/builtin/builtin_marker.c");

fn line_of(source: &str, text: &str) -> u32 {
    source.lines().position(|it| it.trim() == text).unwrap() as u32 + 1
}

/// The number of one of the subject's ioctls.
fn call(name: &str) -> u32 {
    let mut calls = CALLS.lines().filter(|it| it.starts_with("\tSUBJECT_"));
    0x5300 + calls.position(|it| it.contains(name)).unwrap() as u32
}

fn staged(name: &str) -> PathBuf {
    let path = PathBuf::from(std::env::var_os("MODULES").unwrap()).join(name);
    if !path.exists() {
        eprintln!("SKIP: this machine has no {name}");
        std::process::exit(77);
    }
    path
}

fn shell(command: &str) -> String {
    let output = Command::new("sh").args(["-ec", command]).output().unwrap();
    assert!(output.status.success(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// How often `work` passes the place.
fn hits(place: &KernelPlace, work: impl FnOnce()) -> u32 {
    let module = place.module.as_ref().map(|name| format!("{name}:"));
    let (module, symbol, offset) = (module.unwrap_or_default(), &place.symbol, place.offset);
    shell(&format!(
        "cd /sys/kernel/tracing; echo p:line {module}{symbol}+{offset} >kprobe_events
        echo 1 >events/kprobes/line/enable"
    ));
    work();
    let hits = shell(
        "cd /sys/kernel/tracing; awk '$1 == \"line\" { print $2 }' kprobe_profile
        echo 0 >events/kprobes/line/enable; echo >kprobe_events; echo >trace",
    );
    hits.trim().parse().unwrap()
}

#[test]
#[ignore = "needs the module"]
fn a_line_of_a_module_is_where_it_runs() {
    let image = staged("subject.ko");
    let line = line_of(SUBJECT, "wake_up_all(&bedroom);");
    let find = || places_of_line("subject.c", line, Some(&image));
    assert!(find().unwrap_err().to_string().contains("not loaded"));
    shell("insmod $MODULES/subject.ko");
    let places = find().unwrap();
    assert_eq!(places.len(), 1);
    let passes = hits(&places[0], || {
        let device = File::open("/dev/subject").unwrap();
        for name in ["WAKE", "SLEEPERS", "WAKE", "NEST", "WAKE"] {
            // SAFETY: These calls take a number, and touch none of our memory.
            let result = unsafe { libc::ioctl(device.as_raw_fd(), call(name).into(), 0) };
            assert_eq!(result, 0);
        }
    });
    shell("rmmod subject");
    assert_eq!(passes, 3);
}

#[test]
#[ignore = "needs the module"]
fn a_line_of_the_kernel_is_where_it_runs() {
    std::os::unix::fs::symlink(staged("vmlinux"), "vmlinux").unwrap();
    let line = line_of(BUILTIN, "return pass_100();");
    let places = places_of_line("builtin/builtin_marker.c", line, None).unwrap();
    assert_eq!((places.len(), &places[0].module), (1, &None));
    let passes = hits(&places[0], || {
        for length in ["100", "0", "100", "10000"] {
            fs::write("/sys/module/builtin_marker/parameters/run", length).unwrap();
        }
    });
    assert_eq!(passes, 2);
}
