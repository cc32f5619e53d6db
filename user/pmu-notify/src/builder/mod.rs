// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describing a monitor, and opening it.

mod opening;
mod trial;

pub use opening::DEFAULT_RING_SIZE;
pub use trial::Support;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use crate::abi;
use crate::backend::{BackendKind, Mode, Options, Target};
use crate::delivery::batched::{Exit, Source, Worker};
use crate::delivery::immediate::{Notification, Registration};
use crate::delivery::signals::Wish;
use crate::delivery::Delivery;
use crate::error::{invalid, Result};
use crate::event::Event;
use crate::monitor::Monitor;
use crate::record::Record;
use crate::region::Regions;
use opening::bad_ring_size;

const DEFAULT_LATENCY: Duration = Duration::from_millis(100);

/// The description of a [`Monitor`]. Events are numbered from 0, in the order given.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    /// Each event, with its period if it has one.
    events: Vec<(Event, Option<u64>)>,
    options: Options,
    ring_size: Option<u32>,
    latency: Option<Duration>,
    wish: Wish,
    within: Option<Regions>,
    backend: Option<BackendKind>,
    /// Whether an event that is refused is not tried in another form.
    literal: bool,
}

impl Builder {
    /// A monitor of this process, with no events yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event that is only counted.
    pub fn count(mut self, event: Event) -> Self {
        self.events.push((event.on_cores_that_have_it(), None));
        self
    }

    /// Adds an event that overflows every `period` events; 0 means as often as the hardware allows.
    pub fn sample(mut self, event: Event, period: u64) -> Self {
        self.events
            .push((event.on_cores_that_have_it(), Some(period)));
        self
    }

    /// Adds a counted event, and tells only of periods in which it rose by `threshold` or more.
    ///
    /// The one event with a period marks the windows. The target must be a thread or CPUs.
    pub fn alarm(mut self, event: Event, threshold: u64) -> Self {
        self.options.alarm = Some((self.events.len(), threshold));
        self.count(event)
    }

    /// Chooses whose events to count. The default is [`Target::CurrentProcess`].
    pub fn target(mut self, target: Target) -> Self {
        self.options.target = target;
        self
    }

    /// Insists on a back end, whatever `PMU_NOTIFY_BACKEND` says.
    ///
    /// By default a monitor gets the module, if that is there and allows it. A thread that only counts
    /// its own hardware events gets perf, if it can then read them with no system call.
    pub fn backend(mut self, kind: BackendKind) -> Self {
        self.backend = Some(kind);
        self
    }

    /// For a process, also follows the processes that it creates later.
    pub fn children(mut self, follow: bool) -> Self {
        self.options.children = follow;
        self
    }

    /// For a process, makes room for this many live threads. The default is 4096.
    pub fn max_threads(mut self, threads: u32) -> Self {
        self.options.max_threads = threads;
        self
    }

    /// Tells only of overflows that come while their task is inside one of these regions.
    ///
    /// The others count as [suppressed](crate::Stats::suppressed). The regions measure nothing:
    /// their [distributions](Monitor::distribution) have only passes and misses, under event 0.
    pub fn within(mut self, regions: Regions) -> Self {
        self.options.within = true;
        self.within = Some(regions);
        self
    }

    /// Sets the bytes in each ring, a power of two.
    ///
    /// The default is 256 KiB, or less if `RLIMIT_MEMLOCK` demands it.
    pub fn ring_size(mut self, bytes: u32) -> Self {
        self.ring_size = Some(bytes);
        self
    }

    /// Sets the bytes between wake-ups; 0 means every record. The default is half a ring.
    pub fn watermark(mut self, bytes: u32) -> Self {
        self.options.watermark = Some(bytes);
        self
    }

    /// Records each sample's time, as by default. Samples are cheaper without.
    pub fn time(mut self, record: bool) -> Self {
        self.options.no_sample_times = !record;
        self
    }

    /// Records each sample's data address.
    pub fn addr(self, record: bool) -> Self {
        self.field(abi::PMU_NOTIFY_FIELD_ADDR, record)
    }

    /// Records every event's total in each sample. The target must be a thread or CPUs.
    pub fn values(self, record: bool) -> Self {
        self.field(abi::PMU_NOTIFY_FIELD_VALUES, record)
    }

    /// Records each sample's kernel stack.
    pub fn kernel_stack(self, record: bool) -> Self {
        self.field(abi::PMU_NOTIFY_FIELD_KERNEL_STACK, record)
    }

    /// Records each sample's user stack, by following frame pointers.
    pub fn user_stack(self, record: bool) -> Self {
        self.field(abi::PMU_NOTIFY_FIELD_USER_STACK, record)
    }

    fn field(mut self, field: u32, record: bool) -> Self {
        self.options.fields = self.options.fields & !field | if record { field } else { 0 };
        self
    }

    /// Sets how long a record may wait for a batched handler. The default is 100 ms.
    pub fn latency(mut self, limit: Duration) -> Self {
        self.latency = Some(limit);
        self
    }

    /// Chooses the signal for an immediate handler. The default is a free real-time signal or,
    /// without the module, SIGTRAP.
    ///
    /// A handler that the program has installed for it by then keeps getting its own signals.
    pub fn signal(mut self, signal: i32) -> Self {
        self.wish.signal = Some(signal);
        self
    }

