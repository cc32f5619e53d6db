// SPDX-License-Identifier: GPL-2.0

//! What regions need to hear from the scheduler.

use super::{
    ffi::{self, pmn_news as News},
    Here, Shared, Task,
};
use crate::region::{Family, Tracker};
use core::ffi::c_void;
use kernel::{error::to_result, prelude::*};

/// One more than the greatest pid that a 64-bit kernel can give.
pub(crate) const PID_LIMIT: usize = 4 << 20;

pub(crate) fn caller_is_killed() -> bool {
    ffi::pmn_caller_killed()
}

impl Task {
    /// Its process's id in the initial pid namespace.
    #[inline(always)]
    pub(crate) fn process_id(&self) -> u32 {
        // SAFETY: A borrowed task is alive.
        unsafe { ffi::pmn_task_process(self.as_raw()) }
    }

    /// Its own id there.
    pub(crate) fn thread_id(&self) -> u32 {
        // SAFETY: A borrowed task is alive.
        unsafe { ffi::pmn_task_thread(self.as_raw()) }
    }
}

/// A probe on one of the scheduler's tracepoints. Dropping it sleeps.
///
/// # Invariants
///
/// The probe is registered with `data`, whose type is the one that the probe for `news` expects.
pub(crate) struct SchedHook<T: Send + Sync + 'static> {
    news: News,
    data: Shared<T>,
}

impl<T: Send + Sync> SchedHook<T> {
    /// # Safety
    ///
    /// `T` must be the type that the probe for `news` expects.
    unsafe fn add(news: News, data: &Shared<T>) -> Result<Self> {
        // SAFETY: By the caller's promise; we keep `data` until the probe has gone.
        to_result(unsafe { ffi::pmn_sched_hook_add(news, data.as_raw()) })?;
        let data = data.clone();
        Ok(Self { news, data })
    }
}

impl SchedHook<Tracker> {
    pub(crate) fn switches(tracker: &Shared<Tracker>) -> Result<Self> {
        // SAFETY: `pmn_on_switch` expects a tracker.
        unsafe { Self::add(News::Switch, tracker) }
    }
}

impl SchedHook<Family> {
    pub(crate) fn forks(family: &Shared<Family>) -> Result<Self> {
        // SAFETY: `pmn_on_family_fork` expects a family.
        unsafe { Self::add(News::Fork, family) }
    }

    pub(crate) fn execs(family: &Shared<Family>) -> Result<Self> {
        // SAFETY: `pmn_on_family_exec` expects a family.
        unsafe { Self::add(News::Exec, family) }
    }

    /// Adds the living descendants of process `root` to the family.
    pub(crate) fn gather(&self, root: u32) {
        // SAFETY: `pmn_on_family_member` expects a family, and we hold it.
        let gather = || unsafe { ffi::pmn_family_gather(self.data.as_raw(), root) };
        gather();
        // A fork that looked at its parent too early may have undone some of that.
        super::wait_for_probes();
        gather();
    }
}

impl<T: Send + Sync> Drop for SchedHook<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_sched_hook_remove(self.news, self.data.as_raw()) };
        // A switch has interrupts off, so the data's own grace period covers it.
        if self.news != News::Switch {
            super::wait_for_probes();
        }
    }
}

/// # Safety
///
/// `tracker` must be the data of a `SchedHook<Tracker>` whose probe is running.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_switch(
    tracker: *mut c_void,
    here: ffi::pmn_here,
    next: *mut ffi::task_struct,
    dead: bool,
) {
    // SAFETY: The scheduler switches with interrupts off, to a task that is alive.
    let (here, next) = unsafe { (Here::from_raw(here), Task::from_raw(next)) };
    // SAFETY: By the invariant of `SchedHook`, and its drop.
    unsafe { Shared::<Tracker>::borrow_raw(tracker) }.switch(next, dead, here);
}

/// # Safety
///
/// `family` must be the data of a `SchedHook<Family>` whose probe is running.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_family_fork(family: *mut c_void, parent: u32, child: u32) {
    // SAFETY: By the invariant of `SchedHook`, and its drop.
    unsafe { Shared::<Family>::borrow_raw(family) }.forked(parent, child);
}

/// # Safety
///
/// `family` must be the data of a `SchedHook<Family>` whose probe is running.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_family_exec(family: *mut c_void, process: u32) {
    // SAFETY: By the invariant of `SchedHook`, and its drop.
    unsafe { Shared::<Family>::borrow_raw(family) }.execed(process);
}

/// # Safety
///
/// `family` must be a `Shared<Family>` that the caller holds.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_family_member(family: *mut c_void, process: u32) {
    // SAFETY: `SchedHook::gather` holds the family meanwhile.
    unsafe { Shared::<Family>::borrow_raw(family) }.set(process, true);
}
