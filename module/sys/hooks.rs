// SPDX-License-Identifier: GPL-2.0

//! Hearing of tasks and CPUs that come and go. The news goes to the registry.

use super::{instance, Rcu, Task};
use crate::monitor::registry;
use kernel::{error::to_result, prelude::*};

unsafe extern "C" {
    fn pmn_task_hooks_add() -> i32;
    fn pmn_task_hooks_remove();
    safe fn pmn_wait_for_probes();
    safe fn pmn_refresh_soon();
    safe fn pmn_hotplug_add() -> i32;
    fn pmn_hotplug_remove(state: i32);
}

/// Probes on fork, exec and exit. While one exists, making another fails.
pub(crate) struct TaskHooks(());

impl TaskHooks {
    pub(crate) fn add() -> Result<Self> {
        // SAFETY: `drop` removes the probes, and `Reclaimer` waits for them before the code goes.
        to_result(unsafe { pmn_task_hooks_add() }).map(|()| Self(()))
    }
}

impl Drop for TaskHooks {
    fn drop(&mut self) {
        // SAFETY: `self` shows that they were added.
        unsafe { pmn_task_hooks_remove() };
    }
}

/// Waits until no probe that has been removed is still running.
pub(super) fn wait_for_probes() {
    pmn_wait_for_probes();
}

/// While this exists, `registry::refresh` runs after a CPU has come online, and on request.
pub(crate) struct Hotplug(i32);

impl Hotplug {
    pub(crate) fn register() -> Result<Self> {
        let state = pmn_hotplug_add();
        to_result(state).map(|()| Self(state))
    }
}

impl Drop for Hotplug {
    fn drop(&mut self) {
        // SAFETY: The state came from `pmn_hotplug_add`.
        unsafe { pmn_hotplug_remove(self.0) };
    }
}

/// Has `registry::refresh` run for threads. Not in NMI, nor under the scheduler's locks.
pub(crate) fn refresh_soon() {
    pmn_refresh_soon();
}

#[no_mangle]
extern "C" fn pmn_on_refresh(cpus: bool) {
    registry::refresh(cpus);
}

/// `child` is complete, and has not run yet.
#[no_mangle]
extern "C" fn pmn_on_fork(parent: &Task, child: &Task) {
    Rcu::read(|rcu| {
        registry::each_task_session(rcu, |session| session.group.forked(parent, child))
    });
}

/// The exec can no longer return, and has not touched the task's events yet.
#[no_mangle]
extern "C" fn pmn_on_exec_begin() {
    instance::before_parting(true);
}

#[no_mangle]
extern "C" fn pmn_on_exec(task: &Task) {
    Rcu::read(|rcu| registry::each_task_session(rcu, |session| session.group.execed(task)));
}

#[no_mangle]
extern "C" fn pmn_on_exit(task: &Task) {
    instance::before_parting(false);
    Rcu::read(|rcu| registry::each_task_session(rcu, |session| session.group.exited(task)));
}
