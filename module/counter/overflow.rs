// SPDX-License-Identifier: GPL-2.0

//! A counter, and its overflow callback.
//!
//! As in the lockup watchdog, the callback may run in an NMI: it takes no lock, allocates nothing
//! and cannot panic. All the events of a counter, on every thread and CPU, share one `Counter`, and
//! each writes only its own lane of it.

use crate::{
    abi::{self, pmu_notify_stats},
    common::{
        budget::Budget,
        spec::{Kind, Spec},
        totals::{Evicted, Throttled},
    },
    config::Config,
    counter::{alarm::Alarm, gaps::Gaps, parts::Parts},
    delivery::{
        handler::{notice, HandlerSlot},
        rings::Ring,
        sample::{Hit, Sampler},
        signaller::Signaller,
        waker::Waker,
    },
    support::{accumulate, presence::Presence},
    sys::{self, local::increment as count, Instance, IrqOff, Overflow},
};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

// The states of the gate.
const CLOSED: u32 = 1;
/// Open, to those overflows that the alarm, the regions and the budget let through.
const SELECTIVE: u32 = 2;
const OPEN: u32 = 0;

/// What became of the overflows in one lane: each adds to one of the first four. Aligned, because
/// each CPU writes its own.
#[derive(Default)]
#[repr(C, align(64))]
struct Tallies {
    /// Put in the ring or, without one, handed to the delivery.
    stored: AtomicU64,
    dropped: AtomicU64,
    suppressed: AtomicU64,
    /// Alarm windows that could not be judged.
    blind: AtomicU64,
    ring: Option<Arc<Ring>>,
    unread: AtomicU64,
    throttled: AtomicU64,
    /// When it was last throttled, and how many periods it then had to sit out.
    throttled_at: AtomicU64,
    penalty: AtomicU64,
}

impl Tallies {
    fn count_stored(&self, stored: bool) {
        match stored {
            true => count(&self.stored),
            false => self.count_dropped(),
        }
    }

    #[cold]
    #[inline(never)]
    fn count_dropped(&self) {
        count(&self.dropped);
    }
}

