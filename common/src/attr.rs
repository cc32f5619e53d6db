// SPDX-License-Identifier: MIT OR Apache-2.0

//! What perf is asked for. It is built from the fields that the ABI allows; the user's own
//! `struct perf_event_attr` never gets this far.

use super::{abi, ring::pair};
use core::mem::size_of;

/// A `struct perf_event_attr` of `PERF_ATTR_SIZE_VER8`, which the kernel's bindings lack.
pub type Attr = [u64; 17];

const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_ADDR: u64 = 1 << 3;
const SAMPLE_READ: u64 = 1 << 4;
const SAMPLE_PERIOD: u64 = 1 << 8;
const PINNED: u64 = 1 << 2;

/// How an event starts, and who inherits it.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub enabled: bool,
    pub enable_on_exec: bool,
    pub remove_on_exec: bool,
    /// New threads get copies, which no later call reaches.
    pub threads: bool,
    /// So do new processes.
    pub children: bool,
    /// The PMU is to find data addresses.
    pub addresses: bool,
    /// The callback will read the user's stack, which some events forbid.
    pub user_stacks: bool,
}

/// For one of a counter's events.
pub fn for_counter(event: &abi::pmu_notify_event, options: Options) -> Attr {
    let only = |wanted: bool, bits: u64| if wanted { bits } else { 0 };
    let exclude = |filter: u32, bit: u64| only(event.exclude & filter != 0, bit);
    let mut attr = Attr::default();
    attr[0] = pair(event.type_, size_of::<Attr>() as u32);
    (attr[1], attr[2]) = (event.config, event.period);
    // Without the first two, perf swaps siblings' events at a switch, part-used periods and all.
    attr[3] =
        only(options.threads, SAMPLE_READ | SAMPLE_TID) | only(options.addresses, SAMPLE_ADDR);
    attr[5] = only(!options.enabled, 1 << 0) // disabled
        | only(options.threads, 1 << 1) // inherit
        | PINNED
        | exclude(abi::PMU_NOTIFY_EXCLUDE_USER, 1 << 4)
        | exclude(abi::PMU_NOTIFY_EXCLUDE_KERNEL, 1 << 5)
        | exclude(abi::PMU_NOTIFY_EXCLUDE_HV, 1 << 6)
        | exclude(abi::PMU_NOTIFY_EXCLUDE_IDLE, 1 << 7)
        | only(options.enable_on_exec, 1 << 12)
        | (u64::from(event.precise_ip & 3) << 15)
        | exclude(abi::PMU_NOTIFY_EXCLUDE_HOST, 1 << 19)
        | exclude(abi::PMU_NOTIFY_EXCLUDE_GUEST, 1 << 20)
        | (1 << 21) // exclude_callchain_kernel
        | only(!options.user_stacks, 1 << 22) // exclude_callchain_user
        | only(options.threads && !options.children, 1 << 35) // inherit_thread
        | only(options.remove_on_exec, 1 << 36);
    // Unless `wakeup_events` is 1, PEBS batches its records and bypasses the callback.
    attr[6] = pair(1, event.bp_type);
    (attr[7], attr[8], attr[16]) = (event.config1, event.config2, event.config3);
    attr
}

/// For a tracepoint that calls back once for each hit, whatever that adds to its count. `region`
/// goes in `sig_data`, which perf itself uses only with `sigtrap`.
pub fn for_point(id: u64, region: u64) -> Attr {
    const TRACEPOINT: u32 = 2;
    let mut attr = Attr::default();
    attr[0] = pair(TRACEPOINT, size_of::<Attr>() as u32);
    (attr[1], attr[2], attr[3]) = (id, 1, SAMPLE_PERIOD);
    (attr[5], attr[15]) = (PINNED, region);
    attr
}