    /// Runs an immediate handler on the stack that it interrupts, as one that switches context needs.
    ///
    /// By default it runs on the thread's alternate signal stack, if there is one. Each thread of
    /// `std` has one, with only a few KiB to spare.
    pub fn thread_stack(mut self, stay: bool) -> Self {
        self.wish.thread_stack = stay;
        self
    }

    /// Also adds 1 to this eventfd at each wake-up.
    pub fn eventfd(mut self, eventfd: OwnedFd) -> Self {
        self.options.eventfd = Some(Arc::new(eventfd));
        self
    }

    /// Opens a monitor that the caller reads.
    ///
    /// If an event has a period, or a ring's size is set, it has rings: use [`Monitor::wait`] or
    /// its descriptor, and [`Monitor::drain`].
    pub fn open(&self) -> Result<Monitor> {
        match self.ring_size.is_some() || self.has_period() {
            true => self.open_as(self.rings()),
            false => self.open_as(Mode::Count),
        }
    }

    /// Opens a monitor with no rings, which becomes readable at each overflow.
    ///
    /// [`Monitor::take_overflows`] says how many there were.
    pub fn open_count_only(&self) -> Result<Monitor> {
        self.open_as(Mode::CountOnly)
    }

    /// Opens a monitor whose records all go to `handler`, many for each wake-up.
    ///
    /// The handler runs on a thread of the library's, where it may allocate, lock and print. If the
    /// target is this process, that thread is left out of it.
    pub fn open_batched(
        &self,
        handler: impl FnMut(Record<'_>) + Send + 'static,
    ) -> Result<Monitor> {
        self.batch(Exit::Panic, handler)
    }

    fn batch(
        &self,
        exit: Exit,
        handler: impl FnMut(Record<'_>) + Send + 'static,
    ) -> Result<Monitor> {
        let latency = self.latency.unwrap_or(DEFAULT_LATENCY);
        if latency.is_zero() {
            return Err(invalid(
                "the latency is 0",
                "set the watermark to 0 to hear of each record at once",
            ));
        }
        let (mut inner, rings) = self.configure(self.choice()?, self.layout()?, self.rings())?;
        let source = Source {
            backend: inner.backend.clone(),
            layout: inner.layout.clone(),
            rings: rings.ok_or_else(bad_ring_size)?,
            // A watermark of one byte or none lets no record wait.
            latency: Some(latency).filter(|_| !matches!(self.options.watermark, Some(0 | 1))),
            must_leave: self.options.target.is_this_process(),
        };
        inner.delivery = Delivery::Batched(Worker::spawn(source, exit, handler)?);
        Ok(Monitor::new(inner))
    }

    /// Opens a monitor that runs `handler` at once, on the thread that caused the overflow.
    ///
    /// The target must be this process or one of its threads. `errno` is preserved, and system
    /// calls restart as under `SA_RESTART`.
    ///
    /// # Safety
    ///
    /// The handler runs in a signal handler, between any two instructions of its thread.
    ///
    /// - It must be async-signal-safe: no allocation, no lock, no `println!`, no thread-local
    ///   variable and no panic.
    /// - It may leave by `siglongjmp`, or switch context with [`thread_stack`](Self::thread_stack).
    ///   A drop waits for no call whose thread has unblocked the signal, and leaks the handler.
    /// - Of a monitor that is not batched, it may call `start`, `stop`, `read`, `reset`, `set_budget`,
    ///   `set_period` and `stats`, and it may drop one. A drop waits for that monitor's handler on
    ///   other threads, so two handlers must not drop each other's monitors.
    pub unsafe fn open_immediate(
        &self,
        handler: impl Fn(&Notification<'_>) + Send + Sync + 'static,
    ) -> Result<Monitor> {
        let (choice, layout) = (self.choice()?, self.layout()?);
        let in_trap = self
            .wish
            .signal
            .is_none_or(|signal| signal == libc::SIGTRAP);
        if choice.device.is_none() && in_trap && !self.wish.thread_stack {
            return self.open_in_traps(choice, layout, handler);
        }
        let handler = Registration::new(self.wish, layout.clone(), handler)?;
        self.open_sending(
            choice,
            layout,
            (handler.signal, handler.id as i32),
            Some(handler),
        )
    }

    /// Opens a monitor that sends `signal` to the thread that caused the overflow.
    ///
    /// Catching it is up to the program. `id` comes back in `si_timerid`; negative ones are the
    /// library's own.
    pub fn open_signalling(&self, signal: i32, id: i32) -> Result<Monitor> {
        if id < 0 {
            return Err(invalid(
                "negative signal ids are kept for immediate handlers",
                "choose 0 or more",
            ));
        }
        self.open_sending(self.choice()?, self.layout()?, (signal, id), None)
    }

    /// Opens a monitor whose overflows go to the handler that a kernel module sets.
    ///
    /// The target must be CPUs. The module finds the monitor through [`Monitor::set_name`].
    pub fn open_for_kernel(&self) -> Result<Monitor> {
        self.open_as(Mode::Kernel)
    }
}

/// Like [`Builder::open_batched`], for a handler that never panics but may call `pthread_exit`.
pub fn open_batched_for_c(
    builder: &Builder,
    handler: impl FnMut(Record<'_>) + Send + 'static,
) -> Result<Monitor> {
    builder.batch(Exit::Foreign, handler)
}
