// SPDX-License-Identifier: GPL-2.0

//! The functions that other modules call; `include/linux/pmu_notify.h` has their contracts.
//!
//! A `struct pmu_notify_monitor` is a boxed [`Client`], from the call that returns it until the put.

use super::{ffi, Here, GFP};
use crate::{
    abi::pmu_notify_event,
    api::exports::{Client, Interval},
    common::passes::Counts,
    delivery::handler::Notice,
};
use core::{ffi::c_void, mem::size_of, ptr, slice};
use kernel::prelude::*;

const _: () = assert!(size_of::<Interval>() == size_of::<ffi::pmu_notify_interval>());
const _: () = assert!(size_of::<Notice>() == size_of::<ffi::pmu_notify_overflow>());

/// Another module's handler.
///
/// # Invariants
///
/// It may be called, on any CPU, until the client that it was given to has been dropped.
pub(crate) struct Callback {
    handler: ffi::pmu_notify_handler_t,
    data: *mut c_void,
}

// SAFETY: By the invariant.
unsafe impl Send for Callback {}
// SAFETY: By the invariant.
unsafe impl Sync for Callback {}

impl Callback {
    pub(crate) fn call(&self, notice: &Notice) {
        // SAFETY: By the invariant: a client's drop waits for the last call.
        unsafe { ffi::pmn_call_handler(self.handler, ptr::from_ref(notice).cast(), self.data) };
    }
}

fn hand_out(client: Result<Client>) -> *mut ffi::pmu_notify_monitor {
    match client.and_then(|client| Ok(KBox::new(client, GFP)?)) {
        Ok(client) => KBox::into_raw(client).cast(),
        Err(error) => error.to_errno() as isize as *mut ffi::pmu_notify_monitor,
    }
}

/// # Safety
///
/// `monitor` must come from `hand_out`, and not be put during `'a`.
#[inline(always)]
unsafe fn client<'a>(monitor: *mut ffi::pmu_notify_monitor) -> &'a Client {
    // SAFETY: By the caller's promise.
    unsafe { &*monitor.cast() }
}

/// # Safety
///
/// `name` must have `length` readable bytes.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_find(
    name: *const u8,
    length: usize,
) -> *mut ffi::pmu_notify_monitor {
    // SAFETY: The shim has measured the name.
    hand_out(Client::find(unsafe { slice::from_raw_parts(name, length) }))
}

/// # Safety
///
/// `events` must hold `count` events of `size` bytes each.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_create(
    events: *const c_void,
    count: usize,
    size: usize,
) -> *mut ffi::pmu_notify_monitor {
    let event = |index: usize| {
        // No event has grown yet, so none may be shorter than ours. A longer one must end in zeros.
        let excess = size.checked_sub(size_of::<pmu_notify_event>());
        let event = events.cast::<u8>().wrapping_add(index.wrapping_mul(size));
        let end = event.wrapping_add(size_of::<pmu_notify_event>());
        // SAFETY: The caller has `count` events of `size` bytes, and the index is below `count`.
        let excess = unsafe { slice::from_raw_parts(end, excess.ok_or(EINVAL)?) };
        if excess.iter().any(|byte| *byte != 0) {
            return Err(E2BIG);
        }
        // SAFETY: As above; an event is made of integers.
        Ok(unsafe { event.cast::<pmu_notify_event>().read_unaligned() })
    };
    hand_out(Client::create((0..count).map(event)))
}

/// # Safety
///
/// `monitor` must come from `hand_out`, and nobody may use it afterwards.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_put(monitor: *mut ffi::pmu_notify_monitor) {
    // SAFETY: It came from `hand_out`, and its holder gives it up.
    drop(unsafe { KBox::<Client>::from_raw(monitor.cast()) });
}

/// # Safety
///
/// The caller must hold `monitor`, and `values` must have room for `room` words.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_totals(
    monitor: *mut ffi::pmu_notify_monitor,
    values: *mut u64,
    room: usize,
    here: ffi::pmn_here,
) -> i32 {
    // SAFETY: The shim has turned interrupts off around this call.
    let here = unsafe { Here::from_raw(here) };
    let counts = Counts::default();
    // SAFETY: The caller holds the monitor.
    let read = unsafe { client(monitor) }.read(&counts, here);
    read.map_or_else(Error::to_errno, |width| {
        for (index, count) in counts.into_iter().enumerate().take(width.min(room)) {
            // SAFETY: The caller has room for that many values.
            unsafe { values.add(index).write(count.into_inner()) };
        }
        width.min(room) as i32
    })
}

/// # Safety
///
/// The caller must hold `monitor`.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_start(
    monitor: *mut ffi::pmu_notify_monitor,
    interval: *mut ffi::pmu_notify_interval,
    here: ffi::pmn_here,
) -> i32 {
    // SAFETY: The caller holds the monitor and the interval, and the shim has turned interrupts off.
    let started = unsafe { client(monitor).start(&*interval.cast(), Here::from_raw(here)) };
    started.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// The caller must hold `monitor`.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_stop(
    monitor: *mut ffi::pmu_notify_monitor,
    interval: *mut ffi::pmu_notify_interval,
    here: ffi::pmn_here,
) -> i32 {
    // SAFETY: The caller holds the monitor and the interval, and the shim has turned interrupts off.
    let stopped = unsafe { client(monitor).stop(&*interval.cast(), Here::from_raw(here)) };
    stopped.map_or_else(Error::to_errno, |width| width as i32)
}

/// # Safety
///
/// The caller must hold `monitor`, and `handler` must be callable with `data` until the put.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_set_handler(
    monitor: *mut ffi::pmu_notify_monitor,
    handler: ffi::pmu_notify_handler_t,
    data: *mut c_void,
    deferred: bool,
) -> i32 {
    // SAFETY: The caller holds the monitor.
    unsafe { client(monitor) }
        .set_handler(Callback { handler, data }, deferred)
        .map_or_else(Error::to_errno, |()| 0)
}
