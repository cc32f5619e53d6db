// SPDX-License-Identifier: GPL-2.0

//! What regions need to hear from the scheduler.

use super::{
    ffi::{self, task_struct},
    point::called,
    tracepoint::{wait_for_probes, Attached, Tracepoint},
    upcalls::Points,
    PointHandler, Rcu, Shared, Task,
};
use core::{
    ffi::c_void,
    iter,
    mem::offset_of,
    sync::atomic::{AtomicPtr, Ordering::Acquire},
};
use kernel::{bindings, prelude::*};

/// One more than the greatest pid that a 64-bit kernel can give.
pub(crate) const PID_LIMIT: usize = 4 << 20;

/// Hears of processes, by their ids in the initial pid namespace. It must not sleep.
pub(crate) trait ProcessHandler: Send + Sync + 'static {
    fn forked(&self, parent: u32, child: u32);
    fn execed(&self, process: u32);
}

/// Whether a fatal signal has come, each of which the kernel turns into `SIGKILL`.
pub(crate) fn caller_is_killed() -> bool {
    // SAFETY: The current task is alive. Other CPUs may write the set, which is one aligned word.
    let set = unsafe { (&raw const (*ffi::pmn_current()).pending.signal.sig[0]).read_volatile() };
    set >> (bindings::SIGKILL - 1) & 1 != 0
}

impl Task {
    /// Its process's id in the initial pid namespace.
    pub(crate) fn process_id(&self) -> u32 {
        // SAFETY: A borrowed task is alive, and its process's id never changes.
        unsafe { (*self.as_raw()).tgid as u32 }
    }

    /// Its own id there.
    pub(crate) fn thread_id(&self) -> u32 {
        // SAFETY: A borrowed task is alive. An exec can change the id, which is one aligned word.
        unsafe { (&raw const (*self.as_raw()).pid).read_volatile() as u32 }
    }

    /// Itself, its parent, and so on, short of the idle task that they all come from.
    fn ancestry<'a>(&'a self, _rcu: &'a Rcu) -> impl Iterator<Item = &'a Task> {
        // SAFETY: Each task has a parent, which is published for RCU's readers and so lasts as long
        // as the token.
        let parent = |task: &&Task| unsafe {
            let parent = AtomicPtr::from_ptr(&raw mut (*task.as_raw()).real_parent);
            Some(Task::from_raw(parent.load(Acquire)))
        };
        iter::successors(Some(self), parent).take_while(|task| task.process_id() != 0)
    }
}

/// The leader of each process, as in `for_each_process`.
fn processes(_rcu: &Rcu) -> impl Iterator<Item = &Task> {
    let head = &raw mut bindings::init_task;
    // SAFETY: The list of processes is a ring through `init_task`, made for RCU's readers: each
    // link is in a task that lasts as long as the token.
    let after = move |task: *mut task_struct| unsafe {
        let link = AtomicPtr::from_ptr(&raw mut (*task).tasks.next).load(Acquire);
        let next = link.byte_sub(offset_of!(task_struct, tasks)).cast();
        (next != head).then(|| Task::from_raw(next))
    };
    iter::successors(after(head), move |task| after(task.as_raw()))
}

/// Calls `found` for process `root` and for each living descendant, perhaps twice. A handler of
/// forks that is hooked already can take it from there. Sleeps, but `found` must not.
pub(crate) fn each_descendant(root: u32, found: impl Fn(u32)) {
    let search = |rcu: &Rcu| {
        let descends = |task: &&Task| task.ancestry(rcu).any(|up| up.process_id() == root);
        for process in processes(rcu).filter(descends) {
            found(process.process_id());
        }
    };
    Rcu::read(search);
    // A fork that looked at its parent too early may have undone some of that.
    wait_for_probes();
    Rcu::read(search);
}

static SWITCH: Tracepoint = Tracepoint::named(c"sched_switch");
static FORK: Tracepoint = Tracepoint::named(c"sched_process_fork");
static EXEC: Tracepoint = Tracepoint::named(c"sched_process_exec");

/// It puts our probes last, so a region that ends at `sched_switch` is still the old task's.
const PRIORITY: i32 = 0;

