// SPDX-License-Identifier: MIT OR Apache-2.0

//! What samples can be sorted by.

use serde::Serialize;
use std::str::FromStr;

/// A key of `perf report --sort`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Key {
    Comm,
    Pid,
    Tid,
    Cpu,
    Dso,
    Symbol,
    Srcline,
    Data,
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match &*text.trim().to_ascii_lowercase() {
            "comm" => Key::Comm,
            "pid" | "tgid" => Key::Pid,
            "tid" => Key::Tid,
            "cpu" => Key::Cpu,
            "dso" => Key::Dso,
            "sym" | "symbol" => Key::Symbol,
            "srcline" => Key::Srcline,
            "data" | "symbol_daddr" => Key::Data,
            _ => return Err("the keys are comm, pid, tid, cpu, dso, sym (or symbol), srcline and data; 'perf report' has others"),
        })
    }
}
