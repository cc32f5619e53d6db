// SPDX-License-Identifier: MIT OR Apache-2.0

//! Instructions per cycle and miss rates, from the events that are there.

use serde::{Serialize, Serializer};

/// perf's name for a ratio, the event above the line, and the one below.
const PAIRS: [(&str, &str, &str); 9] = [
    (IPC, "instructions", "cycles"),
    ("cache_miss_rate", "cache-misses", "cache-references"),
    ("branch_miss_rate", "branch-misses", "branches"),
    ("l1d_miss_rate", "L1-dcache-load-misses", "L1-dcache-loads"),
    ("llc_miss_rate", "LLC-load-misses", "LLC-loads"),
    ("l1i_miss_rate", "L1-icache-load-misses", "L1-icache-loads"),
    ("dtlb_miss_rate", "dTLB-load-misses", "dTLB-loads"),
    ("itlb_miss_rate", "iTLB-load-misses", "iTLB-loads"),
    (
        "l1_prefetch_miss_rate",
        "L1-dcache-prefetch-misses",
        "L1-dcache-prefetches",
    ),
];
const IPC: &str = "insn_per_cycle";

#[derive(Debug, PartialEq)]
pub struct Ratio {
    /// With the PMU and the modes of its events: `insn_per_cycle:u`, `cpu_core/llc_miss_rate/`.
    pub name: String,
    /// The event above the line, beside which it is shown.
    pub event: String,
    pub value: f64,
    /// `%`, or nothing.
    pub unit: &'static str,
}

/// In JSON, an object of names and values.
#[derive(Debug, Default, PartialEq)]
pub struct Ratios(pub Vec<Ratio>);

impl Ratios {
    /// The one to show beside an event.
    pub fn beside(&self, event: &str) -> Option<&Ratio> {
        self.0.iter().find(|ratio| ratio.event == event)
    }
}

impl Serialize for Ratios {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|ratio| (&ratio.name, ratio.value)))
    }
}

/// An event's name, taken apart.
struct Parts<'a> {
    pmu: Option<&'a str>,
    stem: &'a str,
    /// The modifiers that change what is counted.
    modes: String,
}

impl<'a> Parts<'a> {
    fn of(name: &'a str) -> Self {
        let (pmu, (stem, modifiers)) = match name.split_once('/') {
            Some((pmu, rest)) => (Some(pmu), rest.split_once('/').unwrap_or((rest, ""))),
            None => (None, name.split_once(':').unwrap_or((name, ""))),
        };
        // After a PMU's name, the library keeps the spelling that was typed.
        let stem = match stem {
            "cpu-cycles" | "cpu_cycles" => "cycles",
            "branch-instructions" => "branches",
            other => other,
        };
        let modes = modifiers.replace(['p', 'P'], "");
        Parts { pmu, stem, modes }
    }

    fn with_stem(&self, stem: &str) -> String {
        match (self.pmu, &*self.modes) {
            (Some(pmu), modes) => format!("{pmu}/{stem}/{modes}"),
            (None, "") => stem.into(),
            (None, modes) => format!("{stem}:{modes}"),
        }
    }
}

/// The ratios of events that have the same PMU and modes, from each event's name and total.
///
/// Give only totals that are whole. Nothing is divided by a total of 0 or less.
pub fn ratios<'a>(totals: impl IntoIterator<Item = (&'a str, f64)>) -> Ratios {
    let totals = totals.into_iter().filter(|(_, total)| *total >= 0.0);
    let totals = Vec::from_iter(totals.map(|(name, total)| (name, Parts::of(name), total)));
    let ratio = |(event, parts, above): &(&str, Parts, f64)| {
        let is_above = |pair: &&(_, &str, _)| pair.1.eq_ignore_ascii_case(parts.stem);
        let &(name, _, stem) = PAIRS.iter().find(is_above)?;
        let (.., below) = totals.iter().find(|(_, other, total)| {
            other.stem.eq_ignore_ascii_case(stem)
                && (other.pmu, &other.modes) == (parts.pmu, &parts.modes)
                && *total > 0.0
        })?;
        let (scale, unit) = if name == IPC { (1.0, "") } else { (100.0, "%") };
        Some(Ratio {
            name: parts.with_stem(name),
            event: event.to_string(),
            value: scale * above / below,
            unit,
        })
    };
    let mut found: Vec<Ratio> = Vec::new();
    for ratio in totals.iter().filter_map(ratio) {
        if found.iter().all(|other| other.name != ratio.name) {
            found.push(ratio);
        }
    }
    Ratios(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;

    fn json(totals: &[(&str, f64)]) -> String {
        serde_json::to_string(&ratios(totals.iter().copied())).unwrap()
    }

    #[test]
    fn every_pair_has_the_librarys_names() {
        for (name, above, below) in PAIRS {
            let [above, below] = [above, below].map(|it| it.parse::<Event>().unwrap());
            let value = if name == IPC { "0.25" } else { "25.0" };
            let found = json(&[(below.name(), 8.0), (above.name(), 2.0)]);
            assert_eq!(found, format!(r#"{{"{name}":{value}}}"#));
        }
    }

    #[test]
    fn only_the_same_modes_and_pmu_pair() {
        let totals = [
            ("instructions", 1.0),
            ("instructions:u", 6.0),
            ("instructions:up", 7.0),
            ("cycles:k", 1.0),
            ("cycles:upp", 3.0),
            ("cpu_atom/instructions/u", 1.0),
            ("cpu_core/instructions/u", 8.0),
            ("cpu_core/cpu-cycles/u", 2.0),
            ("cpu_core/llc-loads/", 2.0),
            ("cpu_core/llc-load-misses/", 1.0),
        ];
        assert_eq!(
            json(&totals),
            r#"{"insn_per_cycle:u":2.0,"cpu_core/insn_per_cycle/u":4.0,"cpu_core/llc_miss_rate/":50.0}"#
        );
    }

    #[test]
    fn no_ratio_is_infinite_or_negative() {
        for (above, below) in [(1.0, 0.0), (0.0, 0.0), (-1.0, 5.0), (1.0, -5.0)] {
            assert_eq!(json(&[("instructions", above), ("cycles", below)]), "{}");
        }
    }
}
