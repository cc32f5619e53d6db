// SPDX-License-Identifier: MIT OR Apache-2.0

//! An open monitor.

use std::ffi::c_void;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{Arc, TryLockError};
use std::time::Duration;

use crate::abi;
use crate::backend::{Backend, BackendKind, Command, Device, Own};
use crate::counts::{Count, Counts, Stats};
use crate::delivery::immediate::{self, Registration};
use crate::delivery::Delivery;
use crate::error::{invalid, Error, ErrorKind, Result};
use crate::fork::Owner;
use crate::layout::Layout;
use crate::reasons::Refusal;
use crate::record::Record;
use crate::region::{CallPath, Distribution, Group, Regions, WorstPass};
use crate::signal::AllBlocked;

pub(crate) struct Inner {
    pub(crate) backend: Arc<Backend>,
    pub(crate) layout: Arc<Layout>,
    pub(crate) delivery: Delivery,
    pub(crate) owner: Owner,
    pub(crate) clock: i32,
}

impl Inner {
    /// Ends the signals of the library's, and the calls of an immediate handler.
    fn end_calls(&self) -> Result<()> {
        let Delivery::Signal { handler, relay } = &self.delivery else {
            return Ok(());
        };
        let close = |it: &Option<Registration>| it.as_ref().map_or(Ok(()), Registration::close);
        close(relay).and(close(handler))
    }
}

/// A monitor on the heap, where it can join `DEFERRED` without an allocation.
struct Node {
    inner: Inner,
    next: *mut Node,
}

/// Monitors that were dropped inside an immediate handler, which may not free memory.
///
/// Invariant: each node is a leaked box, which the list alone owns.
static DEFERRED: AtomicPtr<Node> = AtomicPtr::new(ptr::null_mut());

