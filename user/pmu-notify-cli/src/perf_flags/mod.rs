// SPDX-License-Identifier: MIT OR Apache-2.0

//! What to say to one who gives a flag of perf's that we do not take.

mod table;

use clap::error::{ContextKind, ErrorKind};
use std::ffi::OsString;
use table::{CLASHES, COMMANDS};

/// What to use in place of a flag. perf lets `no-` be put before a long one, or taken from it.
fn advice(command: &str, flag: &str) -> Option<&'static str> {
    let (_, rows) = COMMANDS.iter().find(|(name, _)| *name == command)?;
    let find = |flag: &str| {
        let has = |flags: &str| flags.split_whitespace().any(|it| it == flag);
        rows.iter().find(|(flags, _)| has(flags)).map(|row| row.1)
    };
    find(flag).or_else(|| match flag.strip_prefix("--no-") {
        Some(name) => find(&format!("--{name}")),
        None => find(&format!("--no-{}", flag.strip_prefix("--")?)),
    })
}

/// The whole message for an error of clap's in `words`, if a flag of perf's may be its cause.
pub fn explain(error: &clap::Error, words: &[OsString]) -> Option<String> {
    let command = words.get(1)?.to_str()?;
    let at_fault = error.get(ContextKind::InvalidArg)?.to_string();
    if error.kind() == ErrorKind::UnknownArgument {
        let advice = advice(command, &at_fault)?;
        return Some(format!(
            "pmu-notify: {command} does not take perf's {at_fault}; {advice}"
        ));
    }
    let clash = CLASHES.iter().find(|clash| {
        clash.command == command
            && at_fault.split(' ').next() == Some(clash.ours)
            && words.iter().any(|word| word == clash.flag)
    })?;
    let (flag, advice) = (clash.flag, advice(command, clash.flag)?);
    Some(format!(
        "{error}\nHere {flag} means {}. If you meant perf's {flag}, {advice}.",
        clash.ours
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::Cli;
    use clap::Parser;

    /// Each line is a command, and the spellings of one of its options.
    const PERF: &str = include_str!("../../tests/perf-options.txt");

    fn options() -> impl Iterator<Item = (&'static str, &'static str)> {
        let lines = PERF.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(|line| {
            let (command, flags) = line.split_once(' ').unwrap();
            flags.split(' ').map(move |flag| (command, flag))
        })
    }

    fn refusal(line: &str) -> Option<(ErrorKind, Option<String>)> {
        let words = ["pmu-notify"].into_iter().chain(line.split(' '));
        let words = Vec::from_iter(words.map(OsString::from));
        let error = Cli::try_parse_from(&words).err()?;
        Some((error.kind(), explain(&error, &words)))
    }

    #[test]
    fn every_option_of_perfs_is_taken_or_has_a_remedy() {
        let elsewhere = ["--stdio", "--sort", "-s"].map(|flag| ("report", flag));
        assert!(options().count() > 300);
        for (command, flag) in options().filter(|option| !elsewhere.contains(option)) {
            if let Some((ErrorKind::UnknownArgument, message)) =
                refusal(&format!("{command} {flag}"))
            {
                let message = message.unwrap_or_else(|| panic!("{command} {flag} has no remedy"));
                assert!(message.contains(&format!("perf's {flag}; ")), "{message}");
            }
        }
    }

    #[test]
    fn the_table_has_only_perfs_options_and_each_once() {
        for (command, rows) in COMMANDS {
            let flags = Vec::from_iter(rows.iter().flat_map(|row| row.0.split_whitespace()));
            for (at, &flag) in flags.iter().enumerate() {
                let positive = flag.replace("--no-", "--");
                let is_it = |it| it == (command, flag) || it == (command, &*positive);
                assert!(options().any(is_it), "{command} {flag}");
                assert!(!flags[..at].contains(&flag), "{command} {flag}");
            }
        }
    }

    #[test]
    fn a_flag_is_found_however_it_is_written() {
        for (line, words) in [
            ("stat -aj", "perf's -j; use --json"),
            ("stat -e cs --cgroup=a ls", "perf's --cgroup; nothing"),
            ("stat --no-scale ls", "never scaled"),
            ("record -m512 -- ls", "--buffer-size"),
            ("record --buildid ls", "build IDs"),
            ("report --no-children", "leave it out"),
            ("report -n", "Here -n means --top"),
            ("record --period ls", "Here --period means --count"),
        ] {
            let message = refusal(line).unwrap().1.unwrap();
            assert!(message.contains(words), "{line}: {message}");
        }
        for line in [
            "stat --evnt cs",
            "report --top x",
            "watch -G",
            "stat --help",
            "-j",
        ] {
            assert_eq!(refusal(line).unwrap().1, None, "{line}");
        }
        assert!(refusal("stat ls -j").is_none());
    }
}
