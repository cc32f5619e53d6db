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

use crate::abi::pmu_notify_value;
use core::ffi::c_void;
pub(crate) use kernel::bindings::{
    file, file_operations, mutex, notifier_block, poll_table_struct, raw_spinlock, task_struct,
    tracepoint, vm_area_struct, wait_queue_head, work_struct,
};

macro_rules! opaque { ($($name:ident),*) => {
$(#[repr(C)] pub(crate) struct $name([u8; 0]);)* }; }

opaque! { eventfd_ctx, fprobe, irq_work, kprobe, kretprobe, miscdevice, module, perf_event, pid_namespace, pmn_fprobes, pmn_listener, pmn_probe, pmn_uprobe, pmu_notify_marker, pmu_notify_monitor, pt_regs }

pub(crate) const PMN_OVERFLOW_IN_GUEST: u32 = 536870912;
pub(crate) const PMN_OVERFLOW_RESUMED: u32 = 1073741824;
pub(crate) const PMN_OVERFLOW_EXITING: u32 = 2147483648;
pub(crate) const PMN_IRQ_WORK_WORDS: u32 = 4;
pub(crate) const PMN_LISTENER_WORDS: u32 = 5;
pub(crate) const PMN_DESCRIPTION_SIZE: u32 = 1024;
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_peek {
    Live = 0,
    Paused = 1,
    Changing = 2,
    Absent = 3,
}
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum pmn_saved {
    Nothing = 0,
    Ip = 1,
    All = 2,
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
    pub(crate) cpu: u32,
    pub(crate) flags: u32,
    pub(crate) in_nmi: u64,
    pub(crate) task: *mut task_struct,
    pub(crate) event: *mut perf_event,
    pub(crate) regs: *mut pt_regs,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_event_fields {
    pub(crate) period: u64,
    pub(crate) count: u64,
    pub(crate) evicted: bool,
    pub(crate) detached: bool,
    pub(crate) parent: *mut perf_event,
    pub(crate) next: *mut perf_event,
    pub(crate) ring_lock: *mut mutex,
}
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct pmn_hook {
    pub(crate) handler: *mut c_void,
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
pub(crate) struct pmn_entry {
    pub(crate) arguments: [u64; 6usize],
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_exit {
    pub(crate) ip: u64,
    pub(crate) retval: u64,
    pub(crate) frame: u64,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_facts {
    pub(crate) address: u64,
    pub(crate) by_ftrace: bool,
    pub(crate) emulated: bool,
    pub(crate) at_entry: bool,
    pub(crate) gone: bool,
    pub(crate) kprobe_misses: u64,
    pub(crate) kretprobe_misses: u64,
    pub(crate) fprobe_misses: u64,
}
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct pmn_user_regs {
    pub(crate) ip: u64,
    pub(crate) frame: u64,
    pub(crate) link: u64,
    pub(crate) syscall: i32,
    pub(crate) x8: i32,
    pub(crate) compat: bool,
    pub(crate) from_user: bool,
}
pub(crate) type pmn_site = Option<unsafe extern "C" fn()>;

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
    pub(crate) safe fn pmn_cpu_ids() -> u32;
    pub(crate) safe fn pmn_cond_resched();
    pub(crate) safe fn pmn_pmu_identify();
    pub(crate) fn pmn_pmu_paused(event: *mut perf_event, level: usize) -> bool;
    pub(crate) fn pmn_count_by_register(event: *mut perf_event, level: usize) -> i64;
    pub(crate) fn pmn_event_fold(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_peek(event: *mut perf_event, level: usize, count: *mut u64)
        -> pmn_peek;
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
        attr: *const u64,
        cpu: i32,
        task: *mut task_struct,
        handler: *mut c_void,
    ) -> *mut perf_event;
    pub(crate) fn pmn_event_on_core_pmu(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_can_interrupt(event: *mut perf_event) -> bool;
    pub(crate) fn pmn_event_fields(event: *mut perf_event) -> pmn_event_fields;
    pub(crate) fn pmn_event_postpone(event: *mut perf_event, events: u64);
    pub(crate) fn pmn_event_find(task: *mut task_struct, handler: *mut c_void) -> *mut perf_event;
    pub(crate) fn pmn_events_part(execs: bool);
    pub(crate) fn pmn_event_running_time(event: *mut perf_event) -> u64;
    pub(crate) fn pmn_event_read_own(event: *mut perf_event, value: *mut pmu_notify_value) -> bool;
    pub(crate) safe fn pmn_fprobes_new() -> *mut pmn_fprobes;
    pub(crate) fn pmn_fprobes_arm_members(
        all: *mut pmn_fprobes,
        handler: *mut c_void,
        members: *const c_void,
        addresses: *mut usize,
        count: i32,
    ) -> i32;
    pub(crate) fn pmn_fprobes_arm_callees(all: *mut pmn_fprobes, handler: *mut c_void) -> i32;
    pub(crate) fn pmn_fprobes_add_herald(all: *mut pmn_fprobes) -> i32;
    pub(crate) fn pmn_fprobes_missed(all: *mut pmn_fprobes) -> u64;
    pub(crate) fn pmn_fprobes_free(all: *mut pmn_fprobes);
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
    pub(crate) static pmn_tp_module_offset: usize;
    pub(crate) fn register_tracepoint_module_notifier(nb: *mut notifier_block) -> i32;
    pub(crate) fn unregister_tracepoint_module_notifier(nb: *mut notifier_block) -> i32;
    pub(crate) fn pmn_marker_link(
        marker: *mut pmu_notify_marker,
        self_: *mut pmn_listener,
        hook: pmn_hook,
        details: bool,
    );
    pub(crate) fn pmn_marker_unlink(marker: *mut pmu_notify_marker, self_: *mut pmn_listener);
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
    pub(crate) safe fn pmn_syscall_arguments() -> pmn_entry;
    pub(crate) safe fn pmn_user_stack_pointer() -> u64;
    pub(crate) fn pmn_address_below(frame: u64) -> u64;
    pub(crate) safe fn pmn_is_probing(ip: u64) -> bool;
    pub(crate) fn pmn_here() -> pmn_here;
    pub(crate) fn unregister_kprobe(p: *mut kprobe);
    pub(crate) fn unregister_kprobes(kps: *mut *mut kprobe, num: i32);
    pub(crate) fn unregister_kretprobe(rp: *mut kretprobe);
    pub(crate) fn pmn_probe_new(
        hook: pmn_hook,
        symbol: *const u8,
        offset: u32,
        address: u64,
    ) -> *mut pmn_probe;
    pub(crate) fn pmn_probe_place(probe: *mut pmn_probe) -> *mut kprobe;
    pub(crate) fn pmn_probe_arm_kprobe(probe: *mut pmn_probe, begins: bool) -> i32;
    pub(crate) fn pmn_probe_arm_kretprobe(
        probe: *mut pmn_probe,
        calls: u32,
        begins: bool,
        ends: bool,
    ) -> i32;
    pub(crate) fn pmn_probe_arm_fprobe(probe: *mut pmn_probe, details: bool) -> i32;
    pub(crate) fn pmn_fprobe_unregister(fprobe: *mut fprobe) -> bool;
    pub(crate) fn pmn_probe_facts(probe: *mut pmn_probe) -> pmn_facts;
    pub(crate) fn stack_trace_save(store: *mut usize, size: u32, skipnr: u32) -> u32;
    pub(crate) fn copy_from_kernel_nofault(
        dst: *mut c_void,
        src: *const c_void,
        size: usize,
    ) -> isize;
    pub(crate) fn pmn_link_register(regs: *mut pt_regs) -> u64;
    pub(crate) fn pmn_interrupted_ip(regs: *mut pt_regs) -> u64;
    pub(crate) fn pmn_user_regs_saved(regs: *mut pt_regs) -> pmn_saved;
    pub(crate) safe fn pmn_user_regs() -> pmn_user_regs;
    pub(crate) safe fn pmn_strip_signature(return_address: u64) -> u64;
    pub(crate) safe fn pmn_is_user_address(address: u64) -> bool;
    pub(crate) fn pmn_peek_words(to: *mut u64, from: *const u64, words: usize) -> bool;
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
    pub(crate) static mut pmn_sites_mutex: mutex;
    pub(crate) static mut __pmu_notify_marker_calibration: pmu_notify_marker;
    pub(crate) static pmn_site_ss_offsets: [u32; 2usize];
    pub(crate) static pmn_site_se_offsets: [u32; 2usize];
    pub(crate) static pmn_site_es_offsets: [u32; 2usize];
    pub(crate) static pmn_site_ee_offsets: [u32; 2usize];
    pub(crate) fn pmn_site_marker();
    pub(crate) fn pmn_site_mark();
    pub(crate) fn pmn_site_traced_first();
    pub(crate) fn pmn_site_traced_last();
    pub(crate) fn pmn_site_around(first: pmn_site);
    pub(crate) fn pmn_site_tracepoint_first();
    pub(crate) fn pmn_site_tracepoint_last();
    pub(crate) safe fn pmn_site_tracepoint_id(last: bool) -> u64;
    pub(crate) fn pmn_site_stepped_entry();
    pub(crate) fn pmn_site_emulated_entry();
    pub(crate) fn pmn_site_ss();
    pub(crate) fn pmn_site_se();
    pub(crate) fn pmn_site_es();
    pub(crate) fn pmn_site_ee();
    pub(crate) static pmn_exec_id_offset: usize;
    pub(crate) static pmn_exec_lock_offset: usize;
    pub(crate) static pmn_actions_offset: usize;
    pub(crate) static pmn_tracepoints_offset: usize;
    pub(crate) safe fn pmn_current() -> *mut task_struct;
    pub(crate) safe fn pmn_pid_ns_get() -> *mut pid_namespace;
    pub(crate) fn pmn_pid_ns_put(ns: *mut pid_namespace);
    pub(crate) fn pmn_current_cgroup() -> u64;
    pub(crate) fn pmn_caller_capable(capability: i32) -> bool;
    pub(crate) safe fn pmn_caller_may_see_kernel() -> bool;
    pub(crate) safe fn pmn_locked_down(kprobes: bool) -> bool;
    pub(crate) fn sprint_symbol(buffer: *mut u8, address: usize) -> i32;
    pub(crate) safe fn pmn_text_find_ftrace_site(address: usize) -> i32;
    pub(crate) fn pmn_trace_new(
        attr: *const u64,
        cpu: i32,
        begins: bool,
        handler: *mut c_void,
    ) -> *mut perf_event;
    pub(crate) fn pmn_trace_origin(
        event: *mut perf_event,
        dynamic: *mut bool,
        kernel_probe: *mut bool,
    );
    pub(crate) fn pmn_uprobe_new(hook: pmn_hook, path: *const u8, offset: u64) -> *mut pmn_uprobe;
    pub(crate) fn pmn_uprobe_missed(probe: *mut pmn_uprobe) -> u64;
    pub(crate) fn pmn_uprobe_free(probe: *mut pmn_uprobe);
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
const _: unsafe extern "C" fn(*const c_void, u64) -> usize = super::bundle::pmn_on_lookup;
const _: unsafe extern "C" fn(*mut c_void, pmn_here) = super::callees::pmn_on_before_call;
const _: unsafe extern "C" fn(*mut c_void, pmn_here, u64) -> u64 = super::callees::pmn_on_call;
const _: unsafe extern "C" fn(*mut c_void, pmn_here, u64) = super::callees::pmn_on_return;
const _: unsafe extern "C" fn(*mut work_struct) = super::rcu_shared::pmn_on_reclaim;
const _: unsafe extern "C" fn(*mut work_struct) = super::hotplug::pmn_on_refresh;
const _: unsafe extern "C" fn(pmn_hook, pmn_here) -> bool = super::point::pmn_on_begin;
const _: unsafe extern "C" fn(pmn_hook, pmn_here) = super::point::pmn_on_end;
const _: unsafe extern "C" fn(pmn_hook, pmn_here, *const pmn_entry) -> bool =
    super::point::pmn_on_begin_with;
const _: unsafe extern "C" fn(pmn_hook, pmn_here, *const pmn_exit) = super::point::pmn_on_end_with;
const _: unsafe extern "C" fn(pmn_hook, pmn_here, u64) = super::point::pmn_on_mark;
const _: unsafe extern "C" fn(pmn_hook, pmn_here) = super::point::pmn_on_detour;
const _: unsafe extern "C" fn(*mut c_void) -> bool = super::uprobe::pmn_on_filter;
const _: unsafe extern "C" fn(pmn_hook, pmn_here, u64) = super::uprobe::pmn_on_unwind;
