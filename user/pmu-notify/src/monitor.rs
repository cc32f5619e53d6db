// SPDX-License-Identifier: MIT OR Apache-2.0

//! An open monitor.

use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;
use std::{fmt, io};

use crate::batched::Worker;
use crate::device::{poll, Argument, Device};
use crate::error::invalid;
use crate::fork::Owner;
use crate::immediate::{self, Registration};
use crate::layout::{Layout, MAX_COUNTERS};
use crate::rings::Rings;
use crate::{abi, Counts, Error, ErrorKind, Record, Result, Stats};

/// How the owner hears of an overflow.
pub(crate) enum Delivery {
    /// The library plays no part.
    Nothing,
    Rings(Mutex<Rings>),
    CountOnly,
    Batched(Worker),
    Immediate(Registration),
}

pub(crate) struct Inner {
    pub(crate) device: Arc<Device>,
    pub(crate) layout: Arc<Layout>,
    pub(crate) delivery: Delivery,
    pub(crate) owner: Owner,
    pub(crate) clock: i32,
}

/// A monitor on the heap, where it can join `DEFERRED` without an allocation.
struct Node {
    inner: Inner,
    next: *mut Node,
}

/// Monitors that were dropped inside an immediate handler, which may not free memory.
static DEFERRED: AtomicPtr<Node> = AtomicPtr::new(ptr::null_mut());

/// Frees the monitors that handlers have dropped. It is not for use in a handler.
pub(crate) fn free_deferred() {
    let mut next = DEFERRED.swap(ptr::null_mut(), Acquire);
    while !next.is_null() {
        // SAFETY: the list holds leaked boxes, and the swap has made them ours.
        let node = unsafe { Box::from_raw(next) };
        next = node.next;
        free(node);
    }
}

fn free(node: Box<Node>) {
    if node.inner.owner.is_current() {
        return drop(node);
    }
    // In a forked child the mappings, the thread and the slot do not exist, and a lock may be held
    // for ever. Only the file is real.
    // SAFETY: the descriptor is the monitor's, and its owner is leaked below.
    unsafe { libc::close(node.inner.device.as_fd().as_raw_fd()) };
    mem::forget(node);
}

/// Counters on a target, and a way to hear of their overflows. A [`Builder`](crate::Builder) opens
/// one, stopped.
///
/// Dropping it stops the counters, gives a batched handler the last records, and waits for the
/// handler to return. The handler is never called after that. A handler may drop its own monitor.
///
/// In a forked child every call fails, and a drop only closes the child's descriptor.
pub struct Monitor(NonNull<Node>);

// SAFETY: the monitor owns its node, whose `next` is used only after the drop.
unsafe impl Send for Monitor where Inner: Send {}
// SAFETY: as above.
unsafe impl Sync for Monitor where Inner: Sync {}

/// What ended a wait. If neither is set, it was the time-out or a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// A ring has passed its watermark or, without rings, a counter has overflowed.
    pub readable: bool,
    /// The target has exited. Records and counts can still be read.
    pub hung_up: bool,
}

impl Monitor {
    pub(crate) fn new(inner: Inner) -> Self {
        Self(
            Box::leak(Box::new(Node {
                inner,
                next: ptr::null_mut(),
            }))
            .into(),
        )
    }

    #[inline]
    pub(crate) fn inner(&self) -> &Inner {
        // SAFETY: the node lives until the monitor is dropped.
        unsafe { &self.0.as_ref().inner }
    }

    /// Makes an ioctl, if this is the process that opened the monitor.
    #[inline]
    pub(crate) fn call<A: Argument>(
        &self,
        request: u32,
        flags: u32,
        argument: &mut A,
    ) -> Result<()> {
        let inner = self.inner();
        inner.owner.check()?;
        inner
            .device
            .call(request, flags, argument)
            .map_err(|refusal| inner.layout.explain(refusal))
    }

    #[inline]
    fn command(&self, request: u32, flags: u32) -> Result<()> {
        self.call(request, flags, &mut abi::pmu_notify_call::default())
    }

    #[inline]
    fn counts(&self, request: u32) -> Result<Counts> {
        let mut raw = abi::pmu_notify_counts::default();
        self.call(request, 0, &mut raw)?;
        Ok(Counts::new(&raw, &self.inner().layout))
    }

