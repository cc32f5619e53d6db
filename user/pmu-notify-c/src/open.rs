// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opening and ending monitors.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{offset_of, ManuallyDrop};
use std::os::fd::BorrowedFd;
use std::slice;
use std::time::Duration;

use pmu_notify::private::{
    close, event_from_attr, invalid, open_batched_for_c, ATTR_SIZE_IF_UNSET, DEFAULT_RING_SIZE,
};
use pmu_notify::{BackendKind, Builder, Event, Monitor, Result, Target};

use crate::boundary::{guard, guard_open, monitor, read_sized, text, Handle};
use crate::region::{read_regions, CRegions};
use crate::sample::{Function, Handler};

const MODE_COUNT: u32 = 0;
const MODE_IMMEDIATE: u32 = 1;
const MODE_BATCHED: u32 = 2;
const MODE_POLL: u32 = 3;
const MODE_COUNT_ONLY: u32 = 4;
const MODE_REGIONS: u32 = 5;
const MODE_KERNEL: u32 = 6;
const MODE_SIGNAL: u32 = 7;

const BACKEND_ANY: u32 = 0;
pub const BACKEND_MODULE: u32 = 1;
pub const BACKEND_PERF: u32 = 2;

const SCOPE_PROCESS: u32 = 0;
const SCOPE_THREAD: u32 = 1;
const SCOPE_CPUS: u32 = 2;
const SCOPE_ALL_CPUS: u32 = 3;

const WITH_CHILDREN: u32 = 1 << 0;
const WITH_EVENTFD: u32 = 1 << 1;
const WITH_ADDR: u32 = 1 << 2;
const WITH_VALUES: u32 = 1 << 3;
const WITH_KERNEL_STACK: u32 = 1 << 4;
const WITH_USER_STACK: u32 = 1 << 5;
const WITH_TIME: u32 = 1 << 6;
const WITH_THREAD_STACK: u32 = 1 << 7;
const KNOWN_FLAGS: u32 = (1 << 8) - 1;

/// The start of `struct perf_event_attr`.
#[repr(C)]
pub struct Attr {
    type_: u32,
    size: u32,
}

/// `struct pmu_notify_options`.
#[repr(C)]
pub struct Options {
    size: u32,
    flags: u32,
    mode: u32,
    scope: u32,
    attr: *const Attr,
    events: *const c_char,
    period: u64,
    alarm_threshold: u64,
    handler: Option<Function>,
    arg: *mut c_void,
    cpus: *const u32,
    nr_cpus: usize,
    pid: i32,
    max_threads: u32,
    signal: i32,
    eventfd: i32,
    ring_size: u32,
    watermark: u32,
    latency_ms: u64,
    within: *const CRegions,
    signal_id: i32,
    backend: u32,
}

/// # Safety
///
/// `attr` is null or points to a `struct perf_event_attr`.
unsafe fn read_attr(attr: *const Attr) -> Result<(Event, u64)> {
    // SAFETY: an attr that is there starts with its type and its size.
    let size = match unsafe { attr.as_ref() }.map(|attr| attr.size) {
        None => return Err(invalid("the attr is NULL", "pass a struct perf_event_attr")),
        Some(0) => ATTR_SIZE_IF_UNSET,
        Some(size @ 64..=4096) => size as usize,
        Some(_) => {
            return Err(invalid(
                "attr.size is wrong",
                "set it to the struct's sizeof, or to 0",
            ))
        }
    };
    // SAFETY: the struct has that size, and no padding.
    event_from_attr(unsafe { slice::from_raw_parts(attr.cast(), size) })
}

/// # Safety
///
/// `names` is null or a string.
unsafe fn read_names(names: *const c_char) -> Result<Vec<Event>> {
    // SAFETY: it is null or a string, and is parsed before this returns.
    unsafe { text(names) }.map_or(Ok(Vec::new()), |names| Event::parse_list(&names))
}

