// SPDX-License-Identifier: MIT OR Apache-2.0

//! `report` on a recording that is far larger than its memory.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

const ROUND: u64 = 5000;
const STACKS: u64 = 100;

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A header and one attr, whose samples have an IP, a task, a time and a call chain.
fn header(data_size: u64) -> Vec<u8> {
    let magic = u64::from_le_bytes(*b"PERFILE2");
    let mut words = vec![magic, 104, 80, 104, 80, 184, data_size];
    words.resize(13, 0);
    words.extend([64 << 32, 0, 1, 0b100111]);
    words.resize(23, 0);
    bytes(&words)
}

/// Samples of 56 bytes, and the mark that ends a round.
fn round() -> Vec<u8> {
    let sample = |n: u64| {
        [
            (56 << 48) | (2 << 32) | 9,
            0x1000 + n % STACKS,
            1,
            0,
            2,
            0x2000,
            0x3000,
        ]
    };
    let samples = (0..ROUND).flat_map(sample);
    bytes(&samples.chain([(8 << 48) | 68]).collect::<Vec<_>>())
}

fn peak_kilobytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM"));
    let figure = line.unwrap().split_whitespace().nth(1);
    figure.unwrap().parse().unwrap()
}

fn memory_stays_level(samples: u64) {
    let rounds = samples / ROUND;
    let mut report = Command::new(env!("CARGO_BIN_EXE_pmu-notify"))
        .args(["report", "--json", "--sort=tid,cpu,srcline", "/dev/stdin"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut round) = (report.stdin.take().unwrap(), round());
    input
        .write_all(&header(rounds * round.len() as u64))
        .unwrap();
    let mut peaks = Vec::new();
    for number in 1..=rounds {
        for sample in round.chunks_exact_mut(56) {
            sample[24..32].copy_from_slice(&number.to_le_bytes());
        }
        if [20, rounds].contains(&number) {
            peaks.push(peak_kilobytes(report.id()));
        }
        input.write_all(&round).unwrap();
    }
    drop(input);

    let output = report.wait_with_output().unwrap();
    assert!(output.status.success());
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let event = &json["events"][0];
    assert_eq!(event["samples"], samples);
    assert_eq!(event["addresses"][0]["samples"], samples / STACKS);
    assert_eq!(event["sorted"][0]["samples"], samples / STACKS);
    println!("peak memory in kB, early and at the end: {peaks:?}");
    assert!(peaks[1] < peaks[0] + 1000, "{peaks:?}");
}

#[test]
fn memory_stays_level_over_a_million_samples() {
    memory_stays_level(1_000_000);
}

#[test]
#[ignore = "takes half a minute without --release"]
fn memory_stays_level_over_ten_million_samples() {
    memory_stays_level(10_000_000);
}
