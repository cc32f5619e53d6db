// SPDX-License-Identifier: GPL-2.0

//! A counter, and its overflow callback.
//!
//! As in the lockup watchdog, the callback may run in an NMI: it takes no lock, allocates nothing
//! and cannot panic. All the events of a counter, on every thread and CPU, share one `Counter`, and
//! each writes only its own lane of it.

use crate::{
    abi::{self, pmu_notify_stats},
    common::ring::Outcome,
    config::{
        event::{Kind, Spec},
        Config,
    },
    counter::{
        alarm::Alarm,
        gaps::Gaps,
        parts::Parts,
        totals::{Evicted, Throttled},
    },
    delivery::{
        budget::Budget,
        handler::{HandlerSlot, Notice},
        rings::Ring,
        sample::{Hit, Sampler},
        signaller::Signaller,
        waker::Waker,
    },
    support::accumulate,
    sys::{self, Instance, IrqOff, Overflow},
};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

// The states of the gate.
const CLOSED: u32 = 0;
/// Open, and an ordinary overflow needs only a plain sample.
const PLAIN: u32 = 1;
/// The same, with the time.
const STAMPED: u32 = 2;
/// Open, and an ordinary overflow needs only a signal.
const SIGNAL: u32 = 3;
const OPEN: u32 = 4;

/// What became of the overflows in one lane. Aligned, because each CPU writes its own.
#[derive(Default)]
#[repr(C, align(64))]
struct Lane {
    /// Delivered by a short path, and in no other tally.
    ordinary: AtomicU64,
    overflows: AtomicU64,
    /// Put in the ring or, without one, in `unread`.
    stored: AtomicU64,
    ring: Option<Arc<Ring>>,
    dropped: AtomicU64,
    unread: AtomicU64,
    suppressed: AtomicU64,
    /// Alarm windows that could not be judged.
    blind: AtomicU64,
    throttled: AtomicU64,
    /// When it was last throttled, and how many periods it then had to sit out.
    throttled_at: AtomicU64,
    penalty: AtomicU64,
}

#[inline(always)]
fn count(tally: &AtomicU64) {
    tally.fetch_add(1, Relaxed);
}

pub(crate) struct Counter {
    /// Inherited events cannot be disabled, so the callback has a gate of its own.
    gate: AtomicU32,
    /// The flags of an overflow that need attention.
    unusual: u32,
    /// Turns a CPU into its lane.
    lane_mask: u32,
    period: AtomicU64,
    /// Empty if it only counts.
    lanes: KVVec<Lane>,
    sampler: Sampler,
    has_rings: bool,
    needs_limiter: bool,
    is_unthrottled: bool,
    alarm: Option<Alarm>,
    budget: Arc<Budget>,
    waker: Arc<Waker>,
    signaller: Option<Signaller>,
    throttled: Arc<Throttled>,
    evicted: Arc<Evicted>,
    epoch: Arc<AtomicU64>,
    gaps: Gaps,
    index: usize,
    handler: Option<Arc<HandlerSlot>>,
}

