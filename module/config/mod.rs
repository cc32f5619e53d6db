// SPDX-License-Identifier: GPL-2.0

//! A monitor's configuration: copied in, checked for sense, and checked against the caller's rights.

pub(crate) mod event;
mod target;

pub(crate) use target::{Target, MAX_THREADS};

use crate::{
    abi::{self, pmu_notify_config, pmu_notify_event},
    common::{
        checks::{check_overflows, check_rings},
        spec::Spec,
    },
    config::event::PLATFORM,
    support::refusal::{Outcome, Refusal},
    sys::{caller, EventFd, Signal, User, GFP, PAGE_SIZE},
};
use core::mem::size_of;
use kernel::prelude::*;

pub(crate) use crate::common::passes::MAX_COUNTERS;

/// The flags of `PMU_NOTIFY_IOC_CONFIGURE`.
pub(crate) const FLAGS: u32 = abi::PMU_NOTIFY_CONFIG_CHILDREN
    | abi::PMU_NOTIFY_CONFIG_EVENTFD
    | NO_TIMES
    | NO_STAMPS
    | WITHIN;
const NO_STAMPS: u32 = abi::PMU_NOTIFY_CONFIG_NO_STAMPS;
const WITHIN: u32 = abi::PMU_NOTIFY_CONFIG_WITHIN;
const NO_TIMES: u32 = abi::PMU_NOTIFY_CONFIG_NO_TIMES;

fn parse_events(raw: &pmu_notify_config) -> Outcome<KVec<Spec>> {
    let (count, stride) = (raw.nr_events as usize, raw.event_size as usize);
    Refusal::COUNTERS.unless((1..=MAX_COUNTERS).contains(&count))?;
    Refusal::SIZE.unless(stride >= size_of::<pmu_notify_event>())?;
    Refusal::TOO_NEW.unless(stride <= PAGE_SIZE)?;

    let mut specs = KVec::with_capacity(count, GFP)?;
    for index in 0..count {
        let event = User::new(raw.events)
            .at(index.wrapping_mul(stride))
            .get(stride);
        let spec = event
            .map_err(Refusal::from)
            .and_then(|raw| Spec::new(raw, PLATFORM));
        specs.push(spec.map_err(|refusal| refusal.of(index))?, GFP)?;
    }
    Ok(specs)
}

pub(crate) enum Delivery {
    Wake(Option<EventFd>),
    Signal(Signal),
    None,
    Kernel,
}

impl Delivery {
    fn parse(raw: &pmu_notify_config) -> Outcome<Self> {
        let has_eventfd = raw.call.flags & abi::PMU_NOTIFY_CONFIG_EVENTFD != 0;
        let delivery = match raw.delivery {
            abi::PMU_NOTIFY_DELIVERY_WAKE if has_eventfd => Self::Wake(Some(
                EventFd::new(raw.eventfd).map_err(|_| Refusal::EVENTFD)?,
            )),
            _ if has_eventfd => return Err(Refusal::DELIVERY),
            abi::PMU_NOTIFY_DELIVERY_WAKE => Self::Wake(None),
            abi::PMU_NOTIFY_DELIVERY_SIGNAL => {
                Self::Signal(Signal::new(raw.signal, raw.signal_id).ok_or(Refusal::SIGNAL)?)
            }
            abi::PMU_NOTIFY_DELIVERY_NONE => Self::None,
            abi::PMU_NOTIFY_DELIVERY_KERNEL => Self::Kernel,
            _ => return Err(Refusal::DELIVERY),
        };
        Refusal::RESERVED.unless(has_eventfd || raw.eventfd == 0)?;
        let signals = delivery.signal().is_some();
        Refusal::RESERVED.unless(signals || (raw.signal == 0 && raw.signal_id == 0))?;
        Ok(delivery)
    }

    pub(crate) fn signal(&self) -> Option<Signal> {
        match self {
            Self::Signal(signal) => Some(*signal),
            Self::Wake(_) | Self::None | Self::Kernel => None,
        }
    }
}

/// A configuration that makes sense, and that the caller may have.
pub(crate) struct Config {
    pub(crate) specs: KVec<Spec>,
    pub(crate) target: Target,
    pub(crate) delivery: Delivery,
    /// 0 for no rings.
    pub(crate) ring_size: usize,
    pub(crate) watermark: usize,
    pub(crate) fields: u32,
    /// The counter to watch, and its threshold.
    pub(crate) alarm: Option<(usize, u64)>,
    /// Its values come with their times.
    pub(crate) value_times: bool,
    /// So do its samples.
    pub(crate) sample_times: bool,
    /// Only overflows inside its regions count.
    pub(crate) within: bool,
    /// It needs `CAP_PERFMON`.
    pub(crate) privileged: bool,
}

impl Config {
    /// `perfmon` says whether both the file's opener and the caller have `CAP_PERFMON`.
    pub(crate) fn parse(raw: &pmu_notify_config, perfmon: bool) -> Outcome<Self> {
        let threshold = raw.alarm_threshold;
        Refusal::RESERVED.unless(threshold != 0 || raw.alarm_counter == 0)?;
        let mut config = Self {
            specs: parse_events(raw)?,
            target: Target::parse(raw)?,
            delivery: Delivery::parse(raw)?,
            ring_size: raw.ring_size as usize,
            watermark: raw.watermark as usize,
            fields: raw.fields,
            alarm: (threshold != 0).then_some((raw.alarm_counter as usize, threshold)),
            value_times: raw.call.flags & NO_TIMES == 0,
            sample_times: raw.call.flags & NO_STAMPS == 0,
            within: raw.call.flags & WITHIN != 0,
            privileged: false,
        };
        check_rings(raw, PLATFORM)?;
        check_overflows(raw, &config.specs)?;
        config.privileged = config.check_rights(perfmon)?;
        Ok(config)
    }

    /// How many counters have a period.
    pub(crate) fn overflowing(&self) -> usize {
        self.specs.iter().filter(|spec| spec.period() != 0).count()
    }

    /// Returns whether it needs `CAP_PERFMON`.
    fn check_rights(&self, perfmon: bool) -> Outcome<bool> {
        let own = self.target.is_callers();
        Refusal::STRANGER.unless(own || self.delivery.signal().is_none())?;
        Refusal::PERFMON_TARGET.unless(own || perfmon)?;

        let for_kernel = match self.specs.iter().position(Spec::sees_kernel) {
            Some(index) => Some(Refusal::PERFMON_KERNEL.of(index)),
            None if self.fields & abi::PMU_NOTIFY_FIELD_KERNEL_STACK != 0 => {
                Some(Refusal::PERFMON_KERNEL)
            }
            None => None,
        };
        if let Some(refusal) = for_kernel {
            refusal.unless(perfmon && caller::may_see_kernel())?;
        }

        let privileged = !own || for_kernel.is_some();
        let lockdown = Refusal {
            index: for_kernel.map_or(-1, |refusal| refusal.index),
            ..Refusal::LOCKDOWN
        };
        lockdown.unless(!privileged || !caller::is_locked_down())?;
        Ok(privileged)
    }
}
