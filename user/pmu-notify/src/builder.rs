// SPDX-License-Identifier: MIT OR Apache-2.0

//! Describing a monitor, and opening it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::batched::{Source, Worker};
use crate::device::Device;
use crate::error::invalid;
use crate::fork::Owner;
use crate::immediate::Registration;
use crate::layout::Layout;
use crate::monitor::{free_deferred, Delivery, Inner};
use crate::rings::Rings;
use crate::{abi, reasons, Event, Monitor, Notification, Record, Result, Target};

const DEFAULT_RING_SIZE: u32 = 256 << 10;
/// The default shrinks as far as this to fit under `RLIMIT_MEMLOCK`.
const SMALLEST_DEFAULT_RING: u32 = 4 << 10;
const DEFAULT_LATENCY: Duration = Duration::from_millis(100);

/// What the module is asked to do at an overflow.
#[derive(Clone, Copy)]
enum Mode {
    Count,
    Rings,
    CountOnly,
    Kernel,
    Signal { signal: i32, id: i32 },
}

/// The description of a [`Monitor`]. Events are numbered from 0, in the order given.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    /// Each event, with its period if it has one.
    events: Vec<(Event, Option<u64>)>,
    target: Target,
    children: bool,
    max_threads: u32,
    ring_size: Option<u32>,
    watermark: Option<u32>,
    fields: u32,
    untimed: bool,
    latency: Option<Duration>,
    signal: Option<i32>,
    eventfd: Option<Arc<OwnedFd>>,
    /// The event and its threshold.
    alarm: Option<(usize, u64)>,
    /// Whether an event that is refused is not tried in another form.
    literal: bool,
}

