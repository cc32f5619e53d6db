// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat` counted, for a terminal.

use super::table::Table;
use crate::number::{decimal, grouped, quantity};
use crate::results::counts::{LeftOut, StatResults};
use pmu_notify::private::ratios::Ratio;
use pmu_notify_profile::printable;

/// Whether an event counts nanoseconds.
pub fn is_clock(event: &str) -> bool {
    event.starts_with("task-clock") || event.starts_with("cpu-clock")
}

/// A ratio's value, with its unit.
pub fn ratio(ratio: &Ratio) -> String {
    format!("{:.2}{}", ratio.value, ratio.unit)
}

pub fn text(results: &StatResults) -> String {
    let by_cpu = !results.counted.cpus.is_empty();
    let figures = match results.runs {
        1 => &[">count"][..],
        _ => &[">mean", ">stddev", ">min", ">max"],
    };
    let cpu = Vec::from_iter(by_cpu.then_some(">cpu"));
    let headings = [&cpu[..], &["event"], figures, &[""]].concat();
    let mut table = Table::new(&headings);
    for (place, name, it) in results.counted.lines() {
        let mut row = Vec::from_iter(place.cpu.map(|cpu| cpu.to_string()));
        row.push(name.into());
        match it.stddev {
            Some(stddev) => {
                // The mean is 0 only if every count is.
                let share = decimal(100.0 * stddev / it.mean.max(f64::MIN_POSITIVE)) + "%";
                row.extend([decimal(it.mean), share, grouped(it.min), grouped(it.max)]);
            }
            None => row.push(grouped(it.count)),
        }
        let mut notes = Vec::from_iter(is_clock(name).then(|| "ns".to_owned()));
        notes.extend(it.problems.iter().map(|name| name.replace('_', " ")));
        let beside = place.ratios.beside(name);
        notes.extend(beside.map(|it| format!("{} {}", ratio(it), it.name)));
        row.push(notes.join(", "));
        table.row(row);
    }
    for (name, why) in &results.left_out.0 {
        let mut row = vec!["-"; headings.len()];
        row[cpu.len()] = name;
        row[headings.len() - 1] = match why {
            LeftOut::NotSupported => "not supported",
            LeftOut::NoFreeCounter => "no free counter",
        };
        table.row(row);
    }
    let (target, seconds) = (printable(&results.target), decimal(results.seconds));
    let runs = quantity(results.runs, "run", "runs");
    let end = results.interrupted.then_some(", interrupted");
    let end = end.unwrap_or_default();
    format!("{target}: {runs} of {seconds} s{end}\n\n{table}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::counts::tests::{counted, readings};
    use pmu_notify::private::named::Named;

    #[test]
    fn each_cpu_has_its_lines_and_ratios() {
        let run = readings(&[&[2000, 30], &[8, 0]]);
        let results = StatResults {
            backend: "module",
            target: "all CPUs".into(),
            origin: Default::default(),
            runs: 1,
            interrupted: false,
            exit_status: 0,
            seconds: 2.0,
            missed_threads: 0,
            doubts: Default::default(),
            counted: counted("branches branch-misses", &[0, 3], &[&run]),
            left_out: Named(vec![("LLC-loads".into(), LeftOut::NotSupported)]),
        };
        let expected = "all CPUs: 1 run of 2 s

cpu  event          count
  0  branches       2,000
  3  branches           8
  0  branch-misses     30  1.50% branch_miss_rate
  3  branch-misses      0  0.00% branch_miss_rate
  -  LLC-loads          -  not supported
";
        assert_eq!(text(&results), expected);
    }
}