impl Counter {
    pub(crate) fn new(spec: &Spec, index: usize, config: &Config, parts: &Parts) -> Result<Self> {
        let overflows = spec.period() != 0;
        let lanes = if overflows { config.target.lanes() } else { 0 };
        let flags = if spec.is_exact() {
            abi::PMU_NOTIFY_SAMPLE_EXACT
        } else {
            0
        };

        let mut unusual = abi::PMU_NOTIFY_SAMPLE_THROTTLED | Overflow::RESUMED;
        if spec.excludes_kernel() {
            unusual |= abi::PMU_NOTIFY_SAMPLE_KERNEL;
        }
        if parts.threads.is_some() {
            unusual |= Overflow::EXITING;
        }
        if spec.sees_guests() {
            unusual |= Overflow::IN_GUEST;
        }
        let needs_limiter = Overflow::IGNORES_THROTTLING && spec.kind() == Kind::Hardware;

        let signaller = match (config.delivery.signal(), &parts.threads) {
            (Some(signal), Some(threads)) if overflows => {
                let signal = signal.for_counter(index as u16);
                Some(Signaller::new(
                    signal,
                    flags,
                    spec.kind(),
                    lanes,
                    threads,
                    &parts.budget,
                )?)
            }
            _ => None,
        };
        Ok(Self {
            gate: AtomicU32::new(CLOSED),
            unusual,
            lane_mask: if config.target.is_thread() {
                0
            } else {
                u32::MAX
            },
            period: AtomicU64::new(spec.period()),
            lanes: sys::table(lanes, |lane| {
                let ring = parts
                    .rings
                    .as_ref()
                    .and_then(|rings| rings.of_lane(lane))
                    .cloned();
                Ok(Lane {
                    ring,
                    ..Lane::default()
                })
            })?,
            sampler: Sampler::new(config, index as u16, flags, &parts.peeks),
            has_rings: parts.rings.is_some(),
            needs_limiter,
            is_unthrottled: !matches!(spec.kind(), Kind::Hardware | Kind::Clock),
            alarm: if overflows {
                Alarm::new(config, index, &parts.peeks)?
            } else {
                None
            },
            budget: parts.budget.clone(),
            waker: parts.waker.clone(),
            signaller,
            throttled: parts.throttled.clone(),
            evicted: parts.evicted.clone(),
            epoch: parts.epoch.clone(),
            gaps: Gaps::new(needs_limiter),
            index,
            handler: parts.handler.clone(),
        })
    }

    /// The overflow callback. Each way through it is a function of its own, so that none pays for
    /// the registers that another needs.
    #[inline(always)]
    pub(crate) fn overflow(&self, overflow: &Overflow, irq_off: &IrqOff) {
        match self.gate.load(Relaxed) {
            PLAIN => self.record(overflow, 0, irq_off),
            SIGNAL => self.signal(overflow, irq_off),
            STAMPED => self.record_with_time(overflow, irq_off),
            _ => self.overflow_in_full(overflow, irq_off),
        }
    }

    #[inline(always)]
    fn lane(&self, overflow: &Overflow) -> Option<&Lane> {
        self.lanes.get((overflow.cpu & self.lane_mask) as usize)
    }

    #[inline(never)]
    fn record_with_time(&self, overflow: &Overflow, irq_off: &IrqOff) {
        self.record(overflow, sys::now(), irq_off);
    }

    #[inline(always)]
    fn record(&self, overflow: &Overflow, time: u64, irq_off: &IrqOff) {
        let Some(lane) = self.lane(overflow) else {
            return;
        };
        let ordinary = overflow.flags & (self.unusual | Overflow::PRIVATE) == 0;
        let (Some(ring), true) = (&lane.ring, ordinary) else {
            return self.overflow_in_full(overflow, irq_off);
        };
        let period = self.period.load(Relaxed);
        let outcome = ring.try_write(&self.sampler.plain(overflow, period, time), irq_off);
        if outcome.written {
            count(&lane.ordinary);
        }
        if outcome.wake || !outcome.written {
            self.conclude(overflow, ring, outcome, irq_off);
        }
    }

    #[cold]
    #[inline(never)]
    fn conclude(&self, overflow: &Overflow, ring: &Ring, outcome: Outcome, irq_off: &IrqOff) {
        if !ring.conclude(outcome) {
            self.overflow_in_full(overflow, irq_off);
        }
    }

    #[inline(never)]
    fn signal(&self, overflow: &Overflow, irq_off: &IrqOff) {
        let ordinary = overflow.flags & !abi::PMU_NOTIFY_SAMPLE_EXACT == 0;
        match (self.lane(overflow), &self.signaller) {
            (Some(lane), Some(signaller)) if ordinary && signaller.notify_at_once(overflow) => {
                count(&lane.ordinary)
            }
            _ => self.overflow_in_full(overflow, irq_off),
        }
    }

