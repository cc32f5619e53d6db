// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files that earlier releases saved keep opening. Those in `format-1/` come from real runs in the
//! arm64 guest, and must never be changed.

use serde_json::{json, Value};
use std::process::Command;

fn run(arguments: &[&str]) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_pmu-notify"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1"))
        .args(arguments)
        .arg("--json")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// `record -e page-faults:u -c 1 -g -- fault-pages 20`. The total is what `perf script` shows.
#[test]
fn a_format_1_recording_opens() {
    let report = run(&["report", "record.data"]);
    let event = &report["events"][0];
    assert_eq!(report["complete"], true);
    assert_eq!(event["name"], "page-faults:u");
    assert_eq!((&event["samples"], &event["lost"]), (&json!(57), &json!(0)));
    assert_eq!(event["threads"][0]["name"], "fault-pages");
    assert_eq!(event["addresses"][0]["file"], "/bin/fault-pages");
    assert_eq!(event["addresses"][0]["samples"], 20);
}

/// `stat -r 3 -e page-faults:u,instructions:u -- fault-pages 100`.
#[test]
fn a_format_1_stat_run_opens() {
    let row = &run(&["compare", "stat.json", "stat.json"])["rows"][0];
    assert_eq!(row["event"], "page-faults:u");
    assert_eq!(row["before"].as_f64().unwrap().round(), 138.0);
    assert_eq!(row["verdict"], "no_difference");
}

/// Passes of 100, 0, 100, 10,000 and 100 instructions.
#[test]
fn a_format_1_between_run_opens() {
    let row = &run(&["compare", "between.json", "between.json"])["rows"][0];
    assert_eq!(row["region"], "builtin");
    assert_eq!(row["before"], 2060.0);
    assert_eq!(row["verdict"], "no_difference");
}
