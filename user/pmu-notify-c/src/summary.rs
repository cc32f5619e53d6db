// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region or a section has gathered of one event.

use std::ffi::c_int;

use pmu_notify::private::invalid;
use pmu_notify::{Bucket, Distribution, Miss, NoSlot};

use crate::boundary::{export, fill, write_grown};

const MAX_CAUSES: usize = 8;
/// Up to `max`.
pub const FIRST_SUMMARY_WORDS: usize = 17;

/// `struct pmu_notify_bin`.
#[repr(C)]
pub struct Bin {
    min: i64,
    max: i64,
    passes: u64,
}

/// The words of `struct pmu_notify_summary` after its size.
pub fn summary(all: &Distribution) -> Vec<u64> {
    let calibrated = all.overhead().is_some();
    let state = u64::from(all.is_detached())
        | (u64::from(!calibrated) << 1)
        | (u64::from(all.overhead_moved()) << 2)
        | (u64::from(calibrated && all.final_overhead().is_none()) << 3)
        | (u64::from(all.refusal().is_some()) << 4);
    let values = [
        all.overhead(),
        Some(all.sum()),
        all.min(),
        all.median(),
        all.max(),
        all.final_overhead(),
    ];
    let cause = |index| Miss::ALL.get(index).map_or(0, |miss| all.missed_by(*miss));
    [state, all.passes(), all.marks(), all.missed()]
        .into_iter()
        .chain((0..MAX_CAUSES).map(cause))
        .chain(values.map(|value| value.unwrap_or(0) as u64))
        .chain([all.overhead_spread().unwrap_or(0)])
        .chain(NoSlot::ALL.iter().map(|cause| all.no_slot_by(*cause)))
        .chain([all.unseen_calls(), all.folded_calls()])
        .collect()
}

export! {
    pmu_notify_get_summary(monitor, region: usize, event: usize, to: *mut u64) -> c_int {
        let words = summary(&monitor.distribution(region, event)?);
        // SAFETY: the header has the caller pass null, or a struct that starts with its size.
        unsafe { write_grown(to, &words, FIRST_SUMMARY_WORDS) }.map(|()| 0)
    }

    pmu_notify_get_percentile(
        monitor, region: usize, event: usize, percent: f64, to: *mut i64
    ) -> c_int {
        if to.is_null() || !(0.0..=100.0).contains(&percent) {
            return Err(invalid(
                "the percentile is out of range, or has nowhere to go",
                "give 0 to 100, and a pointer",
            ));
        }
        let value = monitor.distribution(region, event)?.percentile(percent);
        // SAFETY: it is not null, and so by the header has room for the value.
        unsafe { to.write(value.unwrap_or(0)) };
        Ok(value.is_some().into())
    }

    pmu_notify_get_histogram(
        monitor, region: usize, event: usize, to: *mut Bin, room: usize
    ) -> c_int {
        if to.is_null() && room != 0 {
            return Err(invalid("the bins are NULL", "pass an array, or a length of 0"));
        }
        let all = monitor.distribution(region, event)?;
        let bin = |Bucket { min, max, passes, .. }| Bin { min, max, passes };
        // SAFETY: by the header `to` has the room, and it is null only if that is 0.
        Ok(unsafe { fill(to, room, all.buckets().map(bin)) })
    }
}
