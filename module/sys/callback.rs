// SPDX-License-Identifier: GPL-2.0

//! Another module's handler. That module may be unloaded once it has put its monitor, so the right
//! to call it ends with a [`Grant`], whoever still holds the [`Callback`].

use super::{ffi, wait_for_points, yield_cpu, IrqOff, GFP};
use core::{
    ffi::c_void,
    sync::atomic::{
        AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::{prelude::*, sync::Arc};

/// What a handler is told.
pub(crate) type Notice = ffi::pmu_notify_overflow;

const REVOKED: usize = 1 << (usize::BITS - 1);

/// # Invariants
///
/// `handler` may be called with `data`, on any CPU, until its [`Grant`]'s drop returns. That drop
/// sets `REVOKED`, and waits for each call that has found it clear.
struct Target {
    handler: ffi::pmu_notify_handler_t,
    data: *mut c_void,
    /// `REVOKED`, and the number of deferred calls under way.
    state: AtomicUsize,
}

// SAFETY: The pointers are only used to make calls, which the invariant allows on any CPU.
unsafe impl Send for Target {}
// SAFETY: As above, and a handler must expect several calls at once.
unsafe impl Sync for Target {}

pub(crate) enum Callback {
    Immediate(Immediate),
    Deferred(Deferred),
}

/// A handler for any context, NMI included.
pub(crate) struct Immediate(Arc<Target>);

impl Immediate {
    pub(crate) fn call(&self, notice: &Notice, _: &IrqOff) {
        if self.0.state.load(Relaxed) & REVOKED == 0 {
            // SAFETY: The grant's drop cannot return before this CPU has taken an interrupt, which
            // the token rules out. Until then `Target`'s invariant allows the call.
            unsafe { ffi::pmn_call_handler(self.0.handler, notice, self.0.data) };
        }
    }
}

/// A handler that may sleep.
#[derive(Clone)]
pub(crate) struct Deferred(Arc<Target>);

impl Deferred {
    pub(crate) fn call(&self, notice: &Notice) {
        if self.0.state.fetch_add(1, Acquire) & REVOKED == 0 {
            // SAFETY: The grant's drop cannot return while this call is counted. Until then
            // `Target`'s invariant allows it.
            unsafe { ffi::pmn_call_handler(self.0.handler, notice, self.0.data) };
        }
        self.0.state.fetch_sub(1, Release);
    }
}

/// Dropping it sleeps until the calls under way have ended. Later ones do nothing.
pub(super) struct Grant(Arc<Target>);

impl Grant {
    /// # Safety
    ///
    /// `handler` must be callable with `data` on any CPU, and unless `deferred` in any context,
    /// until the grant has been dropped.
    pub(super) unsafe fn new(
        handler: ffi::pmu_notify_handler_t,
        data: *mut c_void,
        deferred: bool,
    ) -> Result<(Self, Callback)> {
        // INVARIANT: The caller has promised the first part, and `drop` sees to the rest.
        let target = Target {
            handler,
            data,
            state: AtomicUsize::new(0),
        };
        let target = Arc::new(target, GFP)?;
        let callback = if deferred {
            Callback::Deferred(Deferred(target.clone()))
        } else {
            Callback::Immediate(Immediate(target.clone()))
        };
        Ok((Self(target), callback))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.0.state.fetch_or(REVOKED, Relaxed);
        // It has a full barrier, and then interrupts every CPU.
        wait_for_points();
        // A holder that has flushed its work leaves nothing to wait for.
        while self.0.state.load(Acquire) != REVOKED {
            yield_cpu();
        }
    }
}