impl Builder {
    /// A monitor of this process, with no events yet.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn literal(mut self) -> Self {
        self.literal = true;
        self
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
        self.alarm = Some((self.events.len(), threshold));
        self.count(event)
    }

    /// Chooses whose events to count. The default is [`Target::CurrentProcess`].
    pub fn target(mut self, target: Target) -> Self {
        self.target = target;
        self
    }

    /// For a process, also follows the processes that it creates later.
    pub fn children(mut self, follow: bool) -> Self {
        self.children = follow;
        self
    }

    /// For a process, makes room for this many live threads. The default is 4096.
    pub fn max_threads(mut self, threads: u32) -> Self {
        self.max_threads = threads;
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
        self.watermark = Some(bytes);
        self
    }

    /// Records each sample's time, as by default. Samples are cheaper without.
    pub fn time(mut self, record: bool) -> Self {
        self.untimed = !record;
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
        self.fields = self.fields & !field | if record { field } else { 0 };
        self
    }

    /// Sets how long a record may wait for a batched handler. The default is 100 ms.
    pub fn latency(mut self, limit: Duration) -> Self {
        self.latency = Some(limit);
        self
    }

    /// Chooses the signal for an immediate handler. The default is a free real-time signal.
    ///
    /// A handler that the program has installed for it by then keeps getting its own signals.
    pub fn signal(mut self, signal: i32) -> Self {
        self.signal = Some(signal);
        self
    }

    /// Also adds 1 to this eventfd at each wake-up.
    pub fn eventfd(mut self, eventfd: OwnedFd) -> Self {
        self.eventfd = Some(Arc::new(eventfd));
        self
    }

    /// Opens a monitor that the caller reads.
    ///
    /// If an event has a period, or a ring's size is set, it has rings: use [`Monitor::wait`] or
    /// its descriptor, and [`Monitor::drain`].
    pub fn open(&self) -> Result<Monitor> {
        let rings = self.ring_size.is_some() || self.has_period();
        let (mut inner, rings) = self.configure(
            self.layout()?,
            if rings { Mode::Rings } else { Mode::Count },
        )?;
        inner.delivery = rings.map_or(Delivery::Nothing, |rings| {
            Delivery::Rings(Mutex::new(rings))
        });
        Ok(Monitor::new(inner))
    }

    /// Opens a monitor with no rings, which becomes readable at each overflow.
    ///
    /// [`Monitor::take_overflows`] says how many there were.
    pub fn open_count_only(&self) -> Result<Monitor> {
        let (mut inner, _) = self.configure(self.layout()?, Mode::CountOnly)?;
        inner.delivery = Delivery::CountOnly;
        Ok(Monitor::new(inner))
    }

    /// Opens a monitor whose records all go to `handler`, many for each wake-up.
    ///
    /// The handler runs on a thread of the library's, where it may allocate, lock and print. If the
    /// target is this process, that thread is left out of it.
    pub fn open_batched(
        &self,
        handler: impl FnMut(Record<'_>) + Send + 'static,
    ) -> Result<Monitor> {
        let latency = self.latency.unwrap_or(DEFAULT_LATENCY);
        if latency.is_zero() {
            return Err(invalid(
                "the latency is 0",
                "set the watermark to 0 to hear of each record at once",
            ));
        }
        if self.ring_size.is_none() {
            self.need_period()?;
        }
        let (mut inner, rings) = self.configure(self.layout()?, Mode::Rings)?;
        let source = Source {
            device: inner.device.clone(),
            layout: inner.layout.clone(),
            rings: rings
                .ok_or_else(|| reasons::explain(abi::PMU_NOTIFY_REASON_RING_SIZE, libc::EINVAL))?,
            // A watermark of one byte or none lets no record wait.
            latency: Some(latency).filter(|_| self.watermark.is_none_or(|bytes| bytes > 1)),
            must_leave: self.target.is_this_process(),
        };
        inner.delivery = Delivery::Batched(Worker::spawn(source, handler)?);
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
    /// - It must return.
    /// - Of a monitor that is not batched, it may call `start`, `stop`, `read`, `reset`, `set_budget`,
    ///   `set_period` and `stats`, and it may drop one. A drop waits for that monitor's handler on
    ///   other threads, so two handlers must not drop each other's monitors.
    pub unsafe fn open_immediate(
        &self,
        handler: impl Fn(&Notification<'_>) + Send + Sync + 'static,
    ) -> Result<Monitor> {
        let layout = self.layout()?;
        let registration = Registration::new(self.signal, layout.clone(), handler)?;
        let mode = Mode::Signal {
            signal: registration.signal,
            id: registration.id as i32,
        };
        let (mut inner, _) = self.configure(layout, mode)?;
        inner.delivery = Delivery::Immediate(registration);
        Ok(Monitor::new(inner))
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
        Ok(Monitor::new(
            self.configure(self.layout()?, Mode::Signal { signal, id })?
                .0,
        ))
    }

    /// Opens a monitor whose overflows go to the handler that a kernel module sets.
    ///
    /// The target must be CPUs. The module finds the monitor through [`Monitor::set_name`].
    pub fn open_for_kernel(&self) -> Result<Monitor> {
        Ok(Monitor::new(
            self.configure(self.layout()?, Mode::Kernel)?.0,
        ))
    }

    fn has_period(&self) -> bool {
        self.events.iter().any(|(_, period)| period.is_some())
    }

    fn need_period(&self) -> Result<()> {
        if self.has_period() {
            return Ok(());
        }
        Err(reasons::explain(
            abi::PMU_NOTIFY_REASON_NO_PERIOD,
            libc::EINVAL,
        ))
    }

    fn layout(&self) -> Result<Arc<Layout>> {
        free_deferred();
        Layout::new(self.events.iter().map(|(event, _)| event)).map(Arc::new)
    }

    /// Everything but the events and the CPUs, which need memory of their own.
    fn config(&self, layout: &Layout, mode: Mode) -> Result<abi::pmu_notify_config> {
        let mut config = abi::pmu_notify_config {
            max_threads: self.max_threads,
            fields: self.fields,
            ..Default::default()
        };
        match mode {
            Mode::Count => config.delivery = abi::PMU_NOTIFY_DELIVERY_NONE,
            Mode::Rings if self.ring_size == Some(0) => {
                return Err(reasons::explain(
                    abi::PMU_NOTIFY_REASON_RING_SIZE,
                    libc::EINVAL,
                ))
            }
            Mode::Rings => config.ring_size = self.ring_size.unwrap_or(DEFAULT_RING_SIZE),
            Mode::CountOnly => self.need_period()?,
            Mode::Kernel => {
                self.need_period()?;
                config.delivery = abi::PMU_NOTIFY_DELIVERY_KERNEL;
            }
            Mode::Signal { signal, id } => {
                self.need_period()?;
                config.delivery = abi::PMU_NOTIFY_DELIVERY_SIGNAL;
                (config.signal, config.signal_id) = (signal, id);
            }
        }
        if let Some((event, threshold)) = self.alarm {
            if threshold == 0 {
                return Err(invalid("the alarm's threshold is 0", "choose 1 or more"));
            }
            if layout.events().any(|counters| counters.len() > 1) {
                return Err(invalid(
                    "an alarm cannot span the kinds of core of a hybrid CPU",
                    "name one PMU, as in cpu_core/instructions/",
                ));
            }
            (config.alarm_counter, config.alarm_threshold) = (event as u32, threshold);
        }
        config.eventfd = self
            .eventfd
            .as_ref()
            .map_or(0, |eventfd| eventfd.as_raw_fd());
        Ok(config)
    }

    fn configure(&self, layout: Arc<Layout>, mode: Mode) -> Result<(Inner, Option<Rings>)> {
        let mut config = self.config(&layout, mode)?;
        let mut counters = Vec::new();
        for (event, period) in &self.events {
            let period = match *period {
                Some(0) => event.encodings()[0].shortest_period(),
                other => other.unwrap_or(0),
            };
            counters.extend(event.counters(period));
        }
        let (target, pid, cpus) = self.target.encode()?;
        (config.target, config.pid) = (target, pid);
        if !cpus.is_empty() {
            (config.cpus, config.cpus_size) = (cpus.as_ptr() as u64, cpus.len() as u32);
        }
        config.nr_events = counters.len() as u32;
        config.event_size = size_of::<abi::pmu_notify_event>() as u32;
        let flags = [
            (self.children, abi::PMU_NOTIFY_CONFIG_CHILDREN),
            (self.eventfd.is_some(), abi::PMU_NOTIFY_CONFIG_EVENTFD),
            (self.untimed, abi::PMU_NOTIFY_CONFIG_NO_STAMPS),
        ];
        let flags = flags.iter().map(|&(set, bit)| u32::from(set) * bit).sum();

        let owner = Owner::current()?;
        let device = Device::open()?;
        loop {
            config.events = counters.as_ptr() as u64;
            config.watermark = self.watermark.unwrap_or(config.ring_size / 2);
            let Err(refusal) = device.call(abi::PMU_NOTIFY_IOC_CONFIGURE, flags, &mut config)
            else {
                break;
            };
            // Where the caller left the choice to us, try the next best.
            let event = refusal.counter.map(|counter| layout.event_of(counter));
            let refused = refusal.counter.and_then(|at| counters.get_mut(at));
            if refused.zip(event).is_some_and(|(counter, event)| {
                !self.literal && self.events[event].0.fall_back(counter, refusal.reason)
            }) {
                continue;
            }
            match (refusal.reason, event) {
                (abi::PMU_NOTIFY_REASON_PERIOD_SHORT, Some(event))
                    if self.events[event].1 == Some(0) =>
                {
                    for counter in &mut counters[layout.counters_of(event)?] {
                        counter.period = counter.period.saturating_mul(2);
                    }
                }
                (abi::PMU_NOTIFY_REASON_MEMLOCK, _)
                    if self.ring_size.is_none()
                        && config.ring_size > SMALLEST_DEFAULT_RING
                        && config.ring_size / 4 >= self.watermark.unwrap_or(0) =>
                {
                    config.ring_size /= 2;
                }
                _ => return Err(layout.explain(refusal)),
            }
        }
        for (index, counter) in counters.iter().enumerate() {
            layout.set_period(index, counter.period);
        }
        let rings = Rings::map(&device, &config)?;
        let clock = rings.as_ref().map_or(libc::CLOCK_MONOTONIC, Rings::clock);
        Ok((
            Inner {
                device: Arc::new(device),
                layout,
                delivery: Delivery::Nothing,
                owner,
                clock,
            },
            rings,
        ))
    }
}
