// SPDX-License-Identifier: GPL-2.0

//! The functions that other modules call; `include/linux/pmu_notify.h` has their contracts.
//!
//! A `struct pmu_notify_monitor` is a boxed [`Held`], from the call that returns it until the put.

use super::{
    callback::{Callback, Grant},
    ffi, mutex,
    upcalls::Client,
    Here, Mutex, GFP,
};
use crate::{abi::pmu_notify_event, common::passes::Counts};
use core::{ffi::c_void, mem::size_of, slice, sync::atomic::AtomicU64};
use kernel::prelude::*;

/// What stands behind another module's monitor. The calls that are not given a [`Here`] may sleep,
/// and so may the drops.
pub(crate) trait ClientOperations: Send + Sync + Sized {
    /// Keeps a handler's calls coming.
    type Subscription: Send;

    fn find(name: &[u8]) -> Result<Self>;
    fn create(events: impl ExactSizeIterator<Item = Result<pmu_notify_event>>) -> Result<Self>;
    fn subscribe(&self, callback: Callback) -> Result<Self::Subscription>;
    /// Returns the number of counters.
    fn read(&self, values: &Counts, here: Here<'_>) -> Result<usize>;
    fn start(&self, interval: &Interval, here: Here<'_>) -> Result;
    /// Returns the number of counters. A failure leaves no value that could pass for a count.
    fn stop(&self, interval: &Interval, here: Here<'_>) -> Result<usize>;
}

/// A `struct pmu_notify_interval`.
#[repr(C)]
pub(crate) struct Interval {
    pub(crate) values: Counts,
    /// One more than the CPU, or 0 unless started; and the counters that were missing.
    pub(crate) origin: AtomicU64,
    pub(crate) epoch: AtomicU64,
}

const _: () = assert!(size_of::<Interval>() == size_of::<ffi::pmu_notify_interval>());

struct Held {
    /// The subscription is dropped before the grant, so the handler hears of what is still queued.
    handler: Mutex<Option<(<Client as ClientOperations>::Subscription, Grant)>>,
    client: Client,
}

fn hand_out(client: Result<Client>) -> *mut ffi::pmu_notify_monitor {
    let held = client.and_then(|client| {
        let handler = mutex!(None)?;
        Ok(KBox::new(Held { handler, client }, GFP)?)
    });
    match held {
        Ok(held) => KBox::into_raw(held).cast(),
        Err(error) => error.to_errno() as isize as *mut ffi::pmu_notify_monitor,
    }
}

/// # Safety
///
/// `monitor` must come from `hand_out`, and not be put during `'a`.
unsafe fn held<'a>(monitor: *mut ffi::pmu_notify_monitor) -> &'a Held {
    // SAFETY: `hand_out` has made it from a box of `Held`, which only the put frees.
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
    drop(unsafe { KBox::<Held>::from_raw(monitor.cast()) });
}

/// # Safety
///
/// The caller must hold `monitor` and have interrupts off, and `values` must have `room` words.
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
    let read = unsafe { held(monitor) }.client.read(&counts, here);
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
/// The caller must hold `monitor` and `interval`, and have interrupts off.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_start(
    monitor: *mut ffi::pmu_notify_monitor,
    interval: *mut ffi::pmu_notify_interval,
    here: ffi::pmn_here,
) -> i32 {
    // SAFETY: The caller holds the monitor and the interval, and the shim has turned interrupts off.
    let (held, interval, here) =
        unsafe { (held(monitor), &*interval.cast(), Here::from_raw(here)) };
    let started = held.client.start(interval, here);
    started.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// The caller must hold `monitor` and `interval`, and have interrupts off.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_stop(
    monitor: *mut ffi::pmu_notify_monitor,
    interval: *mut ffi::pmu_notify_interval,
    here: ffi::pmn_here,
) -> i32 {
    // SAFETY: The caller holds the monitor and the interval, and the shim has turned interrupts off.
    let (held, interval, here) =
        unsafe { (held(monitor), &*interval.cast(), Here::from_raw(here)) };
    let stopped = held.client.stop(interval, here);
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
    // SAFETY: The caller holds the monitor, and vouches for the handler until the put. The grant is
    // dropped here, or else with the `Held`, in that put.
    let (held, granted) = unsafe { (held(monitor), Grant::new(handler, data, deferred)) };
    let set = granted.and_then(|(grant, callback)| {
        let subscription = held.client.subscribe(callback)?;
        *held.handler.lock() = Some((subscription, grant));
        Ok(())
    });
    set.map_or_else(Error::to_errno, |()| 0)
}
