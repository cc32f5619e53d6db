// SPDX-License-Identifier: MIT OR Apache-2.0

//! What can make a region's figures doubtful, each cause in its own words.

use crate::number::{grouped, quantity};
use pmu_notify::{Category, Event, Miss, NoSlot};
use pmu_notify_profile::saved::Doubt;

/// Missed passes may all be of one sort, such as the slowest. Up to this share, they can move no
/// percentile by more than one place in a hundred.
const FEW: f64 = 0.01;

/// What is said of passes that were missed for a cause of [`Miss`], or of [`NoSlot`].
fn explanation(cause: &str, is_no_slot: bool) -> &'static str {
    let no_slot = NoSlot::ALL
        .iter()
        .find(|it| is_no_slot && it.name() == cause);
    match (no_slot, Miss::ALL.iter().find(|it| it.name() == cause)) {
        (Some(NoSlot::Sleepers), _) => {
            "found no room while asleep in the region; raise --max-sleepers"
        }
        (Some(NoSlot::Depth), _) => {
            "nested too deep, as the limit is 32; measure the caller of the recursion"
        }
        (Some(NoSlot::NoEnd), _) => {
            "began and never came to an end; check that every way out of the region has one"
        }
        (Some(NoSlot::Context), _) => {
            "began in one context, such as an interrupt, and ended in another; measure a caller or \
             a callee that stays in one"
        }
        (_, Some(Miss::NoSlot)) => "found no slot",
        (_, Some(Miss::NoEnd)) => "had no end before an exit, the stop or another begin",
        (_, Some(Miss::NoBegin)) => "had no begin, as when measuring starts in mid-region",
        (_, Some(Miss::OffPmu)) => {
            "ran without the counter; stop other profilers, and keep the task on the chosen CPUs"
        }
        (_, Some(Miss::Paused)) => "came while the PMU stood still, as it does in its interrupt",
        (_, Some(Miss::Reentered)) => {
            "came while another point was being handled; pmu_notify may itself call this code"
        }
        _ => "had no value",
    }
}

/// `causes` are those of [`Miss`] by name, and `no_slot` those of [`NoSlot`], if they are known.
pub fn of_misses(
    region: &str,
    passes: u64,
    causes: &[(String, u64)],
    no_slot: &[(String, u64)],
) -> Vec<Doubt> {
    // A run starts and stops in the middle of other tasks' passes, and one point may well come
    // without the other. Those were never whole passes.
    let unpaired = |cause: &str| cause == Miss::NoEnd.name() || cause == Miss::NoBegin.name();
    let others = causes.iter().filter(|(cause, _)| !unpaired(cause));
    let missed: f64 = others.map(|(_, count)| *count as f64).sum();
    let kind = match missed > FEW * passes as f64 {
        true => "missed",
        false => "few_missed",
    };
    let split = no_slot.iter().any(|(_, count)| *count > 0);
    let causes = causes
        .iter()
        .filter(|(cause, _)| !split || cause != Miss::NoSlot.name());
    let all = (no_slot.iter().map(|it| (it, true))).chain(causes.map(|it| (it, false)));
    let doubt = |((cause, count), is_no_slot): (&(String, u64), bool)| {
        let passes = quantity(*count, "pass", "passes");
        let message = format!("{passes} of {region} {}", explanation(cause, is_no_slot));
        let kind = if !is_no_slot && unpaired(cause) {
            "unpaired"
        } else {
            kind
        };
        (*count > 0).then(|| Doubt::new(kind, message).in_region(region))
    };
    all.filter_map(doubt).collect()
}

pub fn of_detachment(region: &str) -> Doubt {
    let message = format!("the module of {region} was not loaded when the run ended");
    Doubt::new("detached", message).in_region(region)
}

pub fn of_no_calibration(region: &str, event: &str) -> Doubt {
    let message = format!("{event} could not be calibrated, so it includes the cost of measuring");
    let doubt = Doubt::new("uncalibrated", message);
    doubt.in_region(region).of_event(event)
}

pub fn of_unchecked_overhead(region: &str, event: &str) -> Doubt {
    let message = format!("the overhead of {event} could not be checked at the end; measure again");
    let doubt = Doubt::new("overhead_unchecked", message);
    doubt.in_region(region).of_event(event)
}