/// Frees the monitors that handlers have dropped. It is not for use in a handler.
pub(crate) fn free_deferred() {
    let mut next = DEFERRED.swap(ptr::null_mut(), Acquire);
    while !next.is_null() {
        // SAFETY: by its invariant the list held leaked boxes, and the swap has made them ours.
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
    // for ever. Only the files are real.
    node.inner.backend.for_each_fd(|fd| {
        // SAFETY: the descriptor is the monitor's, and is not closed again: its owner is leaked below.
        unsafe { libc::close(fd.as_raw_fd()) };
    });
    mem::forget(node);
}

/// Counters on a target, and a way to hear of their overflows. A [`Builder`](crate::Builder) opens
/// one, stopped.
///
/// Dropping it stops the counters, gives a batched handler the last records, and waits for the
/// handler to return. The handler is never called after that. A handler may drop its own monitor.
/// An immediate handler that is still running after five seconds is leaked, and not waited for.
///
/// In a forked child every call fails, and a drop only closes the child's descriptors.
// Invariant: the node is a leaked box, which the monitor alone owns.
pub struct Monitor(NonNull<Node>);

// SAFETY: by the invariant the node moves with the monitor, and `next` is unused until the drop.
unsafe impl Send for Monitor where Inner: Send {}
// SAFETY: a shared monitor reaches nothing of its node but a shared `Inner`.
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
        let next = ptr::null_mut();
        // INVARIANT: the box is new.
        Self(Box::leak(Box::new(Node { inner, next })).into())
    }

    #[inline]
    fn inner(&self) -> &Inner {
        // SAFETY: by the invariant the node lives until the monitor is dropped.
        unsafe { &self.0.as_ref().inner }
    }

    /// Like `inner`, but only in the process that opened the monitor.
    #[inline]
    fn own(&self) -> Result<&Inner> {
        self.inner().owner.check().map(|()| self.inner())
    }

    #[inline]
    fn call<T>(&self, operation: impl FnOnce(&Backend) -> Result<T, Refusal>) -> Result<T> {
        let inner = self.own()?;
        operation(&inner.backend).map_err(|refusal| inner.layout.explain(refusal))
    }

    /// For what only the module does.
    fn call_device<T>(&self, operation: impl FnOnce(&Device) -> Result<T, Refusal>) -> Result<T> {
        self.call(|backend| operation(backend.device()?))
    }

    /// Its counters, if the thread that opened it reads them itself. Each then stands for one event.
    #[inline]
    pub(crate) fn own_counters(&self) -> Option<&Own> {
        match &*self.inner().backend {
            Backend::Own(own) if self.inner().owner.is_current() => Some(own),
            _ => None,
        }
    }

    /// What it runs on.
    pub fn backend(&self) -> BackendKind {
        self.inner().backend.kind()
    }

    /// Starts the counters. Counts and periods carry on from the last stop.
    #[inline]
    pub fn start(&self) -> Result<()> {
        self.call(|backend| backend.command(Command::Start))
    }

    /// Starts the counters from zero, with whole periods.
    #[inline]
    pub fn start_from_zero(&self) -> Result<()> {
        self.call(|backend| backend.command(Command::StartFromZero))
    }

    /// Starts the counters when the target, a process, next calls `exec`.
    pub fn start_on_exec(&self) -> Result<()> {
        self.call(|backend| backend.command(Command::StartOnExec))
    }

    /// Stops the counters and returns their counts. A batched handler first gets every record.
    #[inline]
    pub fn stop(&self) -> Result<Counts> {
        self.stop_into(&mut Default::default())
    }

    #[inline]
    fn stop_into(&self, raw: &mut abi::pmu_notify_counts) -> Result<Counts> {
        self.call(|backend| backend.read(true, raw))?;
        self.flush()?;
        Ok(Counts::new(raw, &self.inner().layout))
    }

    /// The counts since the last reset, whether running or stopped.
    #[inline]
    pub fn read(&self) -> Result<Counts> {
        let mut raw = abi::pmu_notify_counts::default();
        self.call(|backend| backend.read(false, &mut raw))?;
        Ok(Counts::new(&raw, &self.inner().layout))
    }

    /// Zeroes the counts and restarts every period. The statistics stay.
    pub fn reset(&self) -> Result<()> {
        self.call(|backend| backend.command(Command::Reset))
    }

    /// Runs `work` between a start from zero and a stop. It stops after a panic too.
    #[inline]
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Counts)> {
        // Made first, so that clearing it is not counted.
        let mut raw = abi::pmu_notify_counts::default();
        std::hint::black_box(&mut raw);
        self.start_from_zero()?;
        let unwinding = Stopper(self);
        let result = std::hint::black_box(work());
        mem::forget(unwinding);
        Ok((result, self.stop_into(&mut raw)?))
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
            self.call(|backend| backend.set_period(counter, period))?;
            layout.set_period(counter, period);
        }
        Ok(())
    }

    /// Delivers only the next `overflows` overflows, while counting goes on. 0 lifts the limit.
    ///
    /// For a one-shot, set it to 1 before the start, and again in the handler.
    pub fn set_budget(&self, overflows: u64) -> Result<()> {
        self.call(|backend| backend.set_budget(overflows))
    }

    /// Leaves the calling thread, and the threads that it creates, out of a process target.
    pub fn leave(&self) -> Result<()> {
        self.call(|backend| backend.command(Command::Leave))
    }

    /// What became of the periods of all events.
    pub fn stats(&self) -> Result<Stats> {
        self.sum_stats([None])
    }

    /// What became of the periods of one event.
    pub fn event_stats(&self, event: usize) -> Result<Stats> {
        self.sum_stats(self.inner().layout.counters_of(event)?.map(Some))
    }

    fn sum_stats(&self, counters: impl IntoIterator<Item = Option<usize>>) -> Result<Stats> {
        let mut stats = Stats::default();
        for counter in counters {
            stats.add(&self.call(|backend| backend.stats(counter))?);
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
            Delivery::Signal { handler, .. } => Some(handler.as_ref()?.signal),
            _ => None,
        }
    }

    /// Waits until there is something to read, the target exits, a signal comes or the time is up.
    ///
    /// Records below the watermark do not end the wait, so drain after a time-out too.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Readiness> {
        let [readable, hung_up] = self.own()?.backend.wait(timeout)?;
        Ok(Readiness { readable, hung_up })
    }

    /// Passes the records that the rings hold now to `handle`. With the module it makes no system call.
    ///
    /// Returns whether more came meanwhile. A reader that is woken by edges (tokio, mio, an eventfd
    /// or `O_ASYNC`) must call again until it returns false. Do not also `read` the descriptor: the
    /// two would take each other's records, and could garble them.
    #[inline]
    pub fn drain(&self, handle: impl FnMut(Record<'_>)) -> Result<bool> {
        let inner = self.own()?;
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
            Delivery::Batched(worker) => self.own().and_then(|_| worker.flush()),
            _ => Ok(()),
        }
    }

    /// For a count-only monitor, each event's overflows since the last call. It does not wait.
    pub fn take_overflows(&self) -> Result<Vec<u64>> {
        let inner = self.own()?;
        if !matches!(inner.delivery, Delivery::CountOnly) {
            return Err(invalid(
                "this monitor is not count-only",
                "open it as count-only",
            ));
        }
        let overflows = inner.backend.take_overflows()?;
        let sum = |counters: Range<usize>| overflows[counters].iter().sum();
        Ok(inner.layout.events().map(sum).collect())
    }

    /// Gives the monitor its regions, once. Starting, stopping and resetting then act on them too.
    ///
    /// It must be stopped, its target must be CPUs, and its events must have no period. Passes and
    /// marks are recorded only if it has rings: see [`Builder::ring_size`](crate::Builder::ring_size).
    pub fn attach(&self, regions: &Regions) -> Result<()> {
        let inner = self.own()?;
        regions.attach(inner.backend.device()?, &inner.layout, false)
    }

    /// What a region has gathered of an event. It is exact once the monitor has stopped.
    pub fn distribution(&self, region: usize, event: usize) -> Result<Distribution> {
        let counters = self.inner().layout.counters_of(event)?;
        self.call_device(|device| Distribution::fetch(device, region, counters, 0))
    }

    /// A region's passes by their keys, in no order. It needs [`Regions::by`].
    pub fn groups(&self, region: usize) -> Result<Vec<Group>> {
        self.call_device(|device| Group::fetch(device, &self.inner().layout, region))
    }

    /// A region's dearest passes, from the dearest down. It needs [`Regions::worst`].
    pub fn worst(&self, region: usize) -> Result<Vec<WorstPass>> {
        self.call_device(|device| WorstPass::fetch(device, &self.inner().layout, region))
    }

    /// The regions' callees. The first is the root, and each comes after its parent. It needs
    /// [`Regions::tree`].
    pub fn tree(&self) -> Result<Vec<CallPath>> {
        self.call_device(|device| CallPath::fetch(device, &self.inner().layout))
    }

    /// Lets kernel modules find the monitor by this name. Its target must be CPUs.
    pub fn set_name(&self, name: &str) -> Result<()> {
        self.call_device(|device| device.set_name(name))
    }
}

