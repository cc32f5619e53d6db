// SPDX-License-Identifier: MIT OR Apache-2.0

//! What decides whether an overflow is heard of: the alarm, the budget and the streak.

use pmu_notify_common::{alarm::Window, budget::Budget, streak::Streak};
use proptest::prelude::*;
use std::{sync::atomic::AtomicU64, thread};

fn window(watched: u64, clock: u64) -> Window {
    Window {
        watched: AtomicU64::new(watched),
        clock: AtomicU64::new(clock),
    }
}

proptest! {
    #[test]
    fn an_alarm_judges_the_rate_wherever_the_counts_stand(
        (mut watched, mut clock) in (any::<u64>(), any::<u64>()),
        (period, threshold) in (10..1_000_000u64, 1..1_000_000u64),
        steps in prop::collection::vec((1..20u64, -4..=4i64, any::<bool>()), 1..20),
    ) {
        let window = window(watched, clock);
        for (periods, skid, fires) in steps {
            watched = watched.wrapping_add(threshold * periods - u64::from(!fires));
            clock = clock.wrapping_add(period * periods).wrapping_add_signed(skid);
            let verdict = window.close(Some(watched), Some(clock), period, threshold);
            prop_assert_eq!(verdict, Some(fires));
        }
    }

    #[test]
    fn a_budget_is_a_count_that_stops_at_zero(
        limit in 0..5u64,
        takes in prop::collection::vec(any::<bool>(), 0..50),
    ) {
        let (budget, mut left) = (Budget::unlimited(), limit);
        budget.set(Some(limit));
        for take in takes {
            if take {
                prop_assert_eq!(budget.take(), left > 0);
                left = left.saturating_sub(1);
            } else {
                budget.refund();
                left += 1;
            }
        }
    }

    #[test]
    fn a_thread_that_signals_hold_in_place_gets_away(needed in 1..200usize, least in 0..2u32) {
        let streak = Streak::default();
        let spared: Vec<_> = (0..100 * needed).map(|_| streak.spares(1, 2, least)).collect();
        prop_assert!(spared.split(|spared| !spared).any(|pause| pause.len() >= needed));
    }
}

#[test]
fn an_alarm_without_a_count_cannot_tell() {
    let window = window(0, 0);
    assert_eq!(window.close(None, Some(100), 100, 5), None);
    assert_eq!(window.close(Some(7), None, 100, 5), None);
    assert_eq!(window.close(Some(11), Some(200), 100, 5), Some(false));
}

#[test]
fn a_short_window_counts_as_one_period() {
    assert_eq!(window(0, 0).close(Some(4), Some(1), 100, 5), Some(false));
}

#[test]
fn a_lifted_budget_stays_unlimited() {
    let budget = Budget::unlimited();
    budget.set(Some(0));
    budget.set(None);
    budget.refund();
    assert!(budget.take() && !budget.is_limited());
}

#[test]
fn cpus_share_a_budget_exactly() {
    let budget = Budget::unlimited();
    budget.set(Some(100_000));
    let take = || (0..40_000).filter(|_| budget.take()).count();
    let taken: usize = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(take));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(taken, 100_000);
}

#[test]
fn a_thread_that_moves_on_gets_every_signal() {
    let streak = Streak::default();
    assert!((1..1000).all(|page| !streak.spares(1, page, 1)));
    assert!((2..1000).all(|ip| !streak.spares(ip, 0, 1)));
}

#[test]
fn a_loop_that_only_looks_stuck_keeps_most_signals() {
    let streak = Streak::default();
    let spared = (0..10_000).filter(|_| streak.spares(1, 2, 0)).count();
    assert!((1..3000).contains(&spared), "{spared}");
}