pub fn of_moved_overhead(region: &str, event: &str, [from, to]: [Option<i64>; 2]) -> Doubt {
    let change = match from.zip(to) {
        Some((from, to)) => format!(" from {} to {}", grouped(from), grouped(to)),
        None => String::new(),
    };
    let message = format!(
        "the overhead of {event} moved{change} during the run, so its figures in {region} may be \
         wrong by as much; measure again while no other tracer starts or stops, and the CPU's \
         speed and load are steady"
    );
    let doubt = Doubt::new("overhead_moved", message);
    doubt.in_region(region).of_event(event)
}

pub fn of_full_groups(region: &str, passes: u64) -> Doubt {
    let passes = quantity(passes, "pass", "passes");
    let message = format!("{passes} of {region} had keys that found no room, and are in the group 'other'; raise --max-groups");
    Doubt::new("full_groups", message).in_region(region)
}

/// `seen` are the calls that were not missed.
pub fn of_unseen_calls(unseen: u64, seen: u64) -> Option<Doubt> {
    let kind = if unseen as f64 > FEW * seen as f64 {
        "missed"
    } else {
        "few_missed"
    };
    let calls = quantity(unseen, "call was", "calls were");
    let message = format!(
        "{calls} not seen, as when calls nest too deep or come in an NMI; in a tree, they count as their callers' own"
    );
    (unseen > 0).then(|| Doubt::new(kind, message))
}

pub fn of_folded_calls(folded: u64) -> Option<Doubt> {
    let calls = quantity(folded, "call", "calls");
    let message =
        format!("{calls} found the tree full, and count as their callers' own; lower --depth");
    (folded > 0).then(|| Doubt::new("full_tree", message))
}

/// A probe on every call adds a fixed number of instructions and branches, and nothing that the
/// kernel counts. What it does to the caches, the predictors and the pipeline cannot be taken out.
pub fn of_inexact_tree(region: &str, event: &Event) -> Option<Doubt> {
    let is = |names: &[&str]| {
        names
            .iter()
            .any(|name| event.name().split([':', '/']).any(|word| word == *name))
    };
    let is_exact = match event.category() {
        Category::Software => !is(&["cpu-clock", "task-clock"]),
        Category::Tracepoint => true,
        _ => is(&["instructions", "inst_retired", "branches", "off_cpu_time"]),
    };
    let sampled = if event.category() == Category::Time {
        "cpu-clock"
    } else {
        event.name()
    };
    let message = format!(
        "a probe on every call disturbs {event}, so its figures cannot be trusted; \
         'pmu-notify record -e {sampled} -g --within {region}' disturbs nothing"
    );
    (!is_exact).then(|| {
        Doubt::new("inexact_tree", message)
            .in_region(region)
            .of_event(event.name())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubts(passes: u64, causes: &[(&str, u64)], no_slot: &[(&str, u64)]) -> Vec<Doubt> {
        let [causes, no_slot] = [causes, no_slot]
            .map(|all| Vec::from_iter(all.iter().map(|&(name, count)| (name.into(), count))));
        of_misses("f", passes, &causes, &no_slot)
    }

    #[test]
    fn only_sleepers_are_told_of_max_sleepers() {
        for &cause in NoSlot::ALL {
            let found = doubts(10, &[("no_slot", 5)], &[(cause.name(), 5)]);
            assert_eq!((found.len(), &*found[0].kind), (1, "missed"));
            let advised = found[0].message.contains("--max-sleepers");
            assert_eq!(advised, cause == NoSlot::Sleepers);
        }
    }

    #[test]
    fn the_edges_of_a_run_and_a_few_misses_have_kinds_of_their_own() {
        let kinds = |paused| {
            let all = doubts(1000, &[("no_end", 500), ("paused", paused)], &[]);
            Vec::from_iter(all.into_iter().map(|doubt| doubt.kind))
        };
        assert_eq!(kinds(0), ["unpaired"]);
        assert_eq!(kinds(10), ["unpaired", "few_missed"]);
        assert_eq!(kinds(11), ["unpaired", "missed"]);
    }
}