    #[inline(never)]
    fn overflow_in_full(&self, overflow: &Overflow, irq_off: &IrqOff) {
        let index = (overflow.cpu & self.lane_mask) as usize;
        let Some(lane) = self.lanes.get(index) else {
            return;
        };
        let mut hit = Hit {
            ip: overflow.ip,
            flags: overflow.flags & !Overflow::PRIVATE,
            lane: index,
        };
        let heard = overflow.flags & self.unusual == 0 || self.attend(lane, overflow, &mut hit);
        let period = self.period.load(Relaxed);
        if !heard || self.gate.load(Relaxed) == CLOSED {
            return self.gaps.retire(overflow.instance(), period, 1);
        }

        let fires = match &self.alarm {
            Some(alarm) => alarm.close_window(hit.lane, period, irq_off),
            None => Some(true),
        };
        if fires.is_none() {
            count(&lane.overflows);
            return count(&lane.blind);
        }
        if fires == Some(false) || !self.budget.take() {
            return count(&lane.suppressed);
        }

        count(&lane.overflows);
        if let Some(ring) = &lane.ring {
            let written = self.sampler.write(ring, hit, period, overflow, irq_off);
            count(if written { &lane.stored } else { &lane.dropped });
        }
        if let Some(signaller) = &self.signaller {
            signaller.notify(overflow, hit);
        } else if let Some(handler) = &self.handler {
            let told = handler.tell(&Notice::new(self.index as u32, overflow, hit), irq_off);
            count(if told { &lane.stored } else { &lane.dropped });
        } else if !self.has_rings {
            count(&lane.stored);
            // A wake-up may itself cause such an event, and nothing would throttle that loop.
            let may_be_ours = self.is_unthrottled && overflow.in_kernel();
            if lane.unread.fetch_add(1, Relaxed) == 0 || !may_be_ours {
                self.waker.wake(hit.lane);
            }
        }
    }

    /// Deals with the unusual flags. Returns false if the overflow is to be ignored.
    #[cold]
    fn attend(&self, lane: &Lane, overflow: &Overflow, hit: &mut Hit) -> bool {
        let flags = overflow.flags & self.unusual;
        if flags & Overflow::RESUMED != 0 {
            self.gaps.end_pause(overflow.instance());
        }
        if flags & abi::PMU_NOTIFY_SAMPLE_THROTTLED != 0 {
            self.gaps.begin_pause(overflow.instance());
            count(&lane.throttled);
            self.throttled.add(self.index);
            count(&self.epoch);
            if self.needs_limiter {
                self.limit(lane, overflow);
            }
        }
        if flags & Overflow::IN_GUEST != 0 {
            // The registers are those of the host's way out of the guest.
            hit.move_to(None);
            hit.flags |= abi::PMU_NOTIFY_SAMPLE_GUEST;
        } else if flags & abi::PMU_NOTIFY_SAMPLE_KERNEL != 0 {
            // The interrupt skidded into the kernel. Where the task left user mode is as close to
            // the event, and is no secret.
            hit.move_to(overflow.user_ip());
        }
        // Nothing may follow a hang-up.
        flags & Overflow::EXITING == 0
    }

    /// Throttles where the driver does not: sits out more periods each time that it recurs soon.
    fn limit(&self, lane: &Lane, overflow: &Overflow) {
        const RECURS_WITHIN_TICKS: u64 = 2;
        const LEAST: u64 = 64;
        const MOST_EVENTS: u64 = 1 << 32;

        let now = sys::ticks();
        let recurs = now.wrapping_sub(lane.throttled_at.swap(now, Relaxed)) <= RECURS_WITHIN_TICKS;
        let last = if recurs {
            lane.penalty.load(Relaxed)
        } else {
            0
        };
        let penalty = last.saturating_mul(4).max(LEAST);
        lane.penalty.store(penalty, Relaxed);
        overflow.postpone(
            penalty
                .saturating_mul(self.period.load(Relaxed))
                .min(MOST_EVENTS),
        );
    }

