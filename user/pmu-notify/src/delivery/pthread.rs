// SPDX-License-Identifier: MIT OR Apache-2.0

//! A thread that foreign code may end with `pthread_exit`, as Python does while it shuts down.
//!
//! One of `std::thread` would abort the process: it catches the unwinding, which the C library
//! forbids. Here the frames own nothing, and what the job owns is freed as the thread ends.

use std::cell::Cell;
use std::ffi::c_void;
use std::{io, mem, ptr};

use crate::signal::AllBlocked;

type Job = Box<dyn FnMut() + Send>;

/// Invariant: the pointer is a leaked box, which this value alone frees.
struct Owned(*mut Job);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: by the invariant it is our box. The job has returned, or never will.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

thread_local! {
    static OWNED: Cell<Option<Owned>> = const { Cell::new(None) };
}

/// # Safety
///
/// `job` is a leaked `Box<Job>`, which is this thread's from now on.
unsafe extern "C-unwind" fn start(job: *mut c_void) -> *mut c_void {
    // INVARIANT: the caller hands the box over.
    OWNED.set(Some(Owned(job.cast())));
    // SAFETY: the name fits the limit of 16 bytes. Nothing frees the job until it has stopped running.
    unsafe {
        libc::pthread_setname_np(libc::pthread_self(), c"pmu-notify".as_ptr());
        (*job.cast::<Job>())();
    }
    OWNED.take();
    ptr::null_mut()
}

/// Dropping it waits for the thread, unless that is the caller.
///
/// Invariant: the thread has been neither joined nor detached.
#[derive(Debug)]
pub(super) struct Thread(libc::pthread_t);

impl Thread {
    /// Runs `job` once, with the program's signals blocked. A panic that leaves it aborts.
    pub(super) fn spawn(job: Job) -> io::Result<Self> {
        type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
        type Declared = extern "C" fn(*mut c_void) -> *mut c_void;

        let (job, _inherited) = (Box::into_raw(Box::new(job)), AllBlocked::new());
        let mut thread = 0;
        // SAFETY: the two types are called alike, and the C library expects `pthread_exit` to unwind
        // a start routine. The box goes to the thread, or is freed if there is none.
        unsafe {
            let start = mem::transmute::<Start, Declared>(start);
            match libc::pthread_create(&mut thread, ptr::null(), start, job.cast()) {
                0 => Ok(Self(thread)),
                errno => {
                    drop(Box::from_raw(job));
                    Err(io::Error::from_raw_os_error(errno))
                }
            }
        }
    }

    pub(super) fn is_current(&self) -> bool {
        // SAFETY: the call only returns this thread's id, and cannot fail.
        self.0 == unsafe { libc::pthread_self() }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: by the invariant this is the thread's one join or detach.
        unsafe {
            match self.is_current() {
                true => libc::pthread_detach(self.0),
                false => libc::pthread_join(self.0, ptr::null_mut()),
            }
        };
    }
}
