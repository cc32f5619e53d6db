// SPDX-License-Identifier: GPL-2.0

//! Tasks, their pids, and the rights of the calling one.

use super::{ffi, Foreign, Rcu};
use core::{
    cell::UnsafeCell,
    mem::ManuallyDrop,
    ops::Deref,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Relaxed},
    },
};
use kernel::{error::to_result, prelude::*};

unsafe extern "C" {
    safe fn pmn_current() -> NonNull<Task>;
    safe fn pmn_task_find(pid: i32) -> Option<NonNull<Task>>;
    fn pmn_task_get(task: &Task);
    fn pmn_task_put(task: NonNull<Task>);
    safe fn pmn_task_exiting(task: &Task) -> bool;
    safe fn pmn_task_same_process(a: &Task, b: &Task) -> bool;
    safe fn pmn_task_execs(task: &Task) -> u64;
    fn pmn_task_next_thread<'a>(task: &Task, thread: Option<&'a Task>) -> Option<&'a Task>;
    fn pmn_task_lock_exec(task: &Task) -> i32;
    fn pmn_task_unlock_exec(task: &Task);
    safe fn pmn_pid_ns_get() -> Option<NonNull<Foreign>>;
    fn pmn_pid_ns_put(namespace: NonNull<Foreign>);
    fn pmn_pid_ns_current(namespace: NonNull<Foreign>, process: bool) -> u32;
    safe fn pmn_caller_perfmon() -> bool;
    safe fn pmn_caller_may_see_kernel() -> bool;
    safe fn pmn_locked_down() -> bool;
    safe fn pmn_caller_uid() -> u32;
    safe fn pmn_caller_memlock() -> usize;
}

/// A `struct task_struct`. It is only ever borrowed, from something that keeps its count above 0.
#[repr(C)]
pub(crate) struct Task(UnsafeCell<[u8; 0]>);

// SAFETY: What the shim does to a task through a shared reference is safe from any thread.
unsafe impl Sync for Task {}

impl Task {
    /// # Safety
    ///
    /// The count of `task` must stay above 0 during `'a`.
    #[inline]
    pub(super) unsafe fn from_raw<'a>(task: *mut ffi::task_struct) -> &'a Self {
        // SAFETY: The pointer is to a task that outlives `'a`, of which `Self` claims no byte.
        unsafe { &*task.cast() }
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut ffi::task_struct {
        self.0.get().cast()
    }

    /// What tells this task from every other that exists at the same time. Never 0.
    #[inline(always)]
    pub(crate) fn key(&self) -> usize {
        ptr::from_ref(self) as usize
    }

    pub(crate) fn is_current(&self) -> bool {
        ptr::eq(self, pmn_current().as_ptr())
    }

    pub(crate) fn is_exiting(&self) -> bool {
        pmn_task_exiting(self)
    }

    pub(crate) fn shares_process(&self, other: &Task) -> bool {
        pmn_task_same_process(self, other)
    }

    /// A number that each exec raises, and that a child inherits.
    pub(crate) fn execs(&self) -> u64 {
        pmn_task_execs(self)
    }

    /// The threads of this task's process. One that comes or goes meanwhile may be missed.
    pub(crate) fn threads<'a>(&'a self, _rcu: &'a Rcu) -> impl Iterator<Item = &'a Task> {
        // SAFETY: A thread on the list keeps a reference until a grace period after it has left,
        // and the list's head lives as long as `self`.
        let next = |thread| unsafe { pmn_task_next_thread(self, thread) };
        core::iter::successors(next(None), move |thread| next(Some(*thread)))
    }

    /// Runs `body` while the task's process cannot change credentials by exec. Sleeps.
    pub(crate) fn without_exec<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        // SAFETY: Paired with the unlock below.
        to_result(unsafe { pmn_task_lock_exec(self) })?;
        let result = body();
        // SAFETY: Locked above.
        unsafe { pmn_task_unlock_exec(self) };
        Ok(result)
    }

    /// Safe in NMI.
    pub(crate) fn hold(&self) -> TaskRef {
        // SAFETY: A borrowed task's count is above 0.
        unsafe { pmn_task_get(self) };
        TaskRef(NonNull::from(self))
    }
}

/// # Invariants
///
/// It owns a reference to the task.
pub(crate) struct TaskRef(NonNull<Task>);

// SAFETY: Any thread may use or drop a reference to a task.
unsafe impl Send for TaskRef {}
// SAFETY: As above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    pub(crate) fn current() -> Self {
        // SAFETY: The current task is alive.
        unsafe { pmn_current().as_ref() }.hold()
    }

    /// Looks `pid` up in the caller's pid namespace.
    pub(crate) fn find(pid: i32) -> Option<Self> {
        pmn_task_find(pid).map(Self)
    }
}

impl Deref for TaskRef {
    type Target = Task;

    fn deref(&self) -> &Task {
        // SAFETY: By the invariant.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for TaskRef {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmn_task_put(self.0) };
    }
}

/// An atomic `Option<TaskRef>`, for handing a task out of an NMI.
///
/// # Invariants
///
/// The pointer is null, or owns a reference.
#[derive(Default)]
pub(crate) struct TaskSlot(AtomicPtr<Task>);

impl TaskSlot {
    pub(crate) fn replace(&self, task: Option<TaskRef>) -> Option<TaskRef> {
        let new = task.map_or(ptr::null_mut(), |task| ManuallyDrop::new(task).0.as_ptr());
        NonNull::new(self.0.swap(new, AcqRel)).map(TaskRef)
    }
}

impl Drop for TaskSlot {
    fn drop(&mut self) {
        drop(NonNull::new(self.0.load(Relaxed)).map(TaskRef));
    }
}

/// # Invariants
///
/// It owns a reference to a `struct pid_namespace`.
pub(crate) struct PidNamespace(NonNull<Foreign>);

// SAFETY: Any thread may use or drop a reference to a namespace.
unsafe impl Send for PidNamespace {}
// SAFETY: As above.
unsafe impl Sync for PidNamespace {}

impl PidNamespace {
    /// The caller's, unless that is the initial one, where a task's own fields hold its pids.
    pub(crate) fn of_caller() -> Option<Self> {
        pmn_pid_ns_get().map(Self)
    }

    /// The current task's pid and tid here, or zeros. Safe in NMI.
    pub(crate) fn current_ids(&self) -> (u32, u32) {
        // SAFETY: By the invariant.
        let id = |process| unsafe { pmn_pid_ns_current(self.0, process) };
        (id(true), id(false))
    }
}

impl Drop for PidNamespace {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmn_pid_ns_put(self.0) };
    }
}

/// The rights of the calling task.
pub(crate) mod caller {
    pub(crate) fn has_perfmon() -> bool {
        super::pmn_caller_perfmon()
    }

    /// Whether the security modules let it profile the kernel.
    pub(crate) fn may_see_kernel() -> bool {
        super::pmn_caller_may_see_kernel()
    }

    pub(crate) fn is_locked_down() -> bool {
        super::pmn_locked_down()
    }

    pub(crate) fn uid() -> u32 {
        super::pmn_caller_uid()
    }

    /// How many bytes it may lock in memory.
    pub(crate) fn memlock_limit() -> usize {
        super::pmn_caller_memlock()
    }
}