/// Its drop waits for the probes that have been removed.
struct Wait;

impl Drop for Wait {
    fn drop(&mut self) {
        wait_for_probes();
    }
}

/// A probe on one of the scheduler's tracepoints. Dropping it sleeps.
///
/// The fields drop in this order, so the handler outlasts the probe's last call.
pub(crate) struct SchedHook<T: Send + Sync + 'static> {
    _probe: Attached,
    _wait: Option<Wait>,
    _handler: Shared<T>,
}

impl<T: Send + Sync> SchedHook<T> {
    /// # Safety
    ///
    /// `probe` must take a `Shared<T>` as its data, and then the tracepoint's arguments. Without
    /// `waits`, it must be called only with interrupts off.
    unsafe fn add(
        tracepoint: &Tracepoint,
        probe: *mut c_void,
        handler: &Shared<T>,
        waits: bool,
    ) -> Result<Self> {
        Ok(Self {
            // SAFETY: The caller vouches for the probe's type. We keep the handler until the probe
            // has returned, or else the handler's own grace period covers it.
            _probe: unsafe { tracepoint.attach(probe, handler.as_raw(), PRIORITY) }?,
            _wait: waits.then(|| Wait),
            _handler: handler.clone(),
        })
    }
}

impl SchedHook<Points> {
    pub(crate) fn switches(handler: &Shared<Points>) -> Result<Self> {
        // SAFETY: The probe has these types, and the scheduler switches with interrupts off.
        unsafe { Self::add(&SWITCH, probe_switch as *mut c_void, handler, false) }
    }
}

impl<T: ProcessHandler> SchedHook<T> {
    pub(crate) fn forks(handler: &Shared<T>) -> Result<Self> {
        // SAFETY: The probe has these types.
        unsafe { Self::add(&FORK, probe_fork::<T> as *mut c_void, handler, true) }
    }

    pub(crate) fn execs(handler: &Shared<T>) -> Result<Self> {
        // SAFETY: The probe has these types.
        unsafe { Self::add(&EXEC, probe_exec::<T> as *mut c_void, handler, true) }
    }
}

/// # Safety
///
/// Only for its tracepoint to call, with the handler of a `SchedHook<Points>`.
unsafe extern "C" fn probe_switch(
    handler: *mut c_void,
    _preempted: bool,
    previous: *mut task_struct,
    next: *mut task_struct,
    _state: u32,
) {
    // SAFETY: The scheduler has interrupts off, and holds both tasks. Another CPU may write the
    // state, which is one aligned word.
    let ((handler, here), next, state) = unsafe {
        let state = (&raw const (*previous).__state).read_volatile();
        (
            called(handler, ffi::pmn_here()),
            Task::from_raw(next),
            state,
        )
    };
    handler.switch(next, state == bindings::TASK_DEAD, here);
}

/// # Safety
///
/// Only for its tracepoint to call, with the handler of a `SchedHook<T>`.
unsafe extern "C" fn probe_fork<T: ProcessHandler>(
    handler: *mut c_void,
    parent: *mut task_struct,
    child: *mut task_struct,
) {
    // SAFETY: The hook holds the handler, and its drop waits for this probe. The parent is running
    // this, and holds its child meanwhile.
    let (handler, [parent, child]) = unsafe {
        let tasks = [parent, child].map(|task| Task::from_raw(task));
        (Shared::<T>::borrow_raw(handler), tasks)
    };
    if child.thread_id() == child.process_id() {
        handler.forked(parent.process_id(), child.process_id());
    }
}

/// # Safety
///
/// Only for its tracepoint to call, with the handler of a `SchedHook<T>`.
unsafe extern "C" fn probe_exec<T: ProcessHandler>(
    handler: *mut c_void,
    task: *mut task_struct,
    _old_pid: i32,
    _: *mut bindings::linux_binprm,
) {
    // SAFETY: The hook holds the handler, and its drop waits for this probe. The task runs this.
    let (handler, task) = unsafe { (Shared::<T>::borrow_raw(handler), Task::from_raw(task)) };
    handler.execed(task.process_id());
}
