// SPDX-License-Identifier: GPL-2.0

//! Hearing of tasks that fork, exec and exit.

use super::{
    event_instance::before_parting,
    ffi::{self, task_struct},
    tracepoint::{Attached, Tracepoint},
    upcalls::Tasks,
    Task,
};
use core::{ffi::c_void, ptr};
use kernel::{bindings::linux_binprm, prelude::*};

/// Hears of every task in the system, in that task or its parent. It must not sleep.
pub(crate) trait TaskHandler {
    /// `child` is complete, and has not run yet.
    fn forked(parent: &Task, child: &Task);
    fn execed(task: &Task);
    fn exited(task: &Task);
}

/// Unlike `sched_process_fork`, this also sees io_uring's workers.
static FORK: Tracepoint = Tracepoint::named(c"task_newtask");
/// The exec can no longer return, and has not touched the task's events yet.
static EXEC_BEGIN: Tracepoint = Tracepoint::named(c"sched_prepare_exec");
static EXEC: Tracepoint = Tracepoint::named(c"sched_process_exec");
static EXIT: Tracepoint = Tracepoint::named(c"sched_process_exit");

/// The probes. While one exists, making another fails.
pub(crate) struct TaskHooks {
    _probes: [Attached; 4],
}

impl TaskHooks {
    pub(crate) fn add() -> Result<Self> {
        // SAFETY: It is a constant.
        let exit = match unsafe { ffi::pmn_exit_tells_group_dead } {
            true => probe_exit_of_group as *mut c_void,
            false => probe_exit as *mut c_void,
        };
        // SAFETY: Each probe below has its tracepoint's type, and uses no data. `Reclaimer` waits
        // for them before the code goes.
        let attach = |point: &Tracepoint, probe| unsafe {
            point.attach(probe, ptr::null_mut(), Tracepoint::USUAL_PRIORITY)
        };
        let _probes = [
            attach(&FORK, probe_fork as *mut c_void)?,
            attach(&EXEC_BEGIN, probe_exec_begin as *mut c_void)?,
            attach(&EXEC, probe_exec as *mut c_void)?,
            attach(&EXIT, exit)?,
        ];
        Ok(Self { _probes })
    }
}

/// # Safety
///
/// Only for its tracepoint to call.
unsafe extern "C" fn probe_fork(_: *mut c_void, child: *mut task_struct, _flags: u64) {
    // SAFETY: The parent is running this, and holds its child meanwhile.
    let (parent, child) = unsafe { (Task::from_raw(ffi::pmn_current()), Task::from_raw(child)) };
    Tasks::forked(parent, child);
}

extern "C" fn probe_exec_begin(_: *mut c_void, _: *mut task_struct, _: *mut linux_binprm) {
    before_parting(true);
}

/// # Safety
///
/// Only for its tracepoint to call.
unsafe extern "C" fn probe_exec(
    _: *mut c_void,
    task: *mut task_struct,
    _old_pid: i32,
    _: *mut linux_binprm,
) {
    // SAFETY: The task is running this.
    Tasks::execed(unsafe { Task::from_raw(task) });
}

/// # Safety
///
/// Only for its tracepoint to call.
unsafe extern "C" fn probe_exit(_: *mut c_void, task: *mut task_struct) {
    before_parting(false);
    // SAFETY: The task is running this.
    Tasks::exited(unsafe { Task::from_raw(task) });
}

/// # Safety
///
/// Only for its tracepoint to call.
unsafe extern "C" fn probe_exit_of_group(data: *mut c_void, task: *mut task_struct, _dead: bool) {
    // SAFETY: It is the same tracepoint, in a kernel where it has one more argument.
    unsafe { probe_exit(data, task) };
}
