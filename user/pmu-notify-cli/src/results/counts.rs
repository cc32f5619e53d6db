// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat` counted.

use super::accounting::problems;
use crate::statistics::Summary;
use pmu_notify::private::ratios::{ratios, Ratios};
use pmu_notify::private::{named::Named, origin::Origin};
use pmu_notify::Count;
use pmu_notify_profile::saved::Doubts;
use serde::Serialize;
use std::time::Duration;

/// One event's count, in one place and one run.
#[derive(Clone, Default)]
pub struct Reading {
    pub value: u64,
    pub enabled: Duration,
    pub running: Duration,
    pub problems: Vec<String>,
}

impl Reading {
    pub fn of(count: &Count) -> Self {
        Reading {
            value: count.value(),
            enabled: count.time_enabled(),
            running: count.time_running(),
            problems: problems(count),
        }
    }

    /// Adds up CPUs. An event need not run on all of them, as on a hybrid machine.
    fn sum(parts: &[&Reading]) -> Self {
        let never_ran = |name: &String| name == "never_ran";
        let ran = parts.iter().any(|it| !it.problems.iter().any(never_ran));
        let problems = parts.iter().flat_map(|it| it.problems.iter().cloned());
        Reading {
            value: parts.iter().fold(0, |sum, it| sum.wrapping_add(it.value)),
            enabled: parts.iter().map(|it| it.enabled).sum(),
            running: parts.iter().map(|it| it.running).sum(),
            problems: problems.filter(|it| !(ran && never_ran(it))).collect(),
        }
    }

    fn since(&self, earlier: &Reading) -> Self {
        Reading {
            value: self.value.wrapping_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
            problems: self.problems.clone(),
        }
    }
}

/// For each CPU, or once for the whole target, a reading of each event.
#[derive(Clone)]
pub struct Readings(pub Vec<Vec<Reading>>);

impl Readings {
    pub fn since(&self, earlier: &Readings) -> Self {
        let place = |(now, then): (&Vec<Reading>, &Vec<Reading>)| {
            let pairs = now.iter().zip(then);
            pairs.map(|(now, then)| now.since(then)).collect()
        };
        Readings(self.0.iter().zip(&earlier.0).map(place).collect())
    }
}

#[derive(Serialize)]
pub struct EventResult {
    /// The mean, to the nearest whole number.
    pub count: u64,
    pub mean: f64,
    pub stddev: Option<f64>,
    pub min: u64,
    pub max: u64,
    pub values: Vec<u64>,
    pub problems: Vec<String>,
    /// The mean time for which it was started, and the part of that spent on a PMU.
    #[serde(skip)]
    pub enabled: Duration,
    #[serde(skip)]
    pub running: Duration,
}

impl EventResult {
    /// From the reading of each run. There is at least one.
    fn new(readings: &[Reading]) -> Self {
        let values: Vec<u64> = readings.iter().map(|it| it.value).collect();
        let summary = Summary::of(&values.iter().map(|&value| value as f64).collect::<Vec<_>>());
        let sum: u128 = values.iter().map(|&value| u128::from(value)).sum();
        let size = values.len() as u128;
        let mut found: Vec<_> = readings.iter().flat_map(|it| it.problems.clone()).collect();
        found.sort_unstable();
        found.dedup();
        let mean = |time: fn(&Reading) -> Duration| {
            let total: Duration = readings.iter().map(time).sum();
            Duration::from_nanos((total.as_nanos() / size) as u64)
        };
        EventResult {
            count: ((sum + size / 2) / size) as u64,
            mean: summary.mean,
            stddev: summary.stddev,
            min: values.iter().copied().min().unwrap_or(0),
            max: values.iter().copied().max().unwrap_or(0),
            values,
            problems: found,
            enabled: mean(|it| it.enabled),
            running: mean(|it| it.running),
        }
    }

    pub fn has(&self, problem: &str) -> bool {
        self.problems.iter().any(|name| name == problem)
    }
}

/// The counts of the whole target, or of one CPU.
#[derive(Serialize)]
pub struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
    pub events: Named<EventResult>,
    pub ratios: Ratios,
}

