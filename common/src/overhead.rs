// SPDX-License-Identifier: MIT OR Apache-2.0

//! From passes through an empty region to what measuring adds to one counter.

use super::abi::{pmu_notify_result, PMU_NOTIFY_RESULT_MOVED, PMU_NOTIFY_RESULT_UNCHECKED};

/// Noise only ever adds, and comes in bursts: a cold cache, a busy sibling, a host that takes the
/// CPU away. So the round with the least median is the one to believe.
pub const ROUNDS: usize = 8;
/// The passes in each round.
pub const PASSES: usize = 31;
/// The passes in all.
pub const TRIALS: usize = ROUNDS * PASSES;

/// A change of up to this part of the overhead is no move. Another fprobe that shares a slot of the
/// kernel's table with ours costs that much.
const SLACK_DIVISOR: u64 = 64;

/// What one set of trials has shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Findings {
    /// Between a pass's two readings.
    pub inside: u64,
    /// From the lowest tenth of the trials of that to the highest tenth.
    pub spread: u64,
    /// In all, as a pass around it would see it.
    pub whole: u64,
}

impl Findings {
    /// From what each pass saw of itself, and what was seen from outside it; a discount can make
    /// either negative. It reorders both, and gives `None` unless each has [`TRIALS`] values.
    pub fn of(inside: &mut [i64], outside: &mut [i64]) -> Option<Self> {
        if inside.len() != TRIALS || outside.len() != TRIALS {
            return None;
        }
        let least = least_median(inside);
        sort(inside);
        let (low, high) = (
            inside.get(TRIALS / 10)?,
            inside.get(TRIALS - 1 - TRIALS / 10)?,
        );
        Some(Self {
            inside: least,
            spread: high.abs_diff(*low),
            whole: least_median(outside),
        })
    }
}

/// By insertion. The library's sort can panic, and takes kilobytes of stack.
fn sort(values: &mut [i64]) {
    for end in 1..values.len() {
        for at in (0..end).rev() {
            match values.get_mut(at..) {
                Some([left, right, ..]) if *left > *right => core::mem::swap(left, right),
                _ => break,
            }
        }
    }
}

fn least_median(trials: &mut [i64]) -> u64 {
    let medians = trials.chunks_exact_mut(PASSES).map(|round| {
        sort(round);
        round[PASSES / 2]
    });
    medians.min().unwrap_or(0).max(0) as u64
}

/// The findings that are taken out of every pass, and how later ones have compared with them.
pub struct Overhead {
    /// Of a pass, at the start.
    pub pass: Findings,
    /// What a mark adds to the pass around it.
    pub mark: u64,
    last: u64,
    spread: u64,
    /// `PMU_NOTIFY_RESULT_*`.
    state: u32,
}

impl Overhead {
    /// With no check made yet.
    pub fn new(pass: Findings, mark: u64) -> Self {
        Self {
            pass,
            mark,
            last: pass.inside,
            spread: pass.spread,
            state: 0,
        }
    }

    /// Compares with later findings, or notes that there are none.
    pub fn check(&mut self, found: Option<Findings>) {
        let Some(found) = found else {
            self.state |= PMU_NOTIFY_RESULT_UNCHECKED;
            return;
        };
        let change = found.inside.abs_diff(self.pass.inside);
        let noise = found.spread.saturating_add(self.pass.spread);
        if change.saturating_sub(noise) > self.pass.inside / SLACK_DIVISOR {
            self.state |= PMU_NOTIFY_RESULT_MOVED;
        }
        self.last = found.inside;
        self.spread = self.spread.max(found.spread).max(change);
    }

    /// Forgets the checks.
    pub fn reset(&mut self) {
        *self = Self::new(self.pass, self.mark);
    }

    /// `PMU_NOTIFY_RESULT_*`.
    pub fn state(&self) -> u32 {
        self.state
    }

    /// Fills in the overheads of `result`, and adds to its state.
    pub fn describe(&self, result: &mut pmu_notify_result) {
        result.overhead = self.pass.inside as i64;
        result.final_overhead = self.last as i64;
        result.overhead_spread = self.spread;
        result.state |= self.state;
    }
}
