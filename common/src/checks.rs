// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether the parts of a configuration go together. Its target and delivery must be valid.

use super::{
    abi::{self, pmu_notify_config},
    refusal::{Outcome, Refusal},
    spec::{Platform, Spec},
};

/// Not a page, which can be so large that one for each CPU passes `RLIMIT_MEMLOCK`.
pub const MIN_RING_SIZE: u32 = 4096;
pub const MAX_RING_SIZE: u32 = 1 << 30;

/// Checks the rings' size, and what goes in them.
pub fn check_rings(raw: &pmu_notify_config, platform: Platform) -> Outcome {
    let size = raw.ring_size;
    let fits = size.is_power_of_two() && (MIN_RING_SIZE..=MAX_RING_SIZE).contains(&size);
    Refusal::RING_SIZE.unless(size == 0 || fits)?;
    Refusal::WATERMARK.unless(raw.watermark <= size / 2)?;

    let mut possible = abi::PMU_NOTIFY_FIELD_ADDR | abi::PMU_NOTIFY_FIELD_USER_STACK;
    if platform.kernel_stacks {
        possible |= abi::PMU_NOTIFY_FIELD_KERNEL_STACK;
    }
    if raw.target != abi::PMU_NOTIFY_TARGET_PROCESS {
        possible |= abi::PMU_NOTIFY_FIELD_VALUES;
    }
    Refusal::FIELDS.unless(raw.fields & !possible == 0 && (size != 0 || raw.fields == 0))
}

/// Checks that the alarm, the delivery and the regions have the counters that they need.
pub fn check_overflows(raw: &pmu_notify_config, specs: &[Spec]) -> Outcome {
    let overflowing = specs.iter().filter(|spec| spec.period() != 0).count();
    let is_process = raw.target == abi::PMU_NOTIFY_TARGET_PROCESS;
    let is_task = is_process || raw.target == abi::PMU_NOTIFY_TARGET_THREAD;
    let within = raw.call.flags & abi::PMU_NOTIFY_CONFIG_WITHIN != 0;
    if let Some(index) = specs.iter().position(Spec::is_time) {
        Refusal::TIME
            .of(index)
            .unless(!is_task && overflowing == 0)?;
    }
    Refusal::NO_PERIOD.unless(!within || overflowing != 0)?;
    if raw.alarm_threshold != 0 {
        let watched = specs.get(raw.alarm_counter as usize);
        let only_counts = watched.is_some_and(|spec| spec.period() == 0);
        Refusal::ALARM.unless(only_counts && overflowing == 1 && !is_process)?;
    }
    match raw.delivery {
        abi::PMU_NOTIFY_DELIVERY_KERNEL => {
            Refusal::TARGET.unless(!is_task)?;
            Refusal::DELIVERY.unless(raw.ring_size == 0)?;
            Refusal::NO_PERIOD.unless(overflowing != 0)
        }
        abi::PMU_NOTIFY_DELIVERY_SIGNAL => Refusal::NO_PERIOD.unless(overflowing != 0),
        _ => Ok(()),
    }
}