/// The counts of some runs, or of one interval.
#[derive(Serialize)]
pub struct Counted {
    #[serde(flatten)]
    pub whole: Place,
    /// Empty unless each CPU is counted apart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<Place>,
}

impl Counted {
    /// Each of `runs` has a place for each of `cpus` or, if there are none, one in all.
    pub fn new(names: &[String], cpus: &[u32], runs: &[&Readings]) -> Self {
        let place = |cpu, reading: &dyn Fn(&Readings, usize) -> Reading| {
            let result = |event| {
                EventResult::new(&Vec::from_iter(runs.iter().map(|run| reading(run, event))))
            };
            let events: Named<_> = names.iter().cloned().zip((0..).map(result)).collect();
            let whole = events.0.iter().filter(|(_, it)| it.problems.is_empty());
            let ratios = ratios(whole.map(|(name, it)| (&**name, it.mean)));
            Place {
                cpu,
                events,
                ratios,
            }
        };
        let sum = |run: &Readings, event: usize| {
            Reading::sum(&Vec::from_iter(run.0.iter().map(|place| &place[event])))
        };
        let one = |(at, &cpu): (usize, &u32)| place(Some(cpu), &|run, it| run.0[at][it].clone());
        Counted {
            whole: place(None, &sum),
            cpus: cpus.iter().enumerate().map(one).collect(),
        }
    }

    /// Those that get lines of their own: the CPUs, or else the whole.
    pub fn places(&self) -> &[Place] {
        match &self.cpus[..] {
            [] => std::slice::from_ref(&self.whole),
            cpus => cpus,
        }
    }

    /// Event by event and, within an event, place by place, as perf orders them.
    pub fn lines(&self) -> impl Iterator<Item = (&Place, &str, &EventResult)> {
        (0..self.whole.events.0.len()).flat_map(move |index| {
            self.places().iter().map(move |place| {
                let (name, result) = &place.events.0[index];
                (place, &**name, result)
            })
        })
    }
}

/// Why an event of `-d` has no count.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    NotSupported,
    NoFreeCounter,
}

#[derive(Serialize)]
pub struct StatResults {
    pub target: String,
    pub backend: &'static str,
    #[serde(flatten)]
    pub origin: Origin,
    pub runs: u64,
    pub interrupted: bool,
    pub exit_status: u8,
    pub seconds: f64,
    pub missed_threads: u64,
    pub doubts: Doubts,
    #[serde(flatten)]
    pub counted: Counted,
    pub left_out: Named<LeftOut>,
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// One run, from each place's counts. Each was on the PMU for 1,000 ns.
    pub fn readings(places: &[&[u64]]) -> Readings {
        let reading = |&value: &u64| Reading {
            value,
            enabled: Duration::from_nanos(1000),
            running: Duration::from_nanos(1000),
            problems: Vec::new(),
        };
        let place = |values: &&[u64]| values.iter().map(reading).collect();
        Readings(places.iter().map(place).collect())
    }

    pub fn counted(names: &str, cpus: &[u32], runs: &[&Readings]) -> Counted {
        let names = Vec::from_iter(names.split(' ').map(String::from));
        Counted::new(&names, cpus, runs)
    }

    #[test]
    fn cpus_add_up_and_only_whole_counts_make_ratios() {
        let mut run = readings(&[&[10, 30], &[0, 10]]);
        run.0[1][0].problems.push("never_ran".into());
        let found = counted("cycles instructions", &[2, 5], &[&run]);
        let json = serde_json::to_value(found).unwrap();
        assert_eq!(json["events"]["instructions"]["count"], 40);
        assert_eq!(json["ratios"]["insn_per_cycle"], 4.0);
        assert_eq!(json["cpus"][0]["ratios"]["insn_per_cycle"], 3.0);
        assert_eq!(json["cpus"][1]["cpu"], 5);
        let problems = &json["cpus"][1]["events"]["cycles"]["problems"];
        assert_eq!(problems[0], "never_ran");

        run.0[1][1].problems.push("evicted".into());
        let found = counted("cycles instructions", &[2, 5], &[&run]);
        assert_eq!(found.whole.ratios, Ratios::default());
    }
}
