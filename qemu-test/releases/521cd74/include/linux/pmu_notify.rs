// SPDX-License-Identifier: GPL-2.0

// pmu_notify for kernel modules in Rust: markers, which need nothing from pmu_notify.ko, and direct
// calls, which do. docs/kernel.md is the guide. Include it as a module of your crate:
//
//     #[allow(dead_code, unused_imports, unused_macros)]
//     mod pmu_notify {
//         include!("path/to/linux/pmu_notify.rs");
//     }

use core::{ffi::c_void, marker::PhantomData, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// Declares a type for a region that `DEFINE_PMU_NOTIFY_RUST_REGION(name)` defines, in a C file of
/// the same module: `region!(struct Parse = parse);`.
macro_rules! region {
    ($(#[$meta:meta])* $visibility:vis struct $type:ident = $name:ident) => {
        $(#[$meta])*
        $visibility struct $type;

        const _: () = {
            extern "C" {
                #[link_name = concat!("__pmu_notify_rust_", stringify!($name))]
                fn point(what: usize);
                #[link_name = concat!("__pmu_notify_rust_mark_", stringify!($name))]
                fn mark();
            }

            #[allow(dead_code)]
            impl $type {
                /// Begins a pass, which ends when the result is dropped.
                #[inline(always)]
                $visibility fn enter() -> impl Drop {
                    struct Guard(core::marker::PhantomData<*mut ()>);

                    impl Drop for Guard {
                        #[inline(always)]
                        fn drop(&mut self) {
                            $type::end();
                        }
                    }

                    Self::begin();
                    Guard(core::marker::PhantomData)
                }

                /// Begins a pass that ends in another function.
                #[inline(always)]
                $visibility fn begin() {
                    // SAFETY: A marker may be passed in any context.
                    unsafe { point(0) };
                }

                /// Ends the pass that began last.
                #[inline(always)]
                $visibility fn end() {
                    // SAFETY: A marker may be passed in any context.
                    unsafe { point(1) };
                }

                /// Writes the caller's address and the counters' values to the ring.
                #[inline(always)]
                $visibility fn mark() {
                    // SAFETY: A marker may be passed in any context.
                    unsafe { mark() };
                    // A tail call would give the address of the caller's caller.
                    core::hint::black_box(());
                }
            }
        };
    };
}
pub(crate) use region;

/// The most counters in a monitor.
pub(crate) const MAX_COUNTERS: usize = 16;
const NO_VALUE: u64 = u64::MAX;
const NAME_SIZE: usize = 64;
const HANDLER_DEFERRED: u32 = 1 << 0;

type RawMonitor = NonNull<c_void>;
type RawHandler = unsafe extern "C" fn(*const Overflow, *mut c_void);

extern "C" {
    fn pmu_notify_find(name: *const u8) -> *mut c_void;
    fn __pmu_notify_create(events: *const Event, count: u32, size: usize) -> *mut c_void;
    fn pmu_notify_put(monitor: RawMonitor);
    fn pmu_notify_read(monitor: RawMonitor, values: *mut u64, room: u32) -> i32;
    fn pmu_notify_start(monitor: RawMonitor, interval: *mut RawInterval) -> i32;
    fn pmu_notify_stop(monitor: RawMonitor, interval: *mut RawInterval) -> i32;
    fn pmu_notify_set_handler(
        monitor: RawMonitor,
        handler: RawHandler,
        data: *mut c_void,
        flags: u32,
    ) -> i32;
}

/// Proof that the caller may sleep. Every call here that sleeps asks for one, and so can yours.
///
/// It cannot be kept in a handler, and a [`Handler`] is not given one.
pub(crate) struct MaySleep(PhantomData<*mut ()>);

impl MaySleep {
    /// For [`kernel::Module::init`], which is given this argument.
    ///
    /// Other code can reach `THIS_MODULE` too, so the token stops mistakes, not intent.
    pub(crate) fn in_init(_module: &'static ThisModule) -> Self {
        Self(PhantomData)
    }

    /// # Safety
    ///
    /// The caller must be free to sleep wherever the result is used.
    pub(crate) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

/// Proof that this is an overflow's interrupt, which may be an NMI: take no lock.
pub(crate) struct InInterrupt(PhantomData<*mut ()>);

/// One counter, named as in `struct perf_event_attr`. This is `struct pmu_notify_event`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Event {
    /// `PERF_TYPE_*`, or a core PMU's type from sysfs.
    pub(crate) kind: u32,
    /// `PMU_NOTIFY_EXCLUDE_*`.
    pub(crate) exclude: u32,
    /// `config` to `config3`.
    pub(crate) config: [u64; 4],
    /// The events between overflows, or 0 to count only.
    pub(crate) period: u64,
    pub(crate) bp_type: u32,
    pub(crate) precise_ip: u32,
}

impl Event {
    pub(crate) const CYCLES: Self = Self::new(0, 0);
    pub(crate) const INSTRUCTIONS: Self = Self::new(0, 1);
    pub(crate) const CACHE_MISSES: Self = Self::new(0, 3);
    pub(crate) const BRANCH_MISSES: Self = Self::new(0, 5);
    /// Nanoseconds.
    pub(crate) const CPU_CLOCK: Self = Self::new(1, 0);
    pub(crate) const PAGE_FAULTS: Self = Self::new(1, 2);

    /// An event that only counts, in every mode.
    pub(crate) const fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            exclude: 0,
            config: [config, 0, 0, 0],
            period: 0,
            bp_type: 0,
            precise_ip: 0,
        }
    }

    /// The same, overflowing every `period` events.
    pub(crate) const fn every(self, period: u64) -> Self {
        Self { period, ..self }
    }
}

/// What a handler is told. It has its C name, because kCFI compares the names of types.
#[repr(C)]
#[allow(non_camel_case_types)]
pub(crate) struct pmu_notify_overflow {
    /// The instruction pointer.
    pub(crate) ip: u64,
    /// How many overflows this call stands for; the other fields tell of the first.
    pub(crate) overflows: u64,
    pub(crate) counter: u32,
    pub(crate) cpu: u32,
    /// The process that was running, in the initial pid namespace.
    pub(crate) pid: u32,
    /// `PMU_NOTIFY_SAMPLE_*`.
    pub(crate) flags: u32,
}

/// What a handler is told.
pub(crate) type Overflow = pmu_notify_overflow;

/// Hears of each overflow in its interrupt, on any number of CPUs at once.
pub(crate) trait Handler: Send + Sync + 'static {
    fn overflow(&self, overflow: &Overflow, context: &InInterrupt);
}

