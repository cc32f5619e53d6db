// SPDX-License-Identifier: MIT OR Apache-2.0

//! The totals against a stopwatch.

use pmu_notify_common::abi::{self, pmu_notify_value as Value};
use pmu_notify_common::totals::{Throttled, Totals};
use proptest::prelude::*;
use std::thread;

#[derive(Clone, Debug)]
enum Step {
    Count(u32),
    /// A stop if it runs, else a start.
    Toggle {
        reset: bool,
    },
    Reset,
    /// The event goes, as with its CPU, and a new one counts from zero.
    Replace,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        any::<u32>().prop_map(Step::Count),
        any::<bool>().prop_map(|reset| Step::Toggle { reset }),
        Just(Step::Reset),
        Just(Step::Replace),
    ]
}

fn value(count: u64) -> Value {
    Value {
        count,
        time_enabled: count.wrapping_mul(3),
        time_running: count.wrapping_mul(2),
        ..Value::default()
    }
}

fn shown(totals: &Totals<()>, raw: u64) -> Value {
    totals.show(0, value(raw))
}

proptest! {
    #[test]
    fn only_what_is_counted_while_running_shows(
        mut raw: u64,
        steps in prop::collection::vec(step(), 1..60),
    ) {
        let (totals, mut running, mut expected) = (Totals::default(), false, 0);
        for step in steps {
            match step {
                Step::Count(events) => {
                    raw = raw.wrapping_add(events.into());
                    expected += if running { u64::from(events) } else { 0 };
                }
                Step::Toggle { .. } if running => {
                    let mut last = [value(raw)];
                    totals.stop(&mut last, &());
                    prop_assert_eq!(last[0].count, expected);
                    running = false;
                }
                Step::Toggle { reset } => {
                    totals.start(&[value(raw)], reset, &());
                    (running, expected) = (true, if reset { 0 } else { expected });
                }
                Step::Reset => {
                    totals.reset(&[value(raw)], &());
                    expected = 0;
                }
                Step::Replace => totals.keep(0, value(std::mem::take(&mut raw)), &()),
            }
            let got = shown(&totals, raw);
            prop_assert_eq!(totals.is_running(), running);
            prop_assert_eq!(
                [got.count, got.time_running, got.time_enabled],
                [expected, 2 * expected, 3 * expected]
            );
            prop_assert_eq!(got.state == abi::PMU_NOTIFY_VALUE_NEVER_RAN, expected == 0);
        }
    }
}

#[test]
fn a_gap_shows_until_a_reset() {
    let totals = Totals::default();
    totals.start(&[value(0)], false, &());
    totals.mark_incomplete(0, &());
    totals.stop(&mut [value(1)], &());
    totals.start(&[value(1)], false, &());
    assert_eq!(shown(&totals, 2).state, abi::PMU_NOTIFY_VALUE_INCOMPLETE);
    totals.reset(&[value(2)], &());
    assert_eq!(shown(&totals, 3).state, 0);
}

#[test]
fn a_mark_is_on_its_own_counter() {
    let marks = Throttled::default();
    marks.add(1);
    let states = [0, 1, 2].map(|counter| marks.state(counter));
    assert_eq!(states, [0, abi::PMU_NOTIFY_VALUE_THROTTLED, 0]);
}

#[test]
fn a_reader_never_sees_half_a_change() {
    let totals = Totals::default();
    totals.start(&[value(0)], false, &());
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..200_000).for_each(|_| totals.keep(0, value(1), &())));
        while !writer.is_finished() {
            let got = totals.consistently(|| shown(&totals, 0));
            assert_eq!(got.time_running, 2 * got.count);
        }
    });
}