    /// Starts the counters. Counts and periods carry on from the last stop.
    #[inline]
    pub fn start(&self) -> Result<()> {
        self.command(abi::PMU_NOTIFY_IOC_START, 0)
    }

    /// Starts the counters from zero, with whole periods.
    #[inline]
    pub fn start_from_zero(&self) -> Result<()> {
        self.command(abi::PMU_NOTIFY_IOC_START, abi::PMU_NOTIFY_START_RESET)
    }

    /// Starts the counters when the target, a process, next calls `exec`.
    pub fn start_on_exec(&self) -> Result<()> {
        self.command(abi::PMU_NOTIFY_IOC_START, abi::PMU_NOTIFY_START_ON_EXEC)
    }

    /// Stops the counters and returns their counts. A batched handler first gets every record.
    #[inline]
    pub fn stop(&self) -> Result<Counts> {
        let counts = self.counts(abi::PMU_NOTIFY_IOC_STOP)?;
        self.flush()?;
        Ok(counts)
    }

    /// The counts since the last reset, whether running or stopped.
    #[inline]
    pub fn read(&self) -> Result<Counts> {
        self.counts(abi::PMU_NOTIFY_IOC_READ)
    }

    /// Zeroes the counts and restarts every period. The statistics stay.
    pub fn reset(&self) -> Result<()> {
        self.command(abi::PMU_NOTIFY_IOC_RESET, 0)
    }

