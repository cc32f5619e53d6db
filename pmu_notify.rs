// SPDX-License-Identifier: GPL-2.0

//! Notifications and intervals from the CPU's performance counters.
//!
//! ```text
//! /dev/pmu_notify ── monitor ──┬── control ── placement ── perf events
//!   (ioctl, config)            │                               │ overflow
//!                              └── session ── counter ◄────────┘
//!                                     │          ├── sample ── rings ── waker
//!                                  lineage       ├── alarm, budget, gaps
//!                                  threads       └── signaller
//! ```
//!
//! A [`monitor`] is one open file. What may sleep lives in its [`control`], behind a mutex. What
//! interrupts and lock-free readers need lives in its [`session`], which does not change shape once
//! configured. All unsafe code, and every difference between kernels, is in [`sys`].
//!
//! Kernel code reaches a monitor's counters through its [`region`]s, or by [`direct`] calls.

#![deny(unsafe_code)]

use kernel::prelude::*;

#[allow(dead_code, unreachable_pub)]
#[path = "common/src"]
mod common {
    use core::sync::atomic;

    pub(crate) mod abi;
    pub(crate) mod histogram;
    pub(crate) mod ring;
}

#[allow(unsafe_code)]
#[path = "module/sys/mod.rs"]
mod sys;

#[forbid(unsafe_code)]
#[path = "module"]
mod logic {
    pub(crate) mod alarm;
    pub(crate) mod budget;
    pub(crate) mod config;
    pub(crate) mod control;
    pub(crate) mod counter;
    pub(crate) mod direct;
    pub(crate) mod event;
    pub(crate) mod gaps;
    pub(crate) mod ioctl;
    pub(crate) mod lineage;
    pub(crate) mod list;
    pub(crate) mod monitor;
    pub(crate) mod placement;
    pub(crate) mod quick;
    pub(crate) mod quota;
    pub(crate) mod refusal;
    pub(crate) mod region;
    pub(crate) mod registry;
    pub(crate) mod rings;
    pub(crate) mod sample;
    pub(crate) mod session;
    pub(crate) mod signaller;
    pub(crate) mod threads;
    pub(crate) mod totals;
    pub(crate) mod waker;
}

use common::{abi, histogram, ring};
use logic::*;

module! {
    type: PmuNotify,
    name: "pmu_notify",
    description: "Notifications and intervals from the CPU's performance counters",
    license: "GPL",
}

/// The fields drop in this order: no new monitor, no new work, then wait for what is left.
struct PmuNotify {
    _device: sys::Device,
    _hotplug: sys::Hotplug,
    _registry: registry::Installed,
    _reclaimer: sys::Reclaimer,
}

impl kernel::Module for PmuNotify {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let _reclaimer = sys::Reclaimer;
        let _registry = registry::Installed::new()?;
        let _hotplug = sys::Hotplug::register()?;
        Ok(Self {
            _device: sys::Device::register()?,
            _hotplug,
            _registry,
            _reclaimer,
        })
    }
}
