// SPDX-License-Identifier: GPL-2.0

//! From what the CPUs have tallied to the cause of each missed pass.

use super::cpu::{CpuState, Tally};
use crate::abi::{self, pmu_notify_result};

/// Takes as much of `wanted` from `stock` as there is.
fn take(stock: &mut u64, wanted: u64) -> u64 {
    let taken = wanted.min(*stock);
    *stock = stock.wrapping_sub(taken);
    taken
}

fn fill<const N: usize>(by_cause: &mut [u64], counts: [(u32, u64); N]) {
    for (cause, count) in counts {
        if let Some(slot) = by_cause.get_mut(cause as usize) {
            *slot = count;
        }
    }
}

/// Fills in the misses and marks of `result`. `withheld` is as `Source::withheld` has it.
pub(super) fn describe(cpus: &[CpuState], withheld: [u64; 3], result: &mut pmu_notify_result) {
    let (region, counter) = (result.region as usize, result.counter as usize);
    let total = |tally| {
        let parts = cpus.iter().map(|cpu| cpu.tally(region, tally));
        parts.fold(0, u64::wrapping_add)
    };
    let [no_room, too_deep, reentered] = withheld;
    let (mut crowded, mut buried) = (total(Tally::Crowded), total(Tally::Buried));
    let (mut crossed, mut unmatched) = (total(Tally::Crossed), total(Tally::Unmatched));

    // Why a pass was dropped shows in its end: that came in another context, in its own, or never.
    let mut context = 0u64;
    for dropped in [&mut buried, &mut crowded] {
        let found = take(&mut crossed, *dropped);
        context = context.wrapping_add(take(dropped, found));
    }
    take(&mut unmatched, crowded);
    let nested = take(&mut unmatched, buried);

    let sleepers = crowded.wrapping_add(no_room);
    let (depth, no_end) = (nested.wrapping_add(too_deep), buried.wrapping_sub(nested));
    fill(
        &mut result.no_slot,
        [
            (abi::PMU_NOTIFY_NO_SLOT_SLEEPERS, sleepers),
            (abi::PMU_NOTIFY_NO_SLOT_DEPTH, depth),
            (abi::PMU_NOTIFY_NO_SLOT_NO_END, no_end),
            (abi::PMU_NOTIFY_NO_SLOT_CONTEXT, context),
        ],
    );
    let no_slot = result.no_slot.into_iter().fold(0, u64::wrapping_add);
    let no_begin = unmatched.wrapping_add(crossed);
    let reentered = total(Tally::Reentered).wrapping_add(reentered);
    fill(
        &mut result.missed,
        [
            (abi::PMU_NOTIFY_MISS_NO_SLOT, no_slot),
            (abi::PMU_NOTIFY_MISS_NO_END, total(Tally::NoEnd)),
            (abi::PMU_NOTIFY_MISS_NO_BEGIN, no_begin),
            (abi::PMU_NOTIFY_MISS_OFF_PMU, total(Tally::OffPmu(counter))),
            (abi::PMU_NOTIFY_MISS_PAUSED, total(Tally::Paused(counter))),
            (abi::PMU_NOTIFY_MISS_REENTERED, reentered),
        ],
    );
    result.marks = total(Tally::Marks);
}