pub(crate) struct Counter {
    /// Inherited events cannot be disabled, so the callback has a gate of its own.
    gate: AtomicU32,
    /// The flags of an overflow that need attention.
    unusual: u32,
    /// Turns a CPU into its lane.
    lane_mask: u32,
    /// Empty if it only counts.
    lanes: KVVec<Tallies>,
    sampler: Sampler,
    has_rings: bool,
    /// Its overflows are counted for `read`, having no ring, signal or handler.
    is_count_only: bool,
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
    presence: Option<Arc<Presence>>,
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
            lanes: sys::table(lanes, |lane| {
                let ring = parts
                    .rings
                    .as_ref()
                    .and_then(|rings| rings.of_lane(lane))
                    .cloned();
                Ok(Tallies {
                    ring,
                    ..Tallies::default()
                })
            })?,
            sampler: Sampler::new(config, index as u16, flags, &parts.peeks),
            has_rings: parts.rings.is_some(),
            is_count_only: overflows
                && parts.rings.is_none()
                && signaller.is_none()
                && parts.handler.is_none(),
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
            presence: parts.presence.clone(),
        })
    }

    fn lane_of(&self, overflow: &Overflow) -> usize {
        (overflow.cpu & self.lane_mask) as usize
    }

    /// Records the overflow and tells of it, as the owner has asked. `hit` is a function, so that
    /// the usual one takes no registers until it is needed.
    #[inline(always)]
    fn deliver(
        &self,
        lane: &Tallies,
        overflow: &Overflow,
        hit: impl Fn() -> Hit + Copy,
        irq_off: &IrqOff,
    ) {
        match &lane.ring {
            Some(ring) => lane.count_stored(self.sampler.write(ring, hit, overflow, irq_off)),
            None if self.signaller.is_some() => count(&lane.stored),
            None => return self.pass_on(lane, overflow, hit(), irq_off),
        }
        if let Some(signaller) = &self.signaller {
            signaller.notify(overflow, hit(), self.lane_of(overflow));
        }
    }

    /// In place of a record: calls the kernel's handler, or counts the overflow for `read`.
    #[inline(never)]
    fn pass_on(&self, lane: &Tallies, overflow: &Overflow, hit: Hit, irq_off: &IrqOff) {
        let tell =
            |slot: &Arc<HandlerSlot>| slot.tell(&notice(self.index as u32, overflow, hit), irq_off);
        lane.count_stored(self.handler.as_ref().is_none_or(tell));
        // A wake-up may itself cause such an event, and nothing would throttle that loop.
        let may_be_ours = self.is_unthrottled && overflow.in_kernel();
        if self.is_count_only && (lane.unread.fetch_add(1, Relaxed) == 0 || !may_be_ours) {
            self.waker.wake(self.lane_of(overflow));
        }
    }

    /// Delivers an overflow that needs a closer look, or else accounts for it.
    #[cold]
    #[inline(never)]
    fn screen(&self, lane: &Tallies, overflow: &Overflow, irq_off: &IrqOff) {
        let mut hit = Hit::of(overflow);
        if !self.attend(lane, overflow, &mut hit) || self.gate.load(Relaxed) == CLOSED {
            return self.gaps.retire(overflow.instance(), self.period(), 1);
        }
        let fires = match &self.alarm {
            Some(alarm) => alarm.close_window(self.lane_of(overflow), self.period(), irq_off),
            None => Some(true),
        };
        match fires {
            Some(true) if self.is_within(overflow) && self.budget.take() => {
                self.deliver(lane, overflow, || hit, irq_off)
            }
            Some(_) => count(&lane.suppressed),
            None => count(&lane.blind),
        }
    }

    /// The probes at a region's two ends are no part of it.
    fn is_within(&self, overflow: &Overflow) -> bool {
        let is_inside = |presence: &Arc<Presence>| {
            presence.is_inside(overflow.cpu as usize) && !overflow.is_in_a_probe()
        };
        self.presence.as_ref().is_none_or(is_inside)
    }

    /// Deals with the unusual flags. Returns false if the overflow is to be ignored.
    fn attend(&self, lane: &Tallies, overflow: &Overflow, hit: &mut Hit) -> bool {
        let flags = overflow.flags & self.unusual;
        if flags & Overflow::RESUMED != 0 {
            self.gaps.end_pause(overflow.instance());
        }
        if flags & abi::PMU_NOTIFY_SAMPLE_THROTTLED != 0 {
            self.gaps.begin_pause(overflow.instance());
            count(&lane.throttled);
            self.throttled.add(self.index);
            self.epoch.fetch_add(1, Relaxed);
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
    fn limit(&self, lane: &Tallies, overflow: &Overflow) {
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
        overflow.postpone(penalty.saturating_mul(self.period()).min(MOST_EVENTS));
    }

    /// Lets overflows through. Call it again when the budget has changed.
    pub(crate) fn open(&self) {
        let selects = self.alarm.is_some() || self.presence.is_some() || self.budget.is_limited();
        self.gate
            .store(if selects { SELECTIVE } else { OPEN }, Relaxed);
    }

    pub(crate) fn close(&self) {
        self.gate.store(CLOSED, Relaxed);
    }

    /// 0 if it only counts.
    pub(crate) fn period(&self) -> u64 {
        self.sampler.period.load(Relaxed)
    }

    pub(crate) fn gaps(&self) -> &Gaps {
        &self.gaps
    }

    pub(crate) fn set_period(&self, period: u64) {
        self.sampler.period.store(period, Relaxed);
    }

    pub(crate) fn alarm(&self) -> Option<&Alarm> {
        self.alarm.as_ref()
    }

    pub(crate) fn signaller(&self) -> Option<&Signaller> {
        self.signaller.as_ref()
    }

    pub(crate) fn is_count_only(&self) -> bool {
        self.is_count_only
    }

    pub(crate) fn has_unread(&self) -> bool {
        self.lanes.iter().any(|lane| lane.unread.load(Relaxed) != 0)
    }

    pub(crate) fn take_unread(&self) -> u64 {
        let take = |sum: u64, lane: &Tallies| sum.wrapping_add(lane.unread.swap(0, Relaxed));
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
        let [mut stored, mut dropped, mut suppressed, mut blind, mut throttled] = [0; 5];
        for lane in self.lanes.iter() {
            accumulate(&mut stored, &lane.stored);
            accumulate(&mut dropped, &lane.dropped);
            accumulate(&mut suppressed, &lane.suppressed);
            accumulate(&mut blind, &lane.blind);
            accumulate(&mut throttled, &lane.throttled);
        }
        let add = |sum: &mut u64, part: u64| *sum = sum.wrapping_add(part);
        let overflows = stored.wrapping_add(dropped).wrapping_add(blind);
        add(&mut stats.overflows, overflows);
        add(&mut stats.suppressed, suppressed);
        add(&mut stats.throttled, throttled);
        add(&mut stats.lost, blind);
        if self.has_rings {
            add(&mut stats.recorded, stored);
            add(&mut stats.dropped, dropped.wrapping_add(blind));
        }
        if let Some(signaller) = &self.signaller {
            signaller.add_to(stats);
        } else {
            add(&mut stats.delivered, stored);
            add(&mut stats.lost, dropped);
        }
        // Perf calls back for each period of an exact event unless it throttles it, which takes
        // several periods in one event. Any other difference is an event that was under way.
        if !self.is_unthrottled || throttled != 0 {
            let callbacks = overflows.wrapping_add(suppressed);
            add(&mut stats.skipped, periods.saturating_sub(callbacks));
        }
    }
}

impl sys::OverflowHandler for Counter {
    #[inline]
    fn overflow(&self, overflow: &Overflow, irq_off: &IrqOff) {
        let Some(lane) = self.lanes.get(self.lane_of(overflow)) else {
            return;
        };
        if overflow.flags & self.unusual != 0 || self.gate.load(Relaxed) != OPEN {
            return self.screen(lane, overflow, irq_off);
        }
        self.deliver(lane, overflow, || Hit::of(overflow), irq_off);
    }

    /// Keeps what perf forgets about a thread's event when the thread leaves, or `execs`.
    fn part_with(&self, instance: Instance<'_>, execs: bool) {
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
}
