// SPDX-License-Identifier: GPL-2.0

//! The C shim as Rust sees it. Do not edit: run `scripts/ffi`, which generates this from `c/`.

// The kernel's own bindings allow the same: some of its structs are empty in some configurations.
#![allow(
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    non_upper_case_globals,
    unused_imports
)]

use crate::abi::{pmu_notify_event, pmu_notify_marker_name, pmu_notify_value};
use core::ffi::c_void;
pub(crate) use kernel::bindings::{
    file, file_operations, mutex, poll_table_struct, raw_spinlock, task_struct, tracepoint,
    vm_area_struct, wait_queue_head, work_struct,
};

macro_rules! opaque { ($($name:ident),*) => {
$(#[repr(C)] pub(crate) struct $name([u8; 0]);)* }; }

opaque! { eventfd_ctx, irq_work, miscdevice, module, perf_event, pid_namespace, pmn_listener, pmn_probe, pmn_trace, pmu_notify_monitor, pt_regs }

pub(crate) const PMN_OVERFLOW_IN_GUEST: u32 = 536870912;
pub(crate) const PMN_OVERFLOW_RESUMED: u32 = 1073741824;
pub(crate) const PMN_OVERFLOW_EXITING: u32 = 2147483648;
pub(crate) const PMN_IRQ_WORK_WORDS: u32 = 4;
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_peek {
    Live = 0,
    Paused = 1,
    Absent = 2,
}
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_role {
    Begin = 0,
    End = 1,
    Function = 2,
    Kretprobe = 3,
}
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_saved {
    Nothing = 0,
    Ip = 1,
    All = 2,
}
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_news {
    Switch = 0,
    Fork = 1,
    Exec = 2,
}
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_site {
    None = 0,
    Marker = 1,
    Mark = 2,
    Traced = 3,
    Stepped = 4,
    Emulated = 5,
    Tracepoint = 6,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmu_notify_interval {
    pub(crate) values: [u64; 16usize],
    pub(crate) origin: [u64; 2usize],
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmu_notify_overflow {
    pub(crate) ip: u64,
    pub(crate) overflows: u64,
    pub(crate) counter: u32,
    pub(crate) cpu: u32,
    pub(crate) pid: u32,
    pub(crate) flags: u32,
}
pub(crate) type pmu_notify_handler_t =
    Option<unsafe extern "C" fn(overflow: *const pmu_notify_overflow, data: *mut c_void)>;
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_overflow {
    pub(crate) ip: u64,
    pub(crate) address: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) cpu: u32,
    pub(crate) flags: u32,
    pub(crate) task: *mut task_struct,
    pub(crate) event: *mut perf_event,
    pub(crate) regs: *mut pt_regs,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_options {
    pub(crate) enabled: bool,
    pub(crate) enable_on_exec: bool,
    pub(crate) remove_on_exec: bool,
    pub(crate) threads: bool,
    pub(crate) children: bool,
    pub(crate) addresses: bool,
    pub(crate) user_stacks: bool,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_event_fields {
    pub(crate) period: u64,
    pub(crate) count: u64,
    pub(crate) parent: *mut perf_event,
    pub(crate) next: *mut perf_event,
    pub(crate) ring_lock: *mut mutex,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_hook {
    pub(crate) tracker: *mut c_void,
    pub(crate) region: usize,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_here {
    pub(crate) cpu: usize,
    pub(crate) level: usize,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_facts {
    pub(crate) address: u64,
    pub(crate) no_slot: u64,
    pub(crate) reentered: u64,
    pub(crate) site: pmn_site,
    pub(crate) at_entry: bool,
    pub(crate) gone: bool,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_user_regs {
    pub(crate) ip: u64,
    pub(crate) frame: u64,
    pub(crate) syscall: i32,
    pub(crate) x8: i32,
    pub(crate) compat: bool,
    pub(crate) from_user: bool,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_reading {
    pub(crate) count: u64,
    pub(crate) missing: u32,
}

unsafe extern "C" {
    pub(crate) fn pmn_call_handler(
        handler: pmu_notify_handler_t,
        overflow: *const pmu_notify_overflow,
        data: *mut c_void,
    );
    pub(crate) fn pmn_rcu_lock();
    pub(crate) fn pmn_rcu_unlock();
    pub(crate) fn pmn_irq_save() -> usize;
    pub(crate) fn pmn_irq_restore(flags: usize);
    pub(crate) fn pmn_spin_init(lock: *mut raw_spinlock);
    pub(crate) fn pmn_spin_lock(lock: *mut raw_spinlock);
    pub(crate) fn pmn_spin_unlock(lock: *mut raw_spinlock);
    pub(crate) safe fn pmn_in_nmi() -> bool;
    pub(crate) safe fn pmn_cpu_ids() -> u32;
    pub(crate) safe fn pmn_cond_resched();
    pub(crate) static mut __this_module: module;
    pub(crate) static pmn_file_operations: file_operations;
    pub(crate) static mut pmn_device: miscdevice;
    pub(crate) fn misc_register(misc: *mut miscdevice) -> i32;
    pub(crate) fn misc_deregister(misc: *mut miscdevice);
    pub(crate) fn eventfd_ctx_fdget(fd: i32) -> *mut eventfd_ctx;
    pub(crate) fn eventfd_ctx_put(ctx: *mut eventfd_ctx);
    pub(crate) fn pmn_wait_for_change(
        head: *mut wait_queue_head,
        word: *const u32,
        old: u32,
    ) -> i32;
    pub(crate) fn pmn_poll_wait(
        file: *mut file,
        head: *mut wait_queue_head,
        table: *mut poll_table_struct,
    );
    pub(crate) fn pmn_eventfd_signal(eventfd: *mut eventfd_ctx);
    pub(crate) fn perf_event_enable(event: *mut perf_event);
    pub(crate) fn perf_event_disable(event: *mut perf_event);
    pub(crate) fn perf_event_period(event: *mut perf_event, value: u64) -> i32;
    pub(crate) fn perf_event_read_value(
        event: *mut perf_event,
        enabled: *mut u64,
        running: *mut u64,
    ) -> u64;
    pub(crate) fn perf_event_release_kernel(event: *mut perf_event) -> i32;
    pub(crate) fn pmn_event_notes(event: *mut perf_event) -> *mut u64;
    pub(crate) fn pmn_event_new(
        spec: *const pmu_notify_event,
        options: pmn_options,
        cpu: i32,
        task: *mut task_struct,
        handler: *mut c_void,
    ) -> *mut perf_event;
    pub(crate) fn pmn_event_on_core_pmu(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_can_interrupt(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_fields(event: *mut perf_event) -> pmn_event_fields;
    pub(crate) fn pmn_event_evicted(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_detached(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_postpone(event: *mut perf_event, events: u64);
    pub(crate) fn pmn_event_find(task: *mut task_struct, handler: *mut c_void) -> *mut perf_event;
    pub(crate) fn pmn_events_part(execs: bool);
    pub(crate) fn pmn_event_running_time(event: *mut perf_event) -> u64;
    pub(crate) fn pmn_event_read_own(event: *mut perf_event, value: *mut pmu_notify_value) -> bool;
    pub(crate) fn pmn_event_peek(event: *mut perf_event, count: *mut u64) -> pmn_peek;
    pub(crate) static pmn_exit_tells_group_dead: bool;
    pub(crate) static mut pmn_reclaim_work: work_struct;
    pub(crate) static mut pmn_cpus_work: work_struct;
    pub(crate) static mut pmn_threads_work: work_struct;
    pub(crate) fn for_each_kernel_tracepoint(
        visit: Option<unsafe extern "C" fn(tp: *mut tracepoint, data: *mut c_void)>,
        data: *mut c_void,
    );
    pub(crate) fn tracepoint_probe_register_prio(
        tp: *mut tracepoint,
        probe: *mut c_void,
        data: *mut c_void,
        prio: i32,
    ) -> i32;
    pub(crate) fn tracepoint_probe_unregister(
        tp: *mut tracepoint,
        probe: *mut c_void,
        data: *mut c_void,
    ) -> i32;
    pub(crate) fn irq_work_queue(work: *mut irq_work) -> bool;
    pub(crate) fn irq_work_sync(work: *mut irq_work);
    pub(crate) safe fn pmn_wait_for_probes();
    pub(crate) fn pmn_hotplug_add(online: Option<unsafe extern "C" fn(cpu: u32) -> i32>) -> i32;
    pub(crate) fn pmn_hotplug_remove(state: i32);
    pub(crate) fn pmn_irq_work_init(
        work: *mut irq_work,
        run: Option<unsafe extern "C" fn(work: *mut irq_work)>,
    );
    pub(crate) fn pmn_markers_list(names: *mut c_void) -> i32;
    pub(crate) fn pmn_listener_free(self_: *mut pmn_listener);
    pub(crate) fn pmn_listener_new(
        hook: *const pmn_hook,
        name: *const pmu_notify_marker_name,
    ) -> *mut pmn_listener;
    pub(crate) fn pmn_listener_matches(self_: *mut pmn_listener) -> u32;
    pub(crate) fn pmn_listener_linked(self_: *mut pmn_listener) -> bool;
    pub(crate) fn pmn_words_new(size: usize, cpu: i32) -> *mut c_void;
    pub(crate) safe fn pmn_area_new(size: usize) -> *mut c_void;
    pub(crate) fn pmn_vma_restrict(
        vma: *mut vm_area_struct,
        size: usize,
        writable: bool,
        start: *mut usize,
    ) -> isize;
    pub(crate) fn pmn_word_or_zero(from: *const u64) -> u64;
    pub(crate) fn pmn_put_word(to: *mut u64, word: u64) -> i32;
    pub(crate) fn pmn_put_value(
        to: *mut u64,
        count: u64,
        time_enabled: u64,
        time_running: u64,
        state: u64,
    ) -> i32;
    pub(crate) fn pmn_get_struct(
        to: *mut c_void,
        size: usize,
        from: *const c_void,
        user_size: usize,
    ) -> i32;
    pub(crate) fn pmn_put_bytes(to: *mut c_void, from: *const c_void, size: usize) -> i32;
    pub(crate) fn pmn_here() -> pmn_here;
    pub(crate) safe fn pmn_wait_for_points();
    pub(crate) fn pmn_run_on_cpu(cpu: i32, errand: *mut c_void, milliseconds: u32);
    pub(crate) fn pmn_probe_new(
        hook: *const pmn_hook,
        symbol: *const u8,
        length: usize,
        value: usize,
    ) -> *mut pmn_probe;
    pub(crate) fn pmn_probe_arm(probe: *mut pmn_probe, role: pmn_role, calls: u32) -> i32;
    pub(crate) fn pmn_probe_free(probe: *mut pmn_probe);
    pub(crate) fn pmn_probe_facts(probe: *mut pmn_probe, facts: *mut pmn_facts);
    pub(crate) safe fn pmn_probes_locked_down() -> bool;
    pub(crate) fn stack_trace_save(store: *mut usize, size: u32, skipnr: u32) -> u32;
    pub(crate) fn pmn_interrupted_ip(regs: *mut pt_regs) -> u64;
    pub(crate) fn pmn_user_regs_saved(regs: *mut pt_regs) -> pmn_saved;
    pub(crate) safe fn pmn_user_regs() -> pmn_user_regs;
    pub(crate) safe fn pmn_strip_signature(return_address: u64) -> u64;
    pub(crate) safe fn pmn_is_user_address(address: u64) -> bool;
    pub(crate) safe fn pmn_row_init();
    pub(crate) fn pmn_row_read(event: *mut perf_event, level: usize) -> pmn_reading;
    pub(crate) fn pmn_sched_hook_add(news: pmn_news, data: *mut c_void) -> i32;
    pub(crate) fn pmn_sched_hook_remove(news: pmn_news, data: *mut c_void);
    pub(crate) safe fn pmn_caller_killed() -> bool;
    pub(crate) fn pmn_task_process(task: *mut task_struct) -> u32;
    pub(crate) fn pmn_task_thread(task: *mut task_struct) -> u32;
    pub(crate) fn pmn_family_gather(family: *mut c_void, root: u32);
    pub(crate) safe fn pmn_current_if_staying() -> *mut task_struct;
    pub(crate) fn pmn_signals_pending() -> usize;
    pub(crate) fn pmn_signal_queued(
        task: *mut task_struct,
        signal: i32,
        id: i32,
        tag: u32,
        tag_mask: u32,
    ) -> bool;
    pub(crate) fn pmn_signal_send(
        task: *mut task_struct,
        signal: i32,
        id: i32,
        tag: u32,
        overrun: i32,
        ip: u64,
    ) -> i32;
    pub(crate) safe fn pmn_sites_visit(first: pmn_site, last: pmn_site);
    pub(crate) safe fn pmn_sites_place(
        first: pmn_site,
        last: pmn_site,
        end: bool,
        entry: bool,
    ) -> u64;
    pub(crate) fn pmn_sites_lock();
    pub(crate) fn pmn_sites_unlock();
    pub(crate) static pmn_exec_id_offset: usize;
    pub(crate) static pmn_exec_lock_offset: usize;
    pub(crate) static pmn_actions_offset: usize;
    pub(crate) safe fn pmn_current() -> *mut task_struct;
    pub(crate) safe fn pmn_pid_ns_get() -> *mut pid_namespace;
    pub(crate) fn pmn_pid_ns_put(ns: *mut pid_namespace);
    pub(crate) fn pmn_caller_capable(capability: i32) -> bool;
    pub(crate) safe fn pmn_caller_may_see_kernel() -> bool;
    pub(crate) safe fn pmn_locked_down() -> bool;
    pub(crate) fn pmn_text_describe(description: *mut u8, address: usize) -> i32;
    pub(crate) safe fn pmn_text_find_ftrace_site(address: usize) -> i32;
    pub(crate) fn pmn_module_hold(name: *const u8) -> *mut module;
    pub(crate) fn pmn_module_release(module: *mut module);
    pub(crate) fn pmn_module_symbol(
        module: *mut module,
        index: u32,
        address: *mut u64,
        is_function: *mut bool,
        length: *mut usize,
    ) -> *const u8;
    pub(crate) fn pmn_trace_new(
        hook: *const pmn_hook,
        role: pmn_role,
        id: u64,
        cpu: i32,
    ) -> *mut pmn_trace;
    pub(crate) fn pmn_trace_is_dynamic(trace: *mut pmn_trace) -> bool;
    pub(crate) fn pmn_trace_is_kernel_probe(trace: *mut pmn_trace) -> bool;
    pub(crate) fn pmn_trace_detached(trace: *mut pmn_trace) -> bool;
    pub(crate) fn pmn_trace_free(trace: *mut pmn_trace);
}

// Each callback has the type that the shim declares.
const _: unsafe extern "C" fn(*const u8, usize) -> *mut pmu_notify_monitor =
    super::client::pmn_on_find;
const _: unsafe extern "C" fn(*const c_void, usize, usize) -> *mut pmu_notify_monitor =
    super::client::pmn_on_create;
const _: unsafe extern "C" fn(*mut pmu_notify_monitor) = super::client::pmn_on_put;
const _: unsafe extern "C" fn(*mut pmu_notify_monitor, *mut u64, usize, pmn_here) -> i32 =
    super::client::pmn_on_totals;
const _: unsafe extern "C" fn(*mut pmu_notify_monitor, *mut pmu_notify_interval, pmn_here) -> i32 =
    super::client::pmn_on_start;
const _: unsafe extern "C" fn(*mut pmu_notify_monitor, *mut pmu_notify_interval, pmn_here) -> i32 =
    super::client::pmn_on_stop;
const _: unsafe extern "C" fn(
    *mut pmu_notify_monitor,
    pmu_notify_handler_t,
    *mut c_void,
    bool,
) -> i32 = super::client::pmn_on_set_handler;
const _: unsafe extern "C" fn(*mut c_void, *const pmn_overflow) = super::overflow::pmn_on_overflow;
const _: unsafe extern "C" fn(*mut c_void, *mut perf_event, bool) =
    super::event_instance::pmn_on_parting;
const _: unsafe extern "C" fn(*mut work_struct) = super::rcu_shared::pmn_on_reclaim;
const _: unsafe extern "C" fn(*mut work_struct) = super::hotplug::pmn_on_refresh;
const _: unsafe extern "C" fn(*mut c_void, *const pmu_notify_marker_name) =
    super::marker::pmn_on_marker_listed;
const _: unsafe extern "C" fn(*const pmn_hook, pmn_here) -> bool = super::point::pmn_on_begin;
const _: unsafe extern "C" fn(*const pmn_hook, pmn_here) = super::point::pmn_on_end;
const _: unsafe extern "C" fn(*const pmn_hook, pmn_here, usize) = super::point::pmn_on_mark;
const _: unsafe extern "C" fn(*mut c_void) = super::point::pmn_on_errand;
const _: unsafe extern "C" fn(*mut c_void, pmn_here, *mut task_struct, bool) =
    super::sched::pmn_on_switch;
const _: unsafe extern "C" fn(*mut c_void, u32, u32) = super::sched::pmn_on_family_fork;
const _: unsafe extern "C" fn(*mut c_void, u32) = super::sched::pmn_on_family_exec;
const _: unsafe extern "C" fn(*mut c_void, u32) = super::sched::pmn_on_family_member;
