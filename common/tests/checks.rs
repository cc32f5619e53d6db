// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which events and configurations are refused, and why.

use pmu_notify_common::abi::*;
use pmu_notify_common::checks::{check_overflows, check_rings};
use pmu_notify_common::refusal::{Outcome, Refusal};
use pmu_notify_common::spec::{Platform, Spec, MODES};
use proptest::prelude::*;

const X86: Platform = Platform {
    x86: true,
    breakpoints: true,
    kernel_stacks: true,
};
const OTHER: Platform = Platform {
    x86: false,
    breakpoints: false,
    kernel_stacks: false,
};

// Perf's types and configs.
const CYCLES: (u32, u64) = (0, 0);
const CLOCK: (u32, u64) = (1, 0);
const FAULTS: (u32, u64) = (1, 2);
const SWITCHES: (u32, u64) = (1, 3);
const DUMMY: (u32, u64) = (1, 9);
const BREAKPOINT: (u32, u64) = (5, 0);

fn event((type_, config): (u32, u64), period: u64) -> pmu_notify_event {
    pmu_notify_event {
        type_,
        config,
        period,
        ..Default::default()
    }
}

fn refusal(raw: pmu_notify_event, platform: Platform) -> Option<Refusal> {
    Spec::new(raw, platform).err()
}

#[test]
fn each_kind_of_event_has_its_shortest_period() {
    for (kind, platform, least) in [(CLOCK, OTHER, 10_000), (CYCLES, X86, 2)] {
        assert_eq!(refusal(event(kind, least), platform), None);
        let short = refusal(event(kind, least - 1), platform);
        assert_eq!(short, Some(Refusal::PERIOD_SHORT));
    }
    assert_eq!(refusal(event(CYCLES, 1), OTHER), None);
    assert_eq!(refusal(event(FAULTS, 1 << 63), X86), Some(Refusal::PERIOD));
}

#[test]
fn what_would_count_nothing_is_refused() {
    let without = |kind, exclude| pmu_notify_event {
        exclude,
        ..event(kind, 0)
    };
    assert_eq!(refusal(event(DUMMY, 0), X86), Some(Refusal::EVENT));
    assert_eq!(refusal(without(FAULTS, MODES), X86), Some(Refusal::MODES));
    let user_switches = without(SWITCHES, PMU_NOTIFY_EXCLUDE_KERNEL);
    assert_eq!(refusal(user_switches, X86), Some(Refusal::MODES));
}

#[test]
fn precision_and_breakpoints_are_for_x86() {
    let precise = pmu_notify_event {
        precise_ip: 2,
        ..event(CYCLES, 0)
    };
    for (raw, why) in [
        (precise, Refusal::PRECISE),
        (event(BREAKPOINT, 0), Refusal::BREAKPOINT),
    ] {
        assert_eq!(refusal(raw, X86), None);
        assert_eq!(refusal(raw, OTHER), Some(why));
    }
}

fn overflows(raw: pmu_notify_config, periods: &[u64]) -> Outcome {
    let spec = |period: &u64| Spec::new(event(FAULTS, *period), X86).unwrap();
    check_overflows(&raw, &periods.iter().map(spec).collect::<Vec<_>>())
}

#[test]
fn an_alarm_needs_one_clock_and_a_counter_that_only_counts() {
    let mut raw = pmu_notify_config {
        alarm_threshold: 5,
        alarm_counter: 1,
        ..Default::default()
    };
    assert_eq!(overflows(raw, &[9, 0]), Ok(()));
    for periods in [&[9][..], &[0, 9], &[0, 0], &[9, 0, 9]] {
        assert_eq!(overflows(raw, periods), Err(Refusal::ALARM));
    }
    raw.target = PMU_NOTIFY_TARGET_PROCESS;
    assert_eq!(overflows(raw, &[9, 0]), Err(Refusal::ALARM));
}

#[test]
fn a_handler_needs_overflows_and_the_kernels_needs_cpus() {
    let config = |delivery, target, ring_size| pmu_notify_config {
        delivery,
        target,
        ring_size,
        ..Default::default()
    };
    let (kernel, cpus) = (PMU_NOTIFY_DELIVERY_KERNEL, PMU_NOTIFY_TARGET_ALL_CPUS);
    let signal = config(PMU_NOTIFY_DELIVERY_SIGNAL, PMU_NOTIFY_TARGET_THREAD, 0);
    for raw in [signal, config(kernel, cpus, 0)] {
        assert_eq!(overflows(raw, &[0, 9]), Ok(()));
        assert_eq!(overflows(raw, &[0]), Err(Refusal::NO_PERIOD));
    }
    assert_eq!(
        overflows(config(kernel, cpus, 4096), &[9]),
        Err(Refusal::DELIVERY)
    );
    for task in [PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_PROCESS] {
        assert_eq!(
            overflows(config(kernel, task, 0), &[9]),
            Err(Refusal::TARGET)
        );
    }
}

#[test]
fn a_field_needs_a_ring_and_something_to_fill_it() {
    let check = |fields, ring_size, target, platform| {
        check_rings(
            &pmu_notify_config {
                fields,
                ring_size,
                target,
                ..Default::default()
            },
            platform,
        )
    };
    let (thread, process) = (PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_PROCESS);
    let (values, stack) = (PMU_NOTIFY_FIELD_VALUES, PMU_NOTIFY_FIELD_KERNEL_STACK);
    assert_eq!(check(values | stack, 4096, thread, X86), Ok(()));
    assert_eq!(check(values, 0, thread, X86), Err(Refusal::FIELDS));
    assert_eq!(check(values, 4096, process, X86), Err(Refusal::FIELDS));
    assert_eq!(check(stack, 4096, thread, OTHER), Err(Refusal::FIELDS));
}

proptest! {
    #[test]
    fn a_ring_is_a_power_of_two_that_can_reach_its_watermark(
        shift in 3..32u32,
        (off, over) in (any::<bool>(), any::<bool>()),
    ) {
        let ring_size = (1 << shift) + u32::from(off);
        let watermark = ring_size / 2 + u32::from(over);
        let raw = pmu_notify_config { ring_size, watermark, ..Default::default() };
        let expected = match (off || !(12..=30).contains(&shift), over) {
            (true, _) => Err(Refusal::RING_SIZE),
            (false, true) => Err(Refusal::WATERMARK),
            (false, false) => Ok(()),
        };
        prop_assert_eq!(check_rings(&raw, X86), expected);
    }

    #[test]
    fn what_needs_no_rights_sees_neither_kernel_nor_hypervisor(
        (type_, config, exclude) in (0..7u32, 0..12u64, 0..64u32),
    ) {
        let raw = pmu_notify_event { exclude, ..event((type_, config), 0) };
        if let Some(spec) = Spec::new(raw, X86).ok().filter(|spec| !spec.sees_kernel()) {
            let private = PMU_NOTIFY_EXCLUDE_KERNEL | PMU_NOTIFY_EXCLUDE_HV;
            prop_assert_eq!(spec.raw().exclude & private, private);
            prop_assert_ne!(type_, 2, "a tracepoint");
        }
    }
}
