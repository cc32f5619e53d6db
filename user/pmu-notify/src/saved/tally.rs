// SPDX-License-Identifier: MIT OR Apache-2.0

//! How many passes a region had, and why the others were missed.

use serde::Serialize;

use super::named::Named;
use crate::region::{Distribution, Miss, NoSlot};

#[derive(Serialize)]
pub struct Tally {
    pub passes: u64,
    pub missed: u64,
    pub missed_by_cause: Named<u64>,
    pub no_slot_by_cause: Named<u64>,
    pub marks: u64,
    pub detached: bool,
}

impl Tally {
    pub fn read(values: &Distribution) -> Self {
        let missed = |&cause: &Miss| (cause.name().into(), values.missed_by(cause));
        let no_slot = |&cause: &NoSlot| (cause.name().into(), values.no_slot_by(cause));
        Tally {
            passes: values.passes(),
            missed: values.missed(),
            missed_by_cause: Miss::ALL.iter().map(missed).collect(),
            no_slot_by_cause: NoSlot::ALL.iter().map(no_slot).collect(),
            marks: values.marks(),
            detached: values.is_detached(),
        }
    }

    /// One counter can miss a pass that another measures. This is of the event that missed most.
    pub fn of_worst(events: &[Distribution]) -> Option<Self> {
        events.iter().max_by_key(|it| it.missed()).map(Self::read)
    }

    /// Of several runs, or several regions.
    pub fn sum(parts: &[&Tally]) -> Self {
        let total = |count: fn(&Tally) -> u64| parts.iter().copied().map(count).sum();
        let by_cause = |causes: fn(&Tally) -> &Named<u64>| {
            let all = Vec::from_iter(parts.iter().copied().map(causes));
            Named::join(&all, |counts| counts.iter().copied().sum())
        };
        Tally {
            passes: total(|it| it.passes),
            missed: total(|it| it.missed),
            missed_by_cause: by_cause(|it| &it.missed_by_cause),
            no_slot_by_cause: by_cause(|it| &it.no_slot_by_cause),
            marks: total(|it| it.marks),
            detached: parts.iter().any(|it| it.detached),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_add_up_cause_by_cause() {
        let causes = |a, b| Named(vec![("a".into(), a), ("b".into(), b)]);
        let run = |n: u64| Tally {
            passes: n,
            missed: 2 * n,
            missed_by_cause: causes(3 * n, 4 * n),
            no_slot_by_cause: causes(5 * n, 6 * n),
            marks: 7 * n,
            detached: n == 10,
        };
        assert_eq!(
            serde_json::to_string(&Tally::sum(&[&run(1), &run(10)])).unwrap(),
            r#"{"passes":11,"missed":22,"missed_by_cause":{"a":33,"b":44},"no_slot_by_cause":{"a":55,"b":66},"marks":77,"detached":true}"#
        );
    }
}