/// Each method needs the options' pointers to be null or valid.
impl Options {
    unsafe fn target(&self) -> Result<Target> {
        // A negative pid becomes one that cannot exist.
        Ok(match (self.scope, self.pid as u32, self.nr_cpus) {
            (SCOPE_PROCESS, 0, 0) => Target::CurrentProcess,
            (SCOPE_PROCESS, pid, 0) => Target::Process(pid),
            (SCOPE_THREAD, 0, 0) => Target::CurrentThread,
            (SCOPE_THREAD, tid, 0) => Target::Thread(tid),
            (SCOPE_CPUS, 0, 1..=0x10000) if !self.cpus.is_null() => {
                // SAFETY: `cpus` is not null, and so points to `nr_cpus` numbers.
                Target::Cpus(unsafe { slice::from_raw_parts(self.cpus, self.nr_cpus) }.to_vec())
            }
            (SCOPE_ALL_CPUS, 0, 0) => Target::AllCpus,
            _ => return Err(invalid(
                "scope, pid and cpus do not agree",
                "set pid only for a process or a thread, and cpus only for PMU_NOTIFY_SCOPE_CPUS",
            )),
        })
    }

    /// A builder with the events.
    unsafe fn events(&self) -> Result<Builder> {
        // SAFETY: the pointers are null or valid, and this one is to a string.
        let (mut events, mut period) = (unsafe { read_names(self.events) }?, self.period);
        if !self.attr.is_null() {
            // SAFETY: the pointers are null or valid, and this one is to an attr.
            let (first, its_period) = unsafe { read_attr(self.attr) }?;
            events.insert(0, first);
            period = if period == 0 { its_period } else { period };
        }
        let samples = !matches!(self.mode, MODE_COUNT | MODE_REGIONS);
        if !samples && period != 0 {
            return Err(invalid(
                "there is a period, but no mode of delivery",
                "set the mode",
            ));
        }
        if self.alarm_threshold != 0 && events.len() < 2 {
            return Err(invalid(
                "an alarm needs two events",
                "name the window's event, and then the one to watch",
            ));
        }
        Ok(events.into_iter().enumerate().fold(
            Builder::new(),
            |builder, (index, event)| match index {
                0 if samples => builder.sample(event, period),
                1 if self.alarm_threshold != 0 => builder.alarm(event, self.alarm_threshold),
                _ => builder.count(event),
            },
        ))
    }

    /// Refuses what would otherwise be ignored.
    fn check(&self) -> Result<()> {
        let rings = matches!(self.mode, MODE_BATCHED | MODE_POLL | MODE_REGIONS);
        let unused = [
            ("flags", self.flags & !KNOWN_FLAGS != 0),
            (
                "flags",
                self.flags & WITH_THREAD_STACK != 0 && self.mode != MODE_IMMEDIATE,
            ),
            (
                "handler",
                self.handler.is_some() && !matches!(self.mode, MODE_IMMEDIATE | MODE_BATCHED),
            ),
            (
                "signal",
                self.signal != 0 && !matches!(self.mode, MODE_IMMEDIATE | MODE_SIGNAL),
            ),
            ("signal_id", self.signal_id != 0 && self.mode != MODE_SIGNAL),
            (
                "eventfd",
                self.eventfd != 0 && self.flags & WITH_EVENTFD == 0,
            ),
            ("watermark", self.watermark != 0 && !rings),
            ("ring_size", self.ring_size != 0 && !rings),
            (
                "latency_ms",
                self.latency_ms != 0 && self.mode != MODE_BATCHED,
            ),
        ];
        match unused.iter().find(|(_, set)| *set) {
            Some((name, _)) => Err(invalid(
                format!("options.{name} has a value that means nothing here"),
                "check the mode and the flags",
            )),
            None => Ok(()),
        }
    }

