// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reading a `struct perf_event_attr`, of any version, from its bytes.

use super::{Encoding, Event};
use crate::error::{invalid, Result};

/// The size to assume if `size` is 0: that of Linux 4.1, which every usable header reaches.
pub const ATTR_SIZE_IF_UNSET: usize = 112;

const SAMPLE_PERIOD: usize = 16;
const SAMPLE_TYPE: usize = 24;
const READ_FORMAT: usize = 32;
const FLAGS: usize = 40;
const WAKEUP_EVENTS: usize = 48;
const KNOWN_SIZE: usize = 136;

/// The one-bit fields, in order. A `+` marks those that are honoured or make no difference.
const FLAG_NAMES: &str = "+disabled +inherit +pinned exclusive +exclude_user +exclude_kernel \
    +exclude_hv +exclude_idle mmap comm freq inherit_stat enable_on_exec task watermark \
    +precise_ip +precise_ip mmap_data sample_id_all +exclude_host +exclude_guest \
    +exclude_callchain_kernel +exclude_callchain_user mmap2 comm_exec use_clockid context_switch \
    write_backward namespaces ksymbol bpf_event aux_output cgroup text_poke build_id \
    +inherit_thread +remove_on_exec sigtrap";

const SAMPLE_NAMES: &str = "+IP +TID TIME ADDR READ CALLCHAIN ID CPU +PERIOD STREAM_ID RAW \
    BRANCH_STACK REGS_USER STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR \
    AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT";

const FORMAT_NAMES: &str = "+TOTAL_TIME_ENABLED +TOTAL_TIME_RUNNING ID GROUP LOST";

/// The fields that must be 0, with their offsets and sizes.
const UNUSED: [(&str, usize, usize); 10] = [
    ("branch_sample_type", 72, 8),
    ("sample_regs_user", 80, 8),
    ("sample_stack_user", 88, 4),
    ("clockid", 92, 4),
    ("sample_regs_intr", 96, 8),
    ("aux_watermark", 104, 4),
    ("sample_max_stack", 108, 4),
    ("aux_sample_size", 112, 4),
    ("aux_action", 116, 4),
    ("sig_data", 120, 8),
];

/// A field that lies beyond the end is 0.
fn field(attr: &[u8], offset: usize, size: usize) -> u64 {
    let bytes = attr.iter().skip(offset).take(size);
    bytes
        .rev()
        .fold(0, |value, &byte| (value << 8) | u64::from(byte))
}

pub(super) fn encoding(attr: &[u8]) -> Encoding {
    let flags = field(attr, FLAGS, 8);
    let flag = |bit: u32| (flags >> bit) & 1 != 0;
    Encoding {
        type_: field(attr, 0, 4) as u32,
        config: field(attr, 8, 8),
        config1: field(attr, 56, 8),
        config2: field(attr, 64, 8),
        config3: field(attr, 128, 8),
        bp_type: field(attr, 52, 4) as u32,
        precise_ip: (flags >> 15) as u8 & 3,
        exclude_user: flag(4),
        exclude_kernel: flag(5),
        exclude_hv: flag(6),
        exclude_idle: flag(7),
        exclude_host: flag(19),
        exclude_guest: flag(20),
    }
}

/// The names of everything in `attr` that cannot be honoured.
fn refused(attr: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    let sets = [
        ("flags", "", FLAGS, FLAG_NAMES),
        ("sample_type", "PERF_SAMPLE_", SAMPLE_TYPE, SAMPLE_NAMES),
        ("read_format", "PERF_FORMAT_", READ_FORMAT, FORMAT_NAMES),
    ];
    for (set, prefix, offset, names) in sets {
        for bit in (0..64).filter(|bit| (field(attr, offset, 8) >> bit) & 1 != 0) {
            match names.split(' ').nth(bit) {
                Some(name) if name.starts_with('+') => {}
                Some(name) => found.push(format!("{prefix}{name}")),
                None => found.push(format!("bit {bit} of {set}")),
            }
        }
    }
    if field(attr, WAKEUP_EVENTS, 4) > 1 {
        found.push("wakeup_events".into());
    }
    let set = UNUSED
        .iter()
        .filter(|(_, offset, size)| field(attr, *offset, *size) != 0);
    found.extend(set.map(|(name, ..)| name.to_string()));
    if attr.iter().skip(KNOWN_SIZE).any(|&byte| byte != 0) {
        found.push("the fields after config3".into());
    }
    found
}

/// The event that the bytes of a `struct perf_event_attr` describe, and its period.
pub fn event_from_attr(attr: &[u8]) -> Result<(Event, u64)> {
    let refused = refused(attr);
    if refused.is_empty() {
        return Ok((
            Event::from_encoding(encoding(attr)),
            field(attr, SAMPLE_PERIOD, 8),
        ));
    }
    let remedy = if refused.iter().any(|name| name == "freq") {
        "set sample_period instead of a frequency"
    } else {
        "leave that at 0"
    };
    let refused = refused.join(", ");
    let cause = format!("cannot honour this in perf_event_attr: {refused}");
    Err(invalid(cause, remedy))
}