/// Hears of overflows a little later, in a workqueue, on any number of CPUs at once.
pub(crate) trait DeferredHandler: Send + Sync + 'static {
    fn overflow(&self, overflow: &Overflow, context: &MaySleep);
}

/// A value for each counter of a monitor.
#[derive(Clone, Copy)]
pub(crate) struct Values([u64; MAX_COUNTERS]);

impl Values {
    /// `None` if the counter is not counting on this CPU, or if there is no such counter.
    pub(crate) fn get(&self, counter: usize) -> Option<u64> {
        self.0
            .get(counter)
            .copied()
            .filter(|value| *value != NO_VALUE)
    }
}

#[repr(C)]
struct RawInterval {
    values: [u64; MAX_COUNTERS],
    origin: [u64; 2],
}

/// An interval that has been started.
#[must_use]
pub(crate) struct Interval<'a> {
    monitor: &'a Monitor,
    raw: RawInterval,
}

impl Interval<'_> {
    /// What each counter of this CPU has risen by. Any context may call it.
    ///
    /// It fails as [`Monitor::start`] does, with `EXDEV` on another CPU than the start's, and with
    /// `ESTALE` if counting has been interrupted.
    #[inline]
    pub(crate) fn stop(mut self) -> Result<Values> {
        // SAFETY: The monitor is held, and the interval is ours.
        to_result(unsafe { pmu_notify_stop(self.monitor.0, &mut self.raw) })?;
        Ok(Values(self.raw.values))
    }
}

/// Counters on every CPU. Dropping it sleeps.
///
/// # Invariants
///
/// The pointer came from `pmu_notify_find` or `pmu_notify_create`, and has not been put.
pub(crate) struct Monitor(RawMonitor);

// SAFETY: Any thread may use or put a monitor.
unsafe impl Send for Monitor {}
// SAFETY: Any number of callers may use a monitor at once.
unsafe impl Sync for Monitor {}