    unsafe fn builder(&self) -> Result<Builder> {
        self.check()?;
        let with = |flag| self.flags & flag != 0;
        // SAFETY: both need only that the pointers are null or valid, as this does.
        let mut builder = unsafe { self.events()?.target(self.target()?) }
            .children(with(WITH_CHILDREN))
            .time(with(WITH_TIME))
            .addr(with(WITH_ADDR))
            .values(with(WITH_VALUES))
            .kernel_stack(with(WITH_KERNEL_STACK))
            .user_stack(with(WITH_USER_STACK))
            .thread_stack(with(WITH_THREAD_STACK))
            .max_threads(self.max_threads);
        builder = match self.backend {
            BACKEND_ANY => builder,
            BACKEND_MODULE => builder.backend(BackendKind::Module),
            BACKEND_PERF => builder.backend(BackendKind::Perf),
            _ => {
                return Err(invalid(
                    "options.backend is unknown",
                    "use one of PMU_NOTIFY_BACKEND_*",
                ))
            }
        };
        if self.ring_size != 0 {
            builder = builder.ring_size(self.ring_size);
        }
        if self.watermark != 0 {
            builder = builder.watermark(self.watermark);
        }
        if self.latency_ms != 0 {
            builder = builder.latency(Duration::from_millis(self.latency_ms));
        }
        if self.signal != 0 {
            builder = builder.signal(self.signal);
        }
        if !self.within.is_null() {
            // SAFETY: the pointers are null or valid, and this one is to a sized struct.
            builder = builder.within(unsafe { read_regions(self.within) }?);
        }
        if with(WITH_EVENTFD) {
            // SAFETY: it is not -1, and is only duplicated, which fails if it is not open.
            let borrow = |fd| unsafe { BorrowedFd::borrow_raw(fd) };
            let fd = Some(self.eventfd).filter(|&fd| fd >= 0).map(borrow);
            let copy = fd.and_then(|fd| fd.try_clone_to_owned().ok());
            builder = builder.eventfd(copy.ok_or_else(|| {
                invalid(
                    "options.eventfd cannot be duplicated",
                    "pass an open eventfd",
                )
            })?);
        }
        Ok(builder)
    }

    unsafe fn open(&self) -> Result<Monitor> {
        // SAFETY: the pointers are null or valid; the handler's are so until it is unregistered.
        let (builder, handler) = unsafe { (self.builder()?, Handler::new(self.handler, self.arg)) };
        match self.mode {
            MODE_COUNT | MODE_POLL => builder.open(),
            MODE_REGIONS if self.ring_size == 0 => builder.ring_size(DEFAULT_RING_SIZE).open(),
            MODE_REGIONS => builder.open(),
            MODE_KERNEL => builder.open_for_kernel(),
            MODE_SIGNAL => builder.open_signalling(self.signal, self.signal_id),
            MODE_COUNT_ONLY => builder.open_count_only(),
            MODE_IMMEDIATE => immediate(&builder, handler?),
            MODE_BATCHED => {
                let handler = handler?;
                open_batched_for_c(
                    &builder,
                    #[inline(always)]
                    move |record| handler.record(record),
                )
            }
            _ => Err(invalid(
                "options.mode is unknown",
                "use one of PMU_NOTIFY_MODE_*",
            )),
        }
    }
}

fn immediate(builder: &Builder, handler: Handler) -> Result<Monitor> {
    // SAFETY: the header asks the same of a C handler, and `notify` only fills in a struct.
    unsafe { builder.open_immediate(move |notification| handler.notify(notification)) }
}

fn register(event: Event, period: u64, handler: Handler) -> Result<Monitor> {
    let monitor = immediate(&Builder::new().sample(event, period), handler)?;
    monitor.start()?;
    Ok(monitor)
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_register(
    attr: *const Attr,
    handler: Option<Function>,
    arg: *mut c_void,
) -> Handle {
    guard_open(|| {
        // SAFETY: by the header, `attr` is null or an attr, and the handler outlasts the monitor.
        let ((event, period), handler) = unsafe { (read_attr(attr)?, Handler::new(handler, arg)?) };
        register(event, period, handler)
    })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_register_event(
    name: *const c_char,
    period: u64,
    handler: Option<Function>,
    arg: *mut c_void,
) -> Handle {
    guard_open(|| {
        // SAFETY: by the header, `name` is null or a string, and the handler outlasts the monitor.
        let (events, handler) = unsafe { (read_names(name)?, Handler::new(handler, arg)?) };
        let [event] = <[Event; 1]>::try_from(events)
            .map_err(|_| invalid("this call takes one event", "register each on its own"))?;
        register(event, period, handler)
    })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_open(options: *const Options) -> Handle {
    // SAFETY: the header has the caller pass null, or a sized struct with valid pointers.
    guard_open(|| unsafe { read_sized(options, "options", offset_of!(Options, within))?.open() })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_unregister(handle: Handle) -> c_int {
    guard(-1, || {
        // SAFETY: the header has the caller pass null, or a monitor that it never uses again.
        close(ManuallyDrop::into_inner(unsafe { monitor(handle) }?)).map(|()| 0)
    })
}