    /// Lets overflows through. Call it again when the budget has changed.
    pub(crate) fn open(&self) {
        let gate = match &self.signaller {
            _ if self.alarm.is_some() || self.budget.is_limited() => OPEN,
            Some(signaller) if signaller.is_plain() && !self.has_rings => SIGNAL,
            None if self.sampler.is_plain() && self.sampler.is_stamped() => STAMPED,
            None if self.sampler.is_plain() => PLAIN,
            _ => OPEN,
        };
        self.gate.store(gate, Relaxed);
    }

    pub(crate) fn close(&self) {
        self.gate.store(CLOSED, Relaxed);
    }

    /// 0 if it only counts.
    pub(crate) fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }

    /// Keeps what perf forgets about a thread's event when the thread leaves, or `execs`.
    pub(crate) fn part_with(&self, instance: Instance<'_>, execs: bool) {
        let hears_no_more = match execs {
            true => self.signaller.is_some(),
            false => self.unusual & Overflow::EXITING != 0,
        };
        if hears_no_more {
            self.gaps.retire(instance, self.period(), 0);
        }
        if instance.is_evicted() {
            self.evicted.add(self.index);
        }
    }

    pub(crate) fn gaps(&self) -> &Gaps {
        &self.gaps
    }

    pub(crate) fn set_period(&self, period: u64) {
        self.period.store(period, Relaxed);
    }

    pub(crate) fn alarm(&self) -> Option<&Alarm> {
        self.alarm.as_ref()
    }

    pub(crate) fn signaller(&self) -> Option<&Signaller> {
        self.signaller.as_ref()
    }

    /// Whether its overflows are counted for `read`, having neither a ring nor a signal.
    pub(crate) fn is_count_only(&self) -> bool {
        !self.lanes.is_empty()
            && !self.has_rings
            && self.signaller.is_none()
            && self.handler.is_none()
    }

    pub(crate) fn has_unread(&self) -> bool {
        self.lanes.iter().any(|lane| lane.unread.load(Relaxed) != 0)
    }

    pub(crate) fn take_unread(&self) -> u64 {
        let take = |sum: u64, lane: &Lane| sum.wrapping_add(lane.unread.swap(0, Relaxed));
        self.lanes.iter().fold(0, take)
    }

    /// Undoes `take_unread`.
    pub(crate) fn put_back_unread(&self, overflows: u64) {
        if let Some(lane) = self.lanes.first() {
            lane.unread.fetch_add(overflows, Relaxed);
            self.waker.wake(0);
        }
    }

    /// Adds its figures to `stats`. `periods` is how many its events have counted.
    pub(crate) fn add_to(&self, stats: &mut pmu_notify_stats, periods: u64) {
        let (mut callbacks, mut throttled) = (0, 0);
        for lane in self.lanes.iter() {
            accumulate(&mut callbacks, &lane.ordinary);
            accumulate(&mut stats.overflows, &lane.ordinary);
            accumulate(&mut stats.delivered, &lane.ordinary);
            accumulate(&mut callbacks, &lane.overflows);
            accumulate(&mut callbacks, &lane.suppressed);
            accumulate(&mut stats.overflows, &lane.overflows);
            accumulate(&mut stats.suppressed, &lane.suppressed);
            accumulate(&mut throttled, &lane.throttled);
            accumulate(&mut stats.lost, &lane.blind);
            if self.has_rings {
                accumulate(&mut stats.recorded, &lane.ordinary);
                accumulate(&mut stats.recorded, &lane.stored);
                accumulate(&mut stats.dropped, &lane.dropped);
                accumulate(&mut stats.dropped, &lane.blind);
            }
            if self.signaller.is_none() {
                accumulate(&mut stats.delivered, &lane.stored);
                accumulate(&mut stats.lost, &lane.dropped);
            }
        }
        if let Some(signaller) = &self.signaller {
            signaller.add_to(stats);
        }
        stats.throttled = stats.throttled.wrapping_add(throttled);
        // Perf calls back for each period of an exact event unless it throttles it, which takes
        // several periods in one event. Any other difference is an event that was under way.
        if !self.is_unthrottled || throttled != 0 {
            let skipped = periods.saturating_sub(callbacks);
            stats.skipped = stats.skipped.wrapping_add(skipped);
        }
    }
}
