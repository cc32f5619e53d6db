// SPDX-License-Identifier: MIT OR Apache-2.0

//! What became of each period, in the words that every subcommand uses.

use crate::number::{decimal, grouped, quantity};
use pmu_notify::{BackendKind, Count, Monitor, Stats};
use pmu_notify_profile::perf_data::{Note, NotedEvent, Overflows};
use pmu_notify_profile::saved::Doubt;

/// The library's statistics, as they are saved.
pub fn overflows(monitor: &Monitor, stats: Stats) -> Overflows {
    Overflows {
        samples: stats.recorded,
        lost: stats.lost,
        merged: stats.merged,
        throttled: stats.throttled,
        skipped: (monitor.backend() == BackendKind::Module).then_some(stats.skipped),
        suppressed: stats.suppressed,
        missed_threads: stats.missed_threads,
        throttled_ns: Some(stats.throttled_time.as_nanos() as u64),
        throttled_percent: Some(100.0 * stats.throttled_share()),
    }
}

/// The time spent throttled in words, if there was any and it is known.
fn time_throttled(it: &Overflows) -> Option<String> {
    let nanos = it.throttled_ns.filter(|_| it.throttled > 0)? as f64;
    let (time, unit) = match nanos {
        1e9.. => (nanos / 1e9, "s"),
        _ => (nanos / 1e6, "ms"),
    };
    let (time, percent) = (decimal(time), decimal(it.throttled_percent?));
    Some(format!("for {time} {unit}, {percent}% of the run"))
}

/// "9 samples (1 lost, 0 merged, 0 throttled, 0 skipped)".
pub fn summary(it: &Overflows) -> String {
    let [lost, merged, throttled] = [it.lost, it.merged, it.throttled].map(grouped);
    let mut rest = format!("{lost} lost, {merged} merged, {throttled} throttled");
    rest.extend(
        it.skipped
            .map(|skipped| format!(", {} skipped", grouped(skipped))),
    );
    if it.suppressed > 0 {
        rest += &format!(", {} suppressed", grouped(it.suppressed));
    }
    if it.missed_threads > 0 {
        let threads = quantity(it.missed_threads, "thread", "threads");
        rest += &format!(", {threads} missed");
    }
    rest.extend(time_throttled(it).map(|time| format!("; throttled {time}")));
    format!("{} ({rest})", quantity(it.samples, "sample", "samples"))
}

/// Why the samples of an event, whose count has these [`problems`], may mislead.
pub fn doubts(event: &str, it: &Overflows, problems: &[String]) -> Vec<Doubt> {
    let others = problems.iter().filter(|name| *name != "throttled");
    let mut doubts: Vec<_> = others.map(|name| problem(event, name)).collect();
    let mut add = |kind, words: String| {
        doubts.push(Doubt::new(kind, format!("{event} {words}")).of_event(event));
    };
    if it.throttled > 0 {
        let time = time_throttled(it).unwrap_or_else(|| quantity(it.throttled, "time", "times"));
        let words = "so its count is too low and its samples uneven; raise the period (-c)";
        add("throttled", format!("was throttled {time}, {words}"));
    }
    if it.lost > 0 {
        let lost = quantity(it.lost, "sample", "samples");
        let remedy = "raise --buffer-size, or the period (-c)";
        add("lost", format!("lost {lost}; {remedy}"));
    }
    doubts.extend(missed_threads(it.missed_threads));
    doubts
}

/// Adds the doubts that follow from a recording's figures.
pub fn find_doubts(note: &mut Note) {
    for event in &note.events {
        let found = doubts(&event.name, &event.overflows, &event.problems);
        note.doubts.extend(found);
    }
    let mut add = |kind, cause: String| {
        let message = format!("{cause}, so some names may be wrong");
        note.doubts.add(Doubt::new(kind, message));
    };
    if note.lost_mappings > 0 {
        let records = quantity(note.lost_mappings, "record", "records");
        let cause = format!("{records} of mappings and threads went missing");
        add("lost_mappings", cause);
    }
    if note.mapping_gaps > 0 {
        let times = quantity(note.mapping_gaps, "time", "times");
        let gap = "ran for a moment before its mappings were followed";
        let cause = format!("a CPU came online {times}, and {gap}");
        add("mapping_gaps", cause);
    }
}

/// The most bytes that the end of a recording can add to its note.
pub fn growth(note: &Note) -> usize {
    // An event has at most seven doubts, each with its name twice. JSON can double a name.
    let of_event = |event: &NotedEvent| 1600 + 7 * 2 * 2 * event.name.len();
    // So has a region.
    let of_region = note
        .within
        .as_ref()
        .map_or(0, |name| 2400 + 7 * 2 * 2 * name.len());
    1200 + of_region + note.events.iter().map(of_event).sum::<usize>()
}

/// Why a count is not the whole truth: `never_ran`, `evicted`, `incomplete`, `throttled` or `partial`.
pub fn problems(count: &Count) -> Vec<String> {
    let all = [
        (count.never_ran(), "never_ran"),
        (count.was_evicted(), "evicted"),
        (count.is_incomplete(), "incomplete"),
        (count.was_throttled(), "throttled"),
        (count.is_partial(), "partial"),
    ];
    let found = all.into_iter().filter(|(found, _)| *found);
    found.map(|(_, name)| name.into()).collect()
}

/// Explains one of [`problems`].
pub fn problem(event: &str, problem: &str) -> Doubt {
    let words = match problem {
        "never_ran" => "was never on the PMU, so its zero means nothing; did the target run?",
        "evicted" => "lost its hardware counter, so the figures are too low; stop other profilers",
        "throttled" => "was throttled, so its count is too low; raise the period (-c)",
        "partial" => "exists only on some kinds of core, and misses whatever ran on the others",
        _ => "missed a thread or a CPU, so the figures are too low",
    };
    Doubt::new(problem, format!("{event} {words}")).of_event(event)
}

pub fn missed_threads(threads: u64) -> Option<Doubt> {
    let some = quantity(threads, "thread was", "threads were");
    let message = format!("{some} missed, after a setuid exec or beyond --max-threads");
    (threads > 0).then(|| Doubt::new("missed_threads", message))
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmu_notify_profile::saved::Doubts;

    #[test]
    fn every_doubt_at_once_has_room() {
        let event = NotedEvent {
            name: "\"".repeat(100),
            ..NotedEvent::default()
        };
        let mut note = Note {
            events: vec![event],
            ..Note::default()
        };
        let size = |note: &Note| serde_json::to_string(note).unwrap().len();
        let room = size(&note) + growth(&note);
        let most = u64::MAX;
        let event = &mut note.events[0];
        event.count = most;
        event.problems = ["never_ran", "evicted", "incomplete", "throttled", "partial"]
            .map(String::from)
            .into();
        event.overflows = Overflows {
            suppressed: most,
            samples: most,
            lost: most,
            merged: most,
            throttled: most,
            skipped: Some(most),
            missed_threads: most,
            throttled_ns: Some(most),
            throttled_percent: Some(1e-20 / 3.0),
        };
        (note.lost_mappings, note.mapping_gaps) = (most, most);
        note.doubts = Doubts::of_ending(false, 255);
        note.doubts.add(Doubt::new("unwritten", "x".repeat(200)));
        find_doubts(&mut note);
        assert_eq!(note.doubts.iter().count(), 11);
        assert!(size(&note) <= room, "{} > {room}", size(&note));
    }
}