    /// Runs `work` between a start from zero and a stop.
    #[inline]
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Counts)> {
        // Made first, so that clearing it is not counted.
        let mut raw = abi::pmu_notify_counts::default();
        std::hint::black_box(&mut raw);
        self.start_from_zero()?;
        let result = std::hint::black_box(work());
        self.call(abi::PMU_NOTIFY_IOC_STOP, 0, &mut raw)?;
        self.flush()?;
        Ok((result, Counts::new(&raw, &self.inner().layout)))
    }

    /// An event's period, or `None` if it only counts or does not exist.
    pub fn period(&self, event: usize) -> Option<u64> {
        let layout = &self.inner().layout;
        Some(layout.period(layout.events().nth(event)?.start)).filter(|&period| period != 0)
    }

    /// Changes an event's period. Its next overflow comes `period` events from now.
    pub fn set_period(&self, event: usize, period: u64) -> Result<()> {
        let layout = &self.inner().layout;
        for counter in layout.counters_of(event)? {
            let mut raw = abi::pmu_notify_period {
                counter: counter as u32,
                period,
                ..Default::default()
            };
            self.call(abi::PMU_NOTIFY_IOC_SET_PERIOD, 0, &mut raw)?;
            layout.set_period(counter, period);
        }
        Ok(())
    }

    /// Delivers only the next `overflows` overflows, while counting goes on. 0 lifts the limit.
    ///
    /// For a one-shot, set it to 1 before the start, and again in the handler.
    pub fn set_budget(&self, overflows: u64) -> Result<()> {
        self.call(
            abi::PMU_NOTIFY_IOC_SET_BUDGET,
            0,
            &mut abi::pmu_notify_budget {
                overflows,
                ..Default::default()
            },
        )
    }

    /// Leaves the calling thread, and the threads that it creates, out of a process target.
    pub fn leave(&self) -> Result<()> {
        self.command(abi::PMU_NOTIFY_IOC_LEAVE, 0)
    }

    /// What became of the periods of all events.
    pub fn stats(&self) -> Result<Stats> {
        self.sum_stats([abi::PMU_NOTIFY_ALL_COUNTERS])
    }

    /// What became of the periods of one event.
    pub fn event_stats(&self, event: usize) -> Result<Stats> {
        self.sum_stats(
            self.inner()
                .layout
                .counters_of(event)?
                .map(|counter| counter as u32),
        )
    }

    fn sum_stats(&self, counters: impl IntoIterator<Item = u32>) -> Result<Stats> {
        let mut stats = Stats::default();
        for counter in counters {
            let mut raw = abi::pmu_notify_stats {
                counter,
                ..Default::default()
            };
            self.call(abi::PMU_NOTIFY_IOC_STATS, 0, &mut raw)?;
            stats.add(&raw);
        }
        Ok(stats)
    }

    /// The clock of the samples' times, as for `clock_gettime`.
    pub fn clock(&self) -> i32 {
        self.inner().clock
    }

    /// The signal that runs the immediate handler, if there is one. Block it to put calls off.
    pub fn signal(&self) -> Option<i32> {
        match &self.inner().delivery {
            Delivery::Immediate(registration) => Some(registration.signal),
            _ => None,
        }
    }

    /// Waits until there is something to read, the target exits, a signal comes or the time is up.
    ///
    /// Records below the watermark do not end the wait, so drain after a time-out too.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Readiness> {
        self.inner().owner.check()?;
        let [events] = poll([Some(self.as_fd())], timeout)?;
        Ok(Readiness {
            readable: events & libc::POLLIN != 0,
            hung_up: events & libc::POLLHUP != 0,
        })
    }

    /// Passes the records that the rings hold now to `handle`, without a system call.
    ///
    /// Returns whether more came meanwhile. A reader that is woken by edges (tokio, mio, an eventfd
    /// or `O_ASYNC`) must call again until it returns false.
    #[inline]
    pub fn drain(&self, handle: impl FnMut(Record<'_>)) -> Result<bool> {
        let inner = self.inner();
        inner.owner.check()?;
        let Delivery::Rings(rings) = &inner.delivery else {
            return Err(invalid(
                "this monitor has no rings to drain",
                "open it for polling, with a period",
            ));
        };
        let mut rings = match rings.try_lock() {
            Ok(rings) => rings,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::new(
                    ErrorKind::WrongState,
                    libc::EBUSY,
                    "the monitor is being drained already",
                    "drain from one place at a time",
                ))
            }
        };
        rings.drain(&inner.layout, handle)
    }

    /// Waits until a batched handler has had every record so far. Otherwise it does nothing.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        match &self.inner().delivery {
            Delivery::Batched(worker) => self.inner().owner.check().and_then(|()| worker.flush()),
            _ => Ok(()),
        }
    }

    /// For a count-only monitor, each event's overflows since the last call. It does not wait.
    pub fn take_overflows(&self) -> Result<Vec<u64>> {
        let inner = self.inner();
        inner.owner.check()?;
        if !matches!(inner.delivery, Delivery::CountOnly) {
            return Err(invalid(
                "this monitor is not count-only",
                "open it as count-only",
            ));
        }
        let mut raw = [0u64; MAX_COUNTERS];
        // SAFETY: the buffer has that size.
        if unsafe { libc::read(self.as_raw_fd(), raw.as_mut_ptr().cast(), size_of_val(&raw)) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(Error::system("cannot read the monitor", &error));
            }
        }
        Ok(inner
            .layout
            .events()
            .map(|counters| raw[counters].iter().sum())
            .collect())
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if self.inner().owner.is_current() {
            match &self.inner().delivery {
                // The stop, which fails if it is stopped already, marks the last gap.
                Delivery::Batched(worker) => {
                    drop((self.counts(abi::PMU_NOTIFY_IOC_STOP), worker.flush()))
                }
                Delivery::Immediate(registration) => registration.close(),
                _ => {}
            }
            // A close would not do: a forked child may hold the file.
            let _ = self.command(abi::PMU_NOTIFY_IOC_TEARDOWN, 0);
        }
        let node = self.0.as_ptr();
        if !immediate::in_handler() {
            free_deferred();
            // SAFETY: the node is a leaked box, and this is its last use.
            return free(unsafe { Box::from_raw(node) });
        }
        let mut next = DEFERRED.load(Relaxed);
        loop {
            // SAFETY: the node is ours until the exchange succeeds.
            unsafe { (*node).next = next };
            match DEFERRED.compare_exchange_weak(next, node, Release, Relaxed) {
                Ok(_) => return,
                Err(newer) => next = newer,
            }
        }
    }
}

/// Turns a monitor into a pointer, without an allocation.
pub fn into_raw(monitor: Monitor) -> *mut c_void {
    ManuallyDrop::new(monitor).0.as_ptr().cast()
}

/// Undoes [`into_raw`].
///
/// # Safety
///
/// `raw` comes from `into_raw`. Of the monitors made from it, at most one is dropped, and the
/// others are not used after that.
pub unsafe fn from_raw(raw: *mut c_void) -> Monitor {
    // SAFETY: the caller's promise.
    Monitor(unsafe { NonNull::new_unchecked(raw.cast()) })
}

impl AsFd for Monitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner().device.as_fd()
    }
}

impl AsRawFd for Monitor {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("fd", &self.as_raw_fd())
            .finish_non_exhaustive()
    }
}
