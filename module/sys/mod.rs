// SPDX-License-Identifier: GPL-2.0

//! Safe faces for the kernel's facilities, a file for each. All of the module's unsafe code is here.
//!
//! It knows nothing of the layers above: where the kernel calls up, they implement a trait. Only
//! the part of the `kernel` crate that every supported kernel has is used. The rest comes through
//! the C shim in `c/`, which `ffi` declares.

mod atomic_table;
mod bundle;
mod callback;
mod callees;
mod client;
mod context;
mod counters;
mod device;
mod errand;
mod event;
mod event_instance;
mod ffi;
mod file;
mod fprobes;
mod hotplug;
mod irq_work;
pub(crate) mod local;
mod lock;
mod marker;
mod mmap;
mod overflow;
mod place;
mod point;
mod probe;
mod rcu_shared;
mod sched;
mod signal;
mod sites;
mod stack;
mod stack_vec;
mod task;
mod task_hooks;
mod text;
mod trace;
mod tracepoint;
mod uaccess;
mod upcalls;
mod uprobe;
mod wait_queue;
mod workqueue;

pub(crate) use atomic_table::{Grid, Words};
pub(crate) use bundle::Bundle;
pub(crate) use callback::{Callback, Deferred, Immediate, Notice};
pub(crate) use callees::Callees;
pub(crate) use client::{ClientOperations, Interval};
pub(crate) use context::{
    cpu_ids, cpu_online, cpu_possible, now, ticks, yield_cpu, IrqOff, Rcu, TICK_NANOSECONDS,
};
pub(crate) use counters::{identify_pmu, CpuCounters, NO_COUNTS};
pub(crate) use device::Device;
pub(crate) use errand::run_on_cpu;
pub(crate) use event::{Event, Peeks, Place};
pub(crate) use event_instance::Instance;
pub(crate) use file::FileOperations;
pub(crate) use hotplug::{refresh_soon, Hotplug, HotplugHandler};
pub(crate) use irq_work::{IrqHandler, IrqWork};
pub(crate) use lock::{mutex, Mutex, SpinLock};
pub(crate) use marker::{markers, Listener};
pub(crate) use mmap::{Area, Mapping, Word, PAGE_SIZE};
pub(crate) use overflow::{is_user_address, Overflow, OverflowHandler};
pub(crate) use place::{Location, NoProbe, HAS_FPROBES, HAS_PROBES};
pub(crate) use point::{wait_for_points, Arguments, Exit, Here, Hook, PointHandler};
pub(crate) use probe::{probes_are_locked_down, Probe, Role};
pub(crate) use rcu_shared::{reclaim, RcuCell, Reclaimer, Shared};
pub(crate) use sched::{caller_is_killed, each_descendant, ProcessHandler, SchedHook, PID_LIMIT};
pub(crate) use signal::{Entry, Outlook, Signal};
pub(crate) use sites::{Site, Sites};
pub(crate) use stack_vec::Buffer;
pub(crate) use task::{caller, check_bindings, PidNamespace, Task, TaskRef, TaskSlot};
pub(crate) use task_hooks::{TaskHandler, TaskHooks};
pub(crate) use trace::Trace;
pub(crate) use uaccess::{Plain, User};
pub(crate) use upcalls::{Module, Upcalls};
pub(crate) use uprobe::{Uprobe, HAS_UPROBES};
pub(crate) use wait_queue::{EventFd, WaitQueue};
pub(crate) use workqueue::{Work, WorkHandler};

use lock::LockClass;
use tracepoint::wait_for_probes;

use core::ptr::NonNull;
use kernel::{
    alloc::{flags::__GFP_NOWARN, Flags},
    prelude::*,
};

/// How the module allocates: it may sleep, and the caller's cgroup pays.
pub(crate) const GFP: Flags = GFP_KERNEL_ACCOUNT;

/// The same, for a size that a user has chosen: a failure is an error to them, and is not logged.
pub(crate) fn gfp_for_users() -> Flags {
    GFP | __GFP_NOWARN
}

/// How many pages can be had without the OOM killer, to which a refusal is to be preferred.
fn pages_available() -> usize {
    // SAFETY: It only reads the kernel's statistics.
    unsafe { kernel::bindings::si_mem_available() as usize }
}

/// Takes apart a pointer that is either valid or an `ERR_PTR`.
fn checked<T>(pointer: *mut T) -> Result<NonNull<T>> {
    let errno = pointer as isize;
    if (-(kernel::bindings::MAX_ERRNO as isize)..0).contains(&errno) {
        return Err(Error::from_errno(errno as i32));
    }
    NonNull::new(pointer).ok_or(ENOMEM)
}

/// The bytes before the NUL.
///
/// # Safety
///
/// `start` must be a C string that does not change during `'a`.
#[allow(clippy::disallowed_methods, reason = "Linux 6.12 lacks `CStrExt`")]
unsafe fn c_string<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: The caller vouches for the string.
    unsafe { core::ffi::CStr::from_ptr(start.cast()) }.to_bytes()
}

/// A vector of `length` items, made by `item` from their indices.
pub(crate) fn table<T>(
    length: usize,
    mut item: impl FnMut(usize) -> Result<T>,
) -> Result<KVVec<T>> {
    let mut table = KVVec::with_capacity(length, gfp_for_users())?;
    for index in 0..length {
        table.push(item(index)?, GFP)?;
    }
    Ok(table)
}