impl Monitor {
    fn checked(raw: *mut c_void) -> Result<Self> {
        let errno = raw as isize;
        if (-(kernel::bindings::MAX_ERRNO as isize)..0).contains(&errno) {
            return Err(Error::from_errno(errno as i32));
        }
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    /// The monitor that user space has given this name, or `ENOENT`.
    pub(crate) fn find(name: &str, _: &MaySleep) -> Result<Self> {
        let mut padded = [0; NAME_SIZE];
        let room = padded[..NAME_SIZE - 1].get_mut(..name.len());
        room.filter(|_| !name.contains('\0'))
            .ok_or(ENOENT)?
            .copy_from_slice(name.as_bytes());
        // SAFETY: The name ends with a NUL.
        Self::checked(unsafe { pmu_notify_find(padded.as_ptr()) })
    }

    /// Makes a monitor that counts from now on.
    pub(crate) fn create(events: &[Event], _: &MaySleep) -> Result<Self> {
        let count = events.len().try_into().map_err(|_| EINVAL)?;
        let size = core::mem::size_of::<Event>();
        // SAFETY: There are so many events of that size.
        Self::checked(unsafe { __pmu_notify_create(events.as_ptr(), count, size) })
    }

    /// This CPU's running totals, or `ENODATA` if no counter is counting here. Any context may
    /// call it.
    #[inline]
    pub(crate) fn read(&self) -> Result<Values> {
        let mut values = [NO_VALUE; MAX_COUNTERS];
        // SAFETY: By the invariant, and there is room for so many values.
        to_result(unsafe { pmu_notify_read(self.0, values.as_mut_ptr(), MAX_COUNTERS as u32) })?;
        Ok(Values(values))
    }

    /// Begins an interval on this CPU. Any context may call it.
    ///
    /// It fails as [`read`](Self::read) does, and with `EBUSY` in the PMU's own interrupt.
    #[inline]
    pub(crate) fn start(&self) -> Result<Interval<'_>> {
        let mut raw = RawInterval {
            values: [NO_VALUE; MAX_COUNTERS],
            origin: [0; 2],
        };
        // SAFETY: By the invariant, and the interval is ours.
        to_result(unsafe { pmu_notify_start(self.0, &mut raw) })?;
        Ok(Interval { monitor: self, raw })
    }

    /// Has `handler` called in the interrupt of each overflow.
    pub(crate) fn handle<H: Handler>(self, handler: H, _: &MaySleep) -> Result<Handled<H>> {
        /// # Safety
        ///
        /// `overflow` must be valid for the call, and `data` must point to a live `H`.
        unsafe extern "C" fn call<H: Handler>(overflow: *const Overflow, data: *mut c_void) {
            // SAFETY: `data` is the handler, which outlives the put that waits for this call.
            let (handler, overflow) = unsafe { (&*data.cast::<H>(), &*overflow) };
            handler.overflow(overflow, &InInterrupt(PhantomData));
        }
        // SAFETY: `call` takes an `H`.
        unsafe { Handled::new(self, handler, call::<H>, 0) }
    }

    /// Has `handler` called after overflows, where it may sleep.
    pub(crate) fn defer<H: DeferredHandler>(self, handler: H, _: &MaySleep) -> Result<Handled<H>> {
        /// # Safety
        ///
        /// `overflow` must be valid for the call, and `data` must point to a live `H`.
        unsafe extern "C" fn call<H: DeferredHandler>(
            overflow: *const Overflow,
            data: *mut c_void,
        ) {
            // SAFETY: `data` is the handler, which outlives the put that waits for this call.
            let (handler, overflow) = unsafe { (&*data.cast::<H>(), &*overflow) };
            handler.overflow(overflow, &MaySleep(PhantomData));
        }
        // SAFETY: `call` takes an `H`, and with this flag runs where it may sleep.
        unsafe { Handled::new(self, handler, call::<H>, HANDLER_DEFERRED) }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmu_notify_put(self.0) };
    }
}

/// A monitor with its handler. Dropping it waits for the handler's last call.
pub(crate) struct Handled<H> {
    /// It comes first, and so is dropped first.
    monitor: Monitor,
    handler: kernel::sync::Arc<H>,
}

impl<H> Handled<H> {
    /// # Safety
    ///
    /// It must be sound to call `call` with a pointer to an `H`, in the context that `flags` ask for.
    unsafe fn new(monitor: Monitor, handler: H, call: RawHandler, flags: u32) -> Result<Self> {
        let handler = kernel::sync::Arc::new(handler, GFP_KERNEL)?;
        let data = core::ptr::from_ref::<H>(&handler).cast_mut().cast();
        // SAFETY: By the caller's promise. The handler never moves, and outlives the monitor.
        to_result(unsafe { pmu_notify_set_handler(monitor.0, call, data, flags) })?;
        Ok(Self { monitor, handler })
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(crate) fn handler(&self) -> &H {
        &self.handler
    }
}
