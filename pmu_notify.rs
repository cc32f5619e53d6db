// SPDX-License-Identifier: GPL-2.0

//! Notifications and intervals from the CPU's performance counters.
//!
//! Each layer uses only those below it.
//!
//! | Layer        | Holds                                                                  |
//! |--------------|------------------------------------------------------------------------|
//! | [`api`]      | The ways in: ioctls, and the exports for kernel code.                  |
//! | [`monitor`]  | One open file: it owns what follows, and has a life cycle.             |
//! | [`region`]   | Points in kernel code, the passes between them, and calibration.       |
//! | [`counter`]  | Events on CPUs and threads, their overflows, and their totals.         |
//! | [`delivery`] | Rings, wake-ups, signals, and other modules' handlers.                 |
//! | [`config`]   | What the user asked for, validated.                                    |
//! | [`support`]  | Refusals, quotas and lists.                                            |
//! | [`sys`]      | The kernel's facilities, and all unsafe code.                          |
//! | [`common`]   | What needs no kernel, and so is tested on the host.                    |

#![deny(unsafe_code)]

use kernel::prelude::*;

#[allow(dead_code, unreachable_pub)]
#[path = "common/src"]
mod common {
    use core::sync::atomic;
    use kernel::bindings as errno;

    pub(crate) mod abi;
    pub(crate) mod alarm;
    pub(crate) mod attr;
    pub(crate) mod budget;
    pub(crate) mod checks;
    pub(crate) mod dearest;
    pub(crate) mod histogram;
    pub(crate) mod keys;
    pub(crate) mod link;
    pub(crate) mod overhead;
    pub(crate) mod passes;
    pub(crate) mod refusal;
    pub(crate) mod ring;
    pub(crate) mod spec;
    pub(crate) mod streak;
    pub(crate) mod totals;
}

#[allow(unsafe_code)]
#[path = "module/sys/mod.rs"]
mod sys;

#[forbid(unsafe_code)]
#[path = "module/support/mod.rs"]
mod support;

#[forbid(unsafe_code)]
#[path = "module/config/mod.rs"]
mod config;

#[forbid(unsafe_code)]
#[path = "module/delivery/mod.rs"]
mod delivery;

#[forbid(unsafe_code)]
#[path = "module/counter/mod.rs"]
mod counter;

#[forbid(unsafe_code)]
#[path = "module/region/mod.rs"]
mod region;

#[forbid(unsafe_code)]
#[path = "module/monitor/mod.rs"]
mod monitor;

#[forbid(unsafe_code)]
#[path = "module/api/mod.rs"]
mod api;

use common::abi;
use monitor::registry;

module! {
    type: PmuNotify,
    name: "pmu_notify",
    description: "Notifications and intervals from the CPU's performance counters",
    license: "GPL",
}

impl sys::Upcalls for sys::Module {
    type File = monitor::Monitor;
    type Client = api::exports::Client;
    type Overflows = counter::overflow::Counter;
    type Points = region::Tracker;
    type Tasks = registry::Registry;
    type Hotplug = registry::Registry;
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
        sys::check_bindings()?;
        sys::identify_pmu();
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
