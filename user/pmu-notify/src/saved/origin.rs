// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where and when a saved run was made.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::time::SystemTime;

/// Keys of a saved run, which the files of the first release lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The release and the build, as `uname -rv` prints them.
    pub kernel: Option<String>,
    pub cpu: Option<String>,
    pub command: Option<Vec<String>>,
    /// RFC 3339, in UTC.
    pub date: Option<String>,
}

impl Origin {
    pub fn now(command: &[OsString]) -> Self {
        let read = |path: &str| Some(fs::read_to_string(path).ok()?.trim().to_owned());
        let kernel = |name| read(&format!("/proc/sys/kernel/{name}"));
        let release = kernel("osrelease").zip(kernel("version"));
        let words = command.iter().map(|word| word.to_string_lossy().into());
        Origin {
            kernel: release.map(|(release, build)| format!("{release} {build}")),
            cpu: read("/proc/cpuinfo").map(|text| describe_cpus(&text)),
            command: (!command.is_empty()).then(|| words.collect()),
            date: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        }
    }
}

/// The models in `/proc/cpuinfo`, by whichever keys this architecture has, and how many CPUs.
fn describe_cpus(cpuinfo: &str) -> String {
    const NAMES: [&str; 2] = ["model name", "uarch"];
    const NUMBERS: [&str; 4] = ["CPU implementer", "CPU part", "mvendorid", "marchid"];
    let values = |wanted: &str| -> Vec<&str> {
        let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        let fields = fields.filter(|(key, _)| key.trim() == wanted);
        fields.map(|(_, value)| value.trim()).collect()
    };
    let distinct = |key: &str| {
        let all = Vec::from_iter(BTreeSet::from_iter(values(key)));
        (!all.is_empty()).then(|| all.join(" and "))
    };
    let numbers = NUMBERS
        .iter()
        .filter_map(|key| Some(format!("{key} {}", distinct(key)?)));
    let online = format!("{} online", values("processor").len());
    let parts = NAMES.into_iter().filter_map(distinct).chain(numbers);
    parts.chain([online]).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_described_without_what_changes_by_the_moment() {
        let x86 = "processor\t: 0\nmodel\t: 85\nmodel name\t: Xeon 8175M\ncpu MHz\t: 2500.1\n\n";
        assert_eq!(describe_cpus(&x86.repeat(2)), "Xeon 8175M, 2 online");
        let arm = |part| format!("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n");
        assert_eq!(
            describe_cpus(&(arm("0xd0b") + &arm("0xd05"))),
            "CPU implementer 0x41, CPU part 0xd05 and 0xd0b, 2 online"
        );
    }
}
