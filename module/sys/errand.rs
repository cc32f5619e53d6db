// SPDX-License-Identifier: GPL-2.0

//! `work_on_cpu`, but for giving up if the work has not begun in time.

use super::{cpu_online, ffi::work_struct, LockClass, GFP};
use core::cell::UnsafeCell;
use kernel::{bindings, prelude::*, time::msecs_to_jiffies, types::Opaque};

/// The scheduler gives ordinary tasks a turn each second, unless it has been told not to.
const PATIENCE_MS: u32 = 2000;

#[repr(C)]
struct Errand<F> {
    work: Opaque<work_struct>,
    begun: Opaque<bindings::completion>,
    body: UnsafeCell<F>,
}

/// # Safety
///
/// `work` must start an `Errand<F>` whose `run_on_cpu` is under way.
unsafe extern "C" fn run<F: FnMut()>(work: *mut work_struct) {
    // SAFETY: `run_on_cpu` has initialised the errand, leaves its body to this one call, and waits
    // for that to return.
    let body = unsafe {
        let errand = &*work.cast::<Errand<F>>();
        bindings::complete(errand.begun.get());
        &mut *errand.body.get()
    };
    body();
}

/// Runs `body` in a task on `cpu`, or elsewhere if that goes offline, and waits for it. It does not
/// run if the CPU is offline, or a real-time task keeps it.
pub(crate) fn run_on_cpu<F: FnMut() + Send>(cpu: usize, body: F) -> Result {
    static CLASSES: [LockClass; 2] = [const { LockClass::new() }; 2];
    if !cpu_online(cpu) {
        return Ok(());
    }
    let errand = Errand {
        work: Opaque::uninit(),
        begun: Opaque::uninit(),
        body: UnsafeCell::new(body),
    };
    let errand = KBox::new(errand, GFP)?;
    let (work, begun) = (
        core::ptr::from_ref(&*errand).cast_mut().cast(),
        errand.begun.get(),
    );
    let name = c"pmu_notify_errand".to_bytes_with_nul().as_ptr().cast();
    // SAFETY: The CPU exists, the name and the classes are static, and the errand starts with its
    // work. Both parts are initialised before it is queued, and it stays in its box until the work
    // has been cancelled or has returned.
    unsafe {
        (&raw mut (*begun).done).write(0);
        bindings::__init_swait_queue_head(&raw mut (*begun).wait, name, CLASSES[0].key());
        bindings::init_work_with_key(work, Some(run::<F>), false, name, CLASSES[1].key());
        bindings::queue_work_on(cpu as i32, bindings::system_highpri_wq, work);
        bindings::wait_for_completion_timeout(begun, msecs_to_jiffies(PATIENCE_MS));
        bindings::cancel_work_sync(work);
    }
    Ok(())
}