/// Stops a monitor when dropped.
struct Stopper<'a>(&'a Monitor);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        let _ = self.0.stop();
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if self.inner().owner.is_current() {
            match &self.inner().delivery {
                // The stop marks the last gap, and flushes unless it is stopped already.
                Delivery::Batched(worker) => {
                    drop(self.stop().map(drop).or_else(|_| worker.flush()))
                }
                _ => drop(self.inner().end_calls()),
            }
            // A close would not do: a forked child may hold the file.
            let _ = self.call(|backend| backend.command(Command::TearDown));
        }
        let node = self.0.as_ptr();
        if !immediate::in_handler() {
            free_deferred();
            // SAFETY: by the invariant the node is a leaked box of ours, and this is its last use.
            return free(unsafe { Box::from_raw(node) });
        }
        let mut next = DEFERRED.load(Relaxed);
        loop {
            // SAFETY: by the invariant the node is ours alone, until the exchange succeeds.
            unsafe { (*node).next = next };
            // INVARIANT: the monitor is going, and hands its box to the list.
            match DEFERRED.compare_exchange_weak(next, node, Release, Relaxed) {
                Ok(_) => return,
                Err(newer) => next = newer,
            }
        }
    }
}

/// Drops a monitor, and says if a call of its immediate handler may still be running.
pub fn close(monitor: Monitor) -> Result<()> {
    monitor.own().map_or(Ok(()), Inner::end_calls)
}

/// Visits every descriptor that a monitor has.
pub fn descriptors(monitor: &Monitor, visit: impl FnMut(BorrowedFd<'_>)) {
    let _blocked = AllBlocked::new();
    monitor.inner().backend.for_each_fd(visit);
}

/// Starts a monitor, if that takes no system call. If not, it changes nothing.
#[inline(always)]
pub fn start_quickly(monitor: &Monitor, from_zero: bool) -> Option<()> {
    monitor.own_counters()?.start::<true>(from_zero).ok()
}

/// The same for a read or a stop. It gives each event's count to `give`, perhaps more than once, and
/// returns the number of events.
#[inline(always)]
pub fn read_quickly(
    monitor: &Monitor,
    stop: bool,
    mut give: impl FnMut(usize, Count),
) -> Option<usize> {
    let own = monitor.own_counters()?;
    let give = |event, value| give(event, Count::of(value));
    if stop {
        own.stop::<true>(give)
    } else {
        own.read::<true>(give)
    }
    .ok()?;
    Some(own.len())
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
    // INVARIANT: `into_raw` gave the node up, and the caller lets only one monitor free it.
    // SAFETY: `into_raw` never returns null.
    Monitor(unsafe { NonNull::new_unchecked(raw.cast()) })
}

impl AsFd for Monitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner().backend.as_fd()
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
