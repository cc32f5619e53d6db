// SPDX-License-Identifier: GPL-2.0

//! Tasks, their pids, and the rights of the calling one.

use super::{ffi, Rcu};
use core::{
    cell::UnsafeCell,
    mem::{offset_of, ManuallyDrop},
    ops::Deref,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{AcqRel, Acquire, Relaxed},
    },
};
use kernel::{
    bindings::{self, pid_type_PIDTYPE_PID, pid_type_PIDTYPE_TGID},
    error::to_result,
    prelude::*,
};

/// Fails unless the kernel's bindings, which libclang has laid out, agree with the C compiler on
/// the structs whose fields this module reads.
pub(crate) fn check_bindings() -> Result {
    // SAFETY: They are constants.
    let in_c = unsafe {
        [
            ffi::pmn_exec_id_offset,
            ffi::pmn_exec_lock_offset,
            ffi::pmn_actions_offset,
            ffi::pmn_tracepoints_offset,
        ]
    };
    let in_rust = [
        offset_of!(bindings::task_struct, self_exec_id),
        offset_of!(bindings::signal_struct, exec_update_lock),
        offset_of!(bindings::sighand_struct, action),
        offset_of!(bindings::module, tracepoints_ptrs),
    ];
    if in_c != in_rust {
        pr_err!("the kernel's Rust bindings do not match its C headers\n");
        return Err(EINVAL);
    }
    Ok(())
}

/// A `struct task_struct`. It is only ever borrowed, from something that keeps its count above 0.
#[repr(C)]
pub(crate) struct Task(UnsafeCell<[u8; 0]>);

// SAFETY: What this file does to a task through a shared reference is safe from any thread.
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
    #[inline]
    pub(crate) fn key(&self) -> usize {
        ptr::from_ref(self) as usize
    }

    pub(crate) fn is_current(&self) -> bool {
        self.as_raw() == ffi::pmn_current()
    }

    pub(crate) fn is_exiting(&self) -> bool {
        // SAFETY: A borrowed task is alive. It may change its flags meanwhile.
        unsafe { (&raw const (*self.as_raw()).flags).read_volatile() & bindings::PF_EXITING != 0 }
    }

    /// What the threads of its process share. It lasts as long as the task.
    pub(super) fn process(&self) -> *mut bindings::signal_struct {
        // SAFETY: A borrowed task is alive, and the field never changes.
        unsafe { (*self.as_raw()).signal }
    }

    pub(crate) fn shares_process(&self, other: &Task) -> bool {
        self.process() == other.process()
    }

    /// A number that each exec raises, and that a child inherits.
    pub(crate) fn execs(&self) -> u64 {
        // SAFETY: A borrowed task is alive. It may exec meanwhile.
        unsafe { (&raw const (*self.as_raw()).self_exec_id).read_volatile() }
    }

    /// The bytes of its name, and then NULs.
    pub(crate) fn comm(&self) -> [u64; 2] {
        // SAFETY: A borrowed task is alive. Another may rename it meanwhile, which mixes the names.
        let mut name: [u8; 16] = unsafe {
            (&raw const (*self.as_raw()).comm)
                .cast::<[u8; 16]>()
                .read_volatile()
        };
        // An older name may have left its end behind.
        name.iter_mut()
            .skip_while(|byte| **byte != 0)
            .for_each(|byte| *byte = 0);
        let name = u128::from_le_bytes(name);
        [name as u64, (name >> 64) as u64].map(u64::from_le)
    }

    /// The soft limit on one of the `RLIMIT_*` resources.
    pub(super) fn limit<const RESOURCE: u32>(&self) -> usize {
        // SAFETY: The process lasts as long as the task. Its limits may change meanwhile.
        unsafe { (&raw const (*self.process()).rlim[RESOURCE as usize].rlim_cur).read_volatile() }
    }

    /// The threads of this task's process. One that comes or goes meanwhile may be missed.
    pub(crate) fn threads<'a>(&'a self, _rcu: &'a Rcu) -> impl Iterator<Item = &'a Task> {
        // SAFETY: The process lasts as long as the task.
        let head = unsafe { &raw mut (*self.process()).thread_head };
        // SAFETY: The list is made for RCU's readers. Each link but the head is in a thread, which
        // keeps a reference until a grace period after it has left.
        let after = move |link: *mut bindings::list_head| unsafe {
            let next = AtomicPtr::from_ptr(&raw mut (*link).next).load(Acquire);
            (next != head).then_some(next)
        };
        core::iter::successors(after(head), move |link| after(*link)).map(|link| {
            let thread = link.wrapping_byte_sub(offset_of!(ffi::task_struct, thread_node));
            // SAFETY: As above.
            unsafe { Task::from_raw(thread.cast()) }
        })
    }

    /// Runs `body` while the task's process cannot change credentials by exec. Sleeps.
    pub(crate) fn without_exec<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        // SAFETY: The process lasts as long as the task.
        let lock = unsafe { &raw mut (*self.process()).exec_update_lock };
        // SAFETY: Paired with the unlock below.
        to_result(unsafe { bindings::down_read_killable(lock) })?;
        let result = body();
        // SAFETY: Locked above.
        unsafe { bindings::up_read(lock) };
        Ok(result)
    }

    /// Safe in NMI.
    pub(crate) fn hold(&self) -> TaskRef {
        // SAFETY: A borrowed task's count is above 0.
        unsafe { bindings::get_task_struct(self.as_raw()) };
        // INVARIANT: It gets that reference.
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
        unsafe { Task::from_raw(ffi::pmn_current()) }.hold()
    }

    /// Looks `pid` up in the caller's pid namespace.
    pub(crate) fn find(pid: i32) -> Option<Self> {
        // SAFETY: RCU keeps the `struct pid`, and `get_pid_task` takes null for none.
        let task = Rcu::read(|_| unsafe {
            bindings::get_pid_task(bindings::find_vpid(pid), pid_type_PIDTYPE_PID)
        });
        // INVARIANT: That call has taken a reference.
        NonNull::new(task.cast()).map(Self)
    }
}

