// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ABI, generated from `include/uapi/linux/pmu_notify.h` by `scripts/abi`. Do not edit.

#![allow(missing_docs, non_camel_case_types)]

pub const PMU_NOTIFY_DEVICE: &[u8; 16] = b"/dev/pmu_notify\0";
pub const PMU_NOTIFY_ABI_VERSION: u32 = 1;
pub const PMU_NOTIFY_MAX_COUNTERS: u32 = 16;
pub const PMU_NOTIFY_FEATURE_BREAKPOINTS: u32 = 1;
pub const PMU_NOTIFY_FEATURE_KERNEL_STACK: u32 = 2;
pub const PMU_NOTIFY_FEATURE_PROBES: u32 = 256;
pub const PMU_NOTIFY_FEATURE_CHECKS: u32 = 512;
pub const PMU_NOTIFY_FEATURE_FPROBES: u32 = 1024;
pub const PMU_NOTIFY_EXCLUDE_USER: u32 = 1;
pub const PMU_NOTIFY_EXCLUDE_KERNEL: u32 = 2;
pub const PMU_NOTIFY_EXCLUDE_HV: u32 = 4;
pub const PMU_NOTIFY_EXCLUDE_IDLE: u32 = 8;
pub const PMU_NOTIFY_EXCLUDE_HOST: u32 = 16;
pub const PMU_NOTIFY_EXCLUDE_GUEST: u32 = 32;
pub const PMU_NOTIFY_TYPE_TIME: u32 = 2147483648;
pub const PMU_NOTIFY_TIME_DURATION: u32 = 0;
pub const PMU_NOTIFY_TIME_OFF_CPU: u32 = 1;
pub const PMU_NOTIFY_FIELD_ADDR: u32 = 1;
pub const PMU_NOTIFY_FIELD_VALUES: u32 = 2;
pub const PMU_NOTIFY_FIELD_KERNEL_STACK: u32 = 4;
pub const PMU_NOTIFY_FIELD_USER_STACK: u32 = 8;
pub const PMU_NOTIFY_CONFIG_CHILDREN: u32 = 1;
pub const PMU_NOTIFY_CONFIG_EVENTFD: u32 = 2;
pub const PMU_NOTIFY_CONFIG_NO_TIMES: u32 = 4;
pub const PMU_NOTIFY_CONFIG_NO_STAMPS: u32 = 8;
pub const PMU_NOTIFY_CONFIG_WITHIN: u32 = 16;
pub const PMU_NOTIFY_START_RESET: u32 = 1;
pub const PMU_NOTIFY_START_ON_EXEC: u32 = 2;
pub const PMU_NOTIFY_VALUE_NEVER_RAN: u32 = 1;
pub const PMU_NOTIFY_VALUE_EVICTED: u32 = 2;
pub const PMU_NOTIFY_VALUE_INCOMPLETE: u32 = 4;
pub const PMU_NOTIFY_VALUE_THROTTLED: u32 = 8;
pub const PMU_NOTIFY_ALL_COUNTERS: u32 = 4294967295;
pub const PMU_NOTIFY_STATE_RUNNING: u32 = 1;
pub const PMU_NOTIFY_STATE_HUNG_UP: u32 = 2;
pub const PMU_NOTIFY_STATS_SIZE_VER0: u32 = 120;
pub const PMU_NOTIFY_MAX_REGIONS: u32 = 256;
pub const PMU_NOTIFY_MAX_MANY_REGIONS: u32 = 4096;
pub const PMU_NOTIFY_MAX_GROUPS: u32 = 4096;
pub const PMU_NOTIFY_MAX_WORST: u32 = 1024;
pub const PMU_NOTIFY_MAX_NODES: u32 = 16384;
pub const PMU_NOTIFY_MAX_DEPTH: u32 = 32;
pub const PMU_NOTIFY_MAX_SLEEPERS: u32 = 65536;
pub const PMU_NOTIFY_MAX_SYMBOL: u32 = 575;
pub const PMU_NOTIFY_NAME_SIZE: u32 = 64;
pub const PMU_NOTIFY_REGION_RECORD: u32 = 1;
pub const PMU_NOTIFY_REGION_WAIT: u32 = 2;
pub const PMU_NOTIFY_REGION_RECURSIVE: u32 = 4;
pub const PMU_NOTIFY_REGION_OPTIONAL: u32 = 8;
pub const PMU_NOTIFY_REGION_SYSCALL: u32 = 16;
pub const PMU_NOTIFY_REGION_SIZE_VER0: u32 = 56;
pub const PMU_NOTIFY_ATTACH_PROCESS: u32 = 1;
pub const PMU_NOTIFY_ATTACH_DESCENDANTS: u32 = 2;
pub const PMU_NOTIFY_ATTACH_ON_EXEC: u32 = 4;
pub const PMU_NOTIFY_ATTACH_TREE: u32 = 8;
pub const PMU_NOTIFY_ATTACH_ABOVE: u32 = 16;
pub const PMU_NOTIFY_ATTACH_LOG2: u32 = 32;
pub const PMU_NOTIFY_ATTACH_SIZE_VER0: u32 = 40;
pub const PMU_NOTIFY_MAX_MISSES: u32 = 8;
pub const PMU_NOTIFY_GROUP_OTHER: u32 = 4294967295;
pub const PMU_NOTIFY_WORST_CALL: u32 = 1;
pub const PMU_NOTIFY_WORST_TRUNCATED: u32 = 2;
pub const PMU_NOTIFY_NODE_ROOT: u32 = 0;
pub const PMU_NOTIFY_NODE_INTERRUPTS: u32 = 1;
pub const PMU_NOTIFY_LIST_GROUPS: u32 = 1;
pub const PMU_NOTIFY_LIST_WORST: u32 = 2;
pub const PMU_NOTIFY_LIST_NODES: u32 = 4;
pub const PMU_NOTIFY_RESULT_DETACHED: u32 = 1;
pub const PMU_NOTIFY_RESULT_UNCALIBRATED: u32 = 2;
pub const PMU_NOTIFY_RESULT_MOVED: u32 = 4;
pub const PMU_NOTIFY_RESULT_UNCHECKED: u32 = 8;
pub const PMU_NOTIFY_RESULT_SIZE_VER0: u32 = 160;
pub const PMU_NOTIFY_IOC_TYPE: u32 = 189;
pub const PMU_NOTIFY_IOC_INFO: u32 = 48384;
pub const PMU_NOTIFY_IOC_CONFIGURE: u32 = 48385;
pub const PMU_NOTIFY_IOC_START: u32 = 48386;
pub const PMU_NOTIFY_IOC_STOP: u32 = 48387;
pub const PMU_NOTIFY_IOC_READ: u32 = 48388;
pub const PMU_NOTIFY_IOC_RESET: u32 = 48389;
pub const PMU_NOTIFY_IOC_SET_PERIOD: u32 = 48390;
pub const PMU_NOTIFY_IOC_SET_BUDGET: u32 = 48391;
pub const PMU_NOTIFY_IOC_STATS: u32 = 48392;
pub const PMU_NOTIFY_IOC_TEARDOWN: u32 = 48393;
pub const PMU_NOTIFY_IOC_LEAVE: u32 = 48394;
pub const PMU_NOTIFY_IOC_ATTACH: u32 = 48400;
pub const PMU_NOTIFY_IOC_RESULT: u32 = 48401;
pub const PMU_NOTIFY_IOC_MARKERS: u32 = 48402;
pub const PMU_NOTIFY_IOC_SET_NAME: u32 = 48403;
pub const PMU_NOTIFY_MMAP_TAILS: u32 = 0;
pub const PMU_NOTIFY_MMAP_RINGS: u32 = 268435456;
pub const PMU_NOTIFY_SAMPLE_KERNEL: u32 = 1;
pub const PMU_NOTIFY_SAMPLE_EXACT: u32 = 2;
pub const PMU_NOTIFY_SAMPLE_THROTTLED: u32 = 4;
pub const PMU_NOTIFY_SAMPLE_TRUNCATED: u32 = 8;
pub const PMU_NOTIFY_SAMPLE_NO_IP: u32 = 16;
pub const PMU_NOTIFY_SAMPLE_GUEST: u32 = 32;
pub const PMU_NOTIFY_NO_VALUE: u64 = u64::MAX;
pub const PMU_NOTIFY_SI_MAGIC: u32 = 1347289088;
pub const PMU_NOTIFY_SI_MAGIC_MASK: u32 = 4294901760;
pub const PMU_NOTIFY_SI_FLAGS_SHIFT: u32 = 8;
pub const PMU_NOTIFY_SI_COUNTER_MASK: u32 = 255;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_call {
    pub size: u32,
    pub flags: u32,
    pub reason: u32,
    pub index: i32,
}
pub const PMU_NOTIFY_REASON_NONE: pmu_notify_reason = 0;
pub const PMU_NOTIFY_REASON_SIZE: pmu_notify_reason = 1;
pub const PMU_NOTIFY_REASON_TOO_NEW: pmu_notify_reason = 2;
pub const PMU_NOTIFY_REASON_FLAGS: pmu_notify_reason = 3;
pub const PMU_NOTIFY_REASON_RESERVED: pmu_notify_reason = 4;
pub const PMU_NOTIFY_REASON_POINTER: pmu_notify_reason = 5;
pub const PMU_NOTIFY_REASON_MEMORY: pmu_notify_reason = 6;
pub const PMU_NOTIFY_REASON_KERNEL: pmu_notify_reason = 7;
pub const PMU_NOTIFY_REASON_UNCONFIGURED: pmu_notify_reason = 16;
pub const PMU_NOTIFY_REASON_CONFIGURED: pmu_notify_reason = 17;
pub const PMU_NOTIFY_REASON_RUNNING: pmu_notify_reason = 18;
pub const PMU_NOTIFY_REASON_STOPPED: pmu_notify_reason = 19;
pub const PMU_NOTIFY_REASON_TORN_DOWN: pmu_notify_reason = 20;
pub const PMU_NOTIFY_REASON_COUNTERS: pmu_notify_reason = 32;
pub const PMU_NOTIFY_REASON_INDEX: pmu_notify_reason = 33;
pub const PMU_NOTIFY_REASON_EVENT: pmu_notify_reason = 34;
pub const PMU_NOTIFY_REASON_PMU: pmu_notify_reason = 35;
pub const PMU_NOTIFY_REASON_MODES: pmu_notify_reason = 36;
pub const PMU_NOTIFY_REASON_PRECISE: pmu_notify_reason = 37;
pub const PMU_NOTIFY_REASON_BREAKPOINT: pmu_notify_reason = 38;
pub const PMU_NOTIFY_REASON_PERIOD: pmu_notify_reason = 39;
pub const PMU_NOTIFY_REASON_PERIOD_SHORT: pmu_notify_reason = 40;
pub const PMU_NOTIFY_REASON_NO_PERIOD: pmu_notify_reason = 41;
pub const PMU_NOTIFY_REASON_NO_INTERRUPT: pmu_notify_reason = 42;
pub const PMU_NOTIFY_REASON_NO_FREE_COUNTER: pmu_notify_reason = 43;
pub const PMU_NOTIFY_REASON_PERIOD_STEP: pmu_notify_reason = 44;
pub const PMU_NOTIFY_REASON_TIME: pmu_notify_reason = 45;
pub const PMU_NOTIFY_REASON_TARGET: pmu_notify_reason = 64;
pub const PMU_NOTIFY_REASON_PID: pmu_notify_reason = 65;
pub const PMU_NOTIFY_REASON_CPUS: pmu_notify_reason = 66;
pub const PMU_NOTIFY_REASON_THREADS: pmu_notify_reason = 67;
pub const PMU_NOTIFY_REASON_RING_SIZE: pmu_notify_reason = 80;
pub const PMU_NOTIFY_REASON_WATERMARK: pmu_notify_reason = 81;
pub const PMU_NOTIFY_REASON_FIELDS: pmu_notify_reason = 82;
pub const PMU_NOTIFY_REASON_DELIVERY: pmu_notify_reason = 83;
pub const PMU_NOTIFY_REASON_SIGNAL: pmu_notify_reason = 84;
pub const PMU_NOTIFY_REASON_EVENTFD: pmu_notify_reason = 85;
pub const PMU_NOTIFY_REASON_ALARM: pmu_notify_reason = 86;
pub const PMU_NOTIFY_REASON_PERFMON_KERNEL: pmu_notify_reason = 96;
pub const PMU_NOTIFY_REASON_PERFMON_TARGET: pmu_notify_reason = 97;
pub const PMU_NOTIFY_REASON_LOCKDOWN: pmu_notify_reason = 98;
pub const PMU_NOTIFY_REASON_STRANGER: pmu_notify_reason = 99;
pub const PMU_NOTIFY_REASON_MEMLOCK: pmu_notify_reason = 100;
pub const PMU_NOTIFY_REASON_MONITORS: pmu_notify_reason = 101;
pub const PMU_NOTIFY_REASON_POINT: pmu_notify_reason = 128;
pub const PMU_NOTIFY_REASON_MARKER: pmu_notify_reason = 129;
pub const PMU_NOTIFY_REASON_SYMBOL: pmu_notify_reason = 130;
pub const PMU_NOTIFY_REASON_TRACEPOINT: pmu_notify_reason = 131;
pub const PMU_NOTIFY_REASON_AMBIGUOUS: pmu_notify_reason = 132;
pub const PMU_NOTIFY_REASON_OFFSET: pmu_notify_reason = 133;
pub const PMU_NOTIFY_REASON_UNPROBEABLE: pmu_notify_reason = 134;
pub const PMU_NOTIFY_REASON_NO_PROBES: pmu_notify_reason = 135;
pub const PMU_NOTIFY_REASON_NO_RING: pmu_notify_reason = 136;
pub const PMU_NOTIFY_REASON_UNTRACED: pmu_notify_reason = 137;
pub const PMU_NOTIFY_REASON_PROBE_EVENT: pmu_notify_reason = 138;
pub const PMU_NOTIFY_REASON_NO_UPROBES: pmu_notify_reason = 139;
pub const PMU_NOTIFY_REASON_ADMIN: pmu_notify_reason = 140;
pub const PMU_NOTIFY_REASON_FILE: pmu_notify_reason = 141;
pub const PMU_NOTIFY_REASON_NO_CALL: pmu_notify_reason = 142;
pub const PMU_NOTIFY_REASON_REGIONS: pmu_notify_reason = 144;
pub const PMU_NOTIFY_REASON_NO_REGION: pmu_notify_reason = 145;
pub const PMU_NOTIFY_REASON_ATTACHED: pmu_notify_reason = 146;
pub const PMU_NOTIFY_REASON_SAMPLING: pmu_notify_reason = 147;
pub const PMU_NOTIFY_REASON_NAME: pmu_notify_reason = 148;
pub const PMU_NOTIFY_REASON_NAME_TAKEN: pmu_notify_reason = 149;
pub const PMU_NOTIFY_REASON_DETAILS: pmu_notify_reason = 150;
pub const PMU_NOTIFY_REASON_NO_FPROBES: pmu_notify_reason = 151;
pub const PMU_NOTIFY_REASON_NO_CGROUPS: pmu_notify_reason = 152;
pub type pmu_notify_reason = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_info {
    pub call: pmu_notify_call,
    pub abi_version: u32,
    pub features: u32,
    pub max_counters: u32,
    pub max_monitors: u32,
    pub max_threads: u32,
    pub max_frames: u32,
    pub min_ring_size: u32,
    pub max_ring_size: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_event {
    pub type_: u32,
    pub exclude: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub config3: u64,
    pub period: u64,
    pub bp_type: u32,
    pub precise_ip: u32,
}
pub const PMU_NOTIFY_TARGET_THREAD: pmu_notify_target = 0;
pub const PMU_NOTIFY_TARGET_PROCESS: pmu_notify_target = 1;
pub const PMU_NOTIFY_TARGET_CPUS: pmu_notify_target = 2;
pub const PMU_NOTIFY_TARGET_ALL_CPUS: pmu_notify_target = 3;
pub type pmu_notify_target = u32;
pub const PMU_NOTIFY_DELIVERY_WAKE: pmu_notify_delivery = 0;
pub const PMU_NOTIFY_DELIVERY_SIGNAL: pmu_notify_delivery = 1;
pub const PMU_NOTIFY_DELIVERY_NONE: pmu_notify_delivery = 2;
pub const PMU_NOTIFY_DELIVERY_KERNEL: pmu_notify_delivery = 3;
pub type pmu_notify_delivery = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_config {
    pub call: pmu_notify_call,
    pub events: u64,
    pub nr_events: u32,
    pub event_size: u32,
    pub target: u32,
    pub pid: i32,
    pub cpus: u64,
    pub cpus_size: u32,
    pub max_threads: u32,
    pub ring_size: u32,
    pub watermark: u32,
    pub fields: u32,
    pub delivery: u32,
    pub signal: i32,
    pub signal_id: i32,
    pub eventfd: i32,
    pub alarm_counter: u32,
    pub alarm_threshold: u64,
    pub nr_rings: u32,
    pub tails_size: u32,
    pub ring_stride: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_value {
    pub count: u64,
    pub time_enabled: u64,
    pub time_running: u64,
    pub state: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_counts {
    pub call: pmu_notify_call,
    pub values: [pmu_notify_value; 16usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_period {
    pub call: pmu_notify_call,
    pub counter: u32,
    pub reserved: u32,
    pub period: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_budget {
    pub call: pmu_notify_call,
    pub overflows: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_stats {
    pub call: pmu_notify_call,
    pub counter: u32,
    pub state: u32,
    pub overflows: u64,
    pub delivered: u64,
    pub merged: u64,
    pub lost: u64,
    pub pending: u64,
    pub recorded: u64,
    pub dropped: u64,
    pub suppressed: u64,
    pub skipped: u64,
    pub throttled: u64,
    pub threads: u64,
    pub missed_threads: u64,
    pub throttled_time: u64,
    pub running_time: u64,
}
pub const PMU_NOTIFY_POINT_NONE: pmu_notify_point_kind = 0;
pub const PMU_NOTIFY_POINT_MARKER: pmu_notify_point_kind = 1;
pub const PMU_NOTIFY_POINT_FUNCTION: pmu_notify_point_kind = 2;
pub const PMU_NOTIFY_POINT_INSTRUCTION: pmu_notify_point_kind = 3;
pub const PMU_NOTIFY_POINT_TRACEPOINT: pmu_notify_point_kind = 4;
pub const PMU_NOTIFY_POINT_RETURN: pmu_notify_point_kind = 5;
pub const PMU_NOTIFY_POINT_USER_FUNCTION: pmu_notify_point_kind = 6;
pub type pmu_notify_point_kind = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_point {
    pub kind: u32,
    pub name_size: u32,
    pub name: u64,
    pub value: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_cost {
    pub inside: i64,
    pub whole: u64,
    pub spread: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_region {
    pub begin: pmu_notify_point,
    pub end: pmu_notify_point,
    pub flags: u32,
    pub reserved: u32,
    pub costs: u64,
}
pub const PMU_NOTIFY_BY_NOTHING: pmu_notify_by = 0;
pub const PMU_NOTIFY_BY_COMM: pmu_notify_by = 1;
pub const PMU_NOTIFY_BY_PID: pmu_notify_by = 2;
pub const PMU_NOTIFY_BY_CPU: pmu_notify_by = 3;
pub const PMU_NOTIFY_BY_CGROUP: pmu_notify_by = 4;
pub const PMU_NOTIFY_BY_CALLER: pmu_notify_by = 5;
pub const PMU_NOTIFY_BY_RETVAL: pmu_notify_by = 6;
pub const PMU_NOTIFY_BY_ARG1: pmu_notify_by = 7;
pub const PMU_NOTIFY_BY_ARG6: pmu_notify_by = 12;
pub type pmu_notify_by = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_attach {
    pub call: pmu_notify_call,
    pub regions: u64,
    pub nr_regions: u32,
    pub region_size: u32,
    pub pid: i32,
    pub max_sleepers: u32,
    pub joined: u32,
    pub reserved: u32,
    pub by: u32,
    pub max_groups: u32,
    pub worst: u32,
    pub tree_depth: u32,
    pub above: i64,
}
pub const PMU_NOTIFY_MISS_NO_SLOT: pmu_notify_miss = 0;
pub const PMU_NOTIFY_MISS_NO_END: pmu_notify_miss = 1;
pub const PMU_NOTIFY_MISS_NO_BEGIN: pmu_notify_miss = 2;
pub const PMU_NOTIFY_MISS_OFF_PMU: pmu_notify_miss = 3;
pub const PMU_NOTIFY_MISS_PAUSED: pmu_notify_miss = 4;
pub const PMU_NOTIFY_MISS_REENTERED: pmu_notify_miss = 5;
pub type pmu_notify_miss = u32;
pub const PMU_NOTIFY_NO_SLOT_SLEEPERS: pmu_notify_no_slot = 0;
pub const PMU_NOTIFY_NO_SLOT_DEPTH: pmu_notify_no_slot = 1;
pub const PMU_NOTIFY_NO_SLOT_NO_END: pmu_notify_no_slot = 2;
pub const PMU_NOTIFY_NO_SLOT_CONTEXT: pmu_notify_no_slot = 3;
pub type pmu_notify_no_slot = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_bucket {
    pub min: i64,
    pub max: i64,
    pub passes: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_group {
    pub key: [u64; 2usize],
    pub group: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_worst {
    pub values: [i64; 16usize],
    pub args: [u64; 6usize],
    pub retval: u64,
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub missing: u16,
    pub flags: u16,
    pub comm: [u8; 16usize],
    pub nr_frames: u64,
    pub stack: [u64; 32usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_node {
    pub ip: u64,
    pub node: u32,
    pub parent: u32,
    pub calls: u64,
    pub events: i64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_result {
    pub call: pmu_notify_call,
    pub region: u32,
    pub counter: u32,
    pub buckets: u64,
    pub max_buckets: u32,
    pub nr_buckets: u32,
    pub state: u32,
    pub reserved: u32,
    pub passes: u64,
    pub missed: [u64; 8usize],
    pub marks: u64,
    pub overhead: i64,
    pub sum: i64,
    pub min: i64,
    pub max: i64,
    pub final_overhead: i64,
    pub overhead_spread: u64,
    pub no_slot: [u64; 4usize],
    pub items: u64,
    pub item_size: u32,
    pub max_items: u32,
    pub nr_items: u32,
    pub group: u32,
    pub refusal: u32,
    pub reserved2: u32,
    pub unseen_calls: u64,
    pub folded_calls: u64,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmu_notify_marker_name {
    pub name: [u8; 64usize],
    pub module: [u8; 64usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_markers {
    pub call: pmu_notify_call,
    pub names: u64,
    pub max_names: u32,
    pub nr_names: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct pmu_notify_name {
    pub call: pmu_notify_call,
    pub name: [u8; 64usize],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_ring {
    pub head: u64,
    pub data_offset: u64,
    pub data_size: u64,
    pub tail_offset: u64,
    pub cpu: i32,
    pub clock: i32,
}
pub const PMU_NOTIFY_RECORD_PAD: pmu_notify_record_type = 0;
pub const PMU_NOTIFY_RECORD_LOST: pmu_notify_record_type = 1;
pub const PMU_NOTIFY_RECORD_SAMPLE: pmu_notify_record_type = 2;
pub const PMU_NOTIFY_RECORD_PASS: pmu_notify_record_type = 3;
pub const PMU_NOTIFY_RECORD_MARK: pmu_notify_record_type = 4;
pub type pmu_notify_record_type = u32;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_record {
    pub type_: u16,
    pub size: u16,
    pub flags: u16,
    pub index: u16,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_record_lost {
    pub record: pmu_notify_record,
    pub lost: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_record_sample {
    pub record: pmu_notify_record,
    pub ip: u64,
    pub period: u64,
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub fields: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct pmu_notify_record_region {
    pub record: pmu_notify_record,
    pub ip: u64,
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub nr_values: u16,
    pub missing: u16,
}
