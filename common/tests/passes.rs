// SPDX-License-Identifier: MIT OR Apache-2.0

//! The stack of open passes against a list, and the sets of missing counters against arrays.

use pmu_notify_common::abi::PMU_NOTIFY_MAX_COUNTERS;
use pmu_notify_common::passes::{Frame, Missing, Stack, DEPTH, FRAME_WORDS};
use proptest::prelude::*;
use std::array;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const COUNTERS: usize = PMU_NOTIFY_MAX_COUNTERS as usize;

type Memory = Box<[[AtomicU64; FRAME_WORDS]; DEPTH]>;

/// Its memory is not zeroed.
fn stack() -> Stack<Memory> {
    let frame = |_| array::from_fn(|_| AtomicU64::new(1));
    Stack::new(Box::new(array::from_fn(frame)))
}

#[derive(Clone, Debug, PartialEq)]
struct Pass {
    region: usize,
    missing: Missing,
    start: Vec<u64>,
}

impl Pass {
    fn of(frame: Frame<'_>, width: usize) -> Self {
        let start = frame.start()[..width].iter();
        Self {
            region: frame.region(),
            missing: frame.missing(),
            start: start.map(|word| word.load(Relaxed)).collect(),
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Push(usize, u32, [u64; COUNTERS]),
    Pop(usize),
    Raise(usize),
    Spoil(u32),
    Clear,
}

/// Mostly pushes, so that the stack fills and goes round.
fn step() -> impl Strategy<Value = Step> {
    let region = || 0..4usize;
    let pass = (region(), any::<u32>(), any::<[u64; COUNTERS]>());
    prop_oneof![
        120 => pass.prop_map(|(region, missing, start)| Step::Push(region, missing, start)),
        60 => region().prop_map(Step::Pop),
        40 => (0..5usize).prop_map(Step::Raise),
        10 => any::<u32>().prop_map(Step::Spoil),
        1 => Just(Step::Clear),
    ]
}

/// Whether each counter is absent, and whether it is paused.
fn gather(counters: [(bool, bool); COUNTERS]) -> Missing {
    let when = |on, missing| if on { missing } else { Missing::NONE };
    let each = counters
        .map(|(absent, paused)| when(absent, Missing::ABSENT) | when(paused, Missing::PAUSED));
    (0..COUNTERS).fold(Missing::NONE, |all, at| all | each[at].at(at))
}

#[test]
fn an_empty_stack_gives_nothing() {
    let stack = stack();
    // What the memory holds looks like a pass of region 1.
    assert!(stack.pop(1).is_none());
    assert_eq!(stack.raise(1, COUNTERS), None);
    assert_eq!(stack.depth(), 0);
}

#[test]
fn a_full_stack_drops_its_oldest_passes() {
    let (stack, mut dropped) = (stack(), Vec::new());
    for region in 0..DEPTH + 3 {
        let frame = stack.push(|oldest| dropped.push(oldest));
        frame.set(region, Missing::NONE);
    }
    assert_eq!(dropped, [0, 1, 2]);
    assert!(stack.frames().rev().map(Frame::region).eq(3..DEPTH + 3));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_stack_is_a_bounded_list(
        steps in prop::collection::vec(step(), 0..6 * DEPTH),
        width in 1..=COUNTERS,
    ) {
        let (stack, mut list) = (stack(), Vec::<Pass>::new());
        for step in steps {
            match step {
                Step::Push(region, missing, start) => {
                    let (missing, mut dropped) = (Missing(missing), None);
                    let frame = stack.push(|region| dropped = Some(region));
                    frame.set(region, missing);
                    for (word, count) in frame.start().iter().zip(start) {
                        word.store(count, Relaxed);
                    }
                    let oldest = (list.len() == DEPTH).then(|| list.remove(0).region);
                    prop_assert_eq!(dropped, oldest);
                    list.push(Pass { region, missing, start: start[..width].to_vec() });
                }
                Step::Pop(region) => {
                    let is_on_top = list.last().is_some_and(|pass| pass.region == region);
                    let popped = stack.pop(region).map(|frame| Pass::of(frame, width));
                    prop_assert_eq!(popped, is_on_top.then(|| list.pop().unwrap()));
                }
                Step::Raise(region) => {
                    let place = list.iter().rposition(|pass| pass.region == region);
                    let above = place.map(|place| list.len() - 1 - place);
                    prop_assert_eq!(stack.raise(region, width), above);
                    if let Some(place) = place {
                        list[place..].rotate_left(1);
                    }
                }
                Step::Spoil(more) => {
                    stack.frames().for_each(|frame| frame.spoil(Missing(more)));
                    list.iter_mut().for_each(|pass| pass.missing.0 |= more);
                }
                Step::Clear => {
                    stack.clear();
                    list.clear();
                }
            }
            let held: Vec<_> = stack.frames().rev().map(|frame| Pass::of(frame, width)).collect();
            prop_assert_eq!(&held, &list);
            prop_assert_eq!(stack.depth(), list.len());
        }
    }

    #[test]
    fn each_counter_is_missing_by_itself(counters: [(bool, bool); COUNTERS]) {
        let missing = gather(counters);
        for (at, (absent, paused)) in counters.into_iter().enumerate() {
            let bit = |set: u16| (set >> at) & 1 != 0;
            prop_assert_eq!((bit(missing.absent()), bit(missing.paused())), (absent, paused));
            prop_assert_eq!(bit(missing.any()), absent || paused);
            prop_assert_eq!(missing.is_absent(at), absent);
            prop_assert_eq!(missing.has(at), absent || paused);
        }
    }

    #[test]
    fn a_copy_changes_one_counter(
        mut counters: [(bool, bool); COUNTERS],
        from in 0..COUNTERS,
        to in 0..COUNTERS,
    ) {
        let copied = gather(counters).with_copy(from, to);
        counters[to] = counters[from];
        prop_assert_eq!(copied, gather(counters));
    }
}