impl Deref for TaskRef {
    type Target = Task;

    fn deref(&self) -> &Task {
        // SAFETY: The reference of the invariant keeps the task.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for TaskRef {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { bindings::put_task_struct(self.as_raw()) };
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
        // INVARIANT: One reference moves into the slot, and the other out of it.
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
pub(crate) struct PidNamespace(NonNull<ffi::pid_namespace>);

// SAFETY: Any thread may use or drop a reference to a namespace.
unsafe impl Send for PidNamespace {}
// SAFETY: As above.
unsafe impl Sync for PidNamespace {}

impl PidNamespace {
    /// The caller's, unless that is the initial one, where a task's own fields hold its pids.
    pub(crate) fn of_caller() -> Option<Self> {
        // INVARIANT: The shim has taken a reference.
        NonNull::new(ffi::pmn_pid_ns_get()).map(Self)
    }

    /// The current task's pid and tid here, or zeros. Safe in NMI.
    pub(crate) fn current_ids(&self) -> (u32, u32) {
        // SAFETY: The current task is alive, and the reference of the invariant keeps the namespace.
        let id = |kind| unsafe {
            bindings::__task_pid_nr_ns(ffi::pmn_current(), kind, self.0.as_ptr().cast())
        };
        (
            id(pid_type_PIDTYPE_TGID) as u32,
            id(pid_type_PIDTYPE_PID) as u32,
        )
    }
}

impl Drop for PidNamespace {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { ffi::pmn_pid_ns_put(self.0.as_ptr()) };
    }
}

/// The rights of the calling task.
pub(crate) mod caller {
    use super::{bindings, ffi, Task};

    fn is_capable(capability: u32) -> bool {
        // SAFETY: This file passes only `CAP_*` constants.
        unsafe { ffi::pmn_caller_capable(capability as i32) }
    }

    pub(crate) fn has_perfmon() -> bool {
        is_capable(bindings::CAP_PERFMON) || is_capable(bindings::CAP_SYS_ADMIN)
    }

    pub(crate) fn is_admin() -> bool {
        is_capable(bindings::CAP_SYS_ADMIN)
    }

    /// Whether the security modules let it profile the kernel.
    pub(crate) fn may_see_kernel() -> bool {
        ffi::pmn_caller_may_see_kernel()
    }

    pub(crate) fn is_locked_down() -> bool {
        ffi::pmn_locked_down(false)
    }

    pub(crate) fn uid() -> u32 {
        // SAFETY: Only a task itself replaces its credentials, and they never change in place.
        unsafe { (*(*ffi::pmn_current()).cred).uid.val }
    }

    /// How many bytes it may lock in memory.
    pub(crate) fn memlock_limit() -> usize {
        if is_capable(bindings::CAP_IPC_LOCK) {
            return usize::MAX;
        }
        // SAFETY: The current task is alive.
        unsafe { Task::from_raw(ffi::pmn_current()) }.limit::<{ bindings::RLIMIT_MEMLOCK }>()
    }
}
