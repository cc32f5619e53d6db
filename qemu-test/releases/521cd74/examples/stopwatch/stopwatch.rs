// SPDX-License-Identifier: GPL-2.0

//! Start, stop and read, from Rust. As it loads, it measures the filling of a buffer.
//!
//! It uses the monitor that user space has named `stopwatch`. Without one it makes its own, of
//! instructions or, on a machine that cannot count them, of nanoseconds.

use kernel::prelude::*;
use pmu_notify::{Event, MaySleep, Monitor};

#[allow(dead_code, unused_imports, unused_macros)]
mod pmu_notify {
    include!(concat!(env!("PMU_NOTIFY_INCLUDE"), "/linux/pmu_notify.rs"));
}

module! {
    type: Stopwatch,
    name: "stopwatch",
    description: "An example of pmu_notify's start, stop and read",
    license: "GPL",
}

const BYTES: usize = 1 << 16;

fn monitor(context: &MaySleep) -> Result<(Monitor, &'static str)> {
    let own = |event, unit| Monitor::create(&[event], context).map(|monitor| (monitor, unit));
    Monitor::find("stopwatch", context)
        .map(|monitor| (monitor, "events"))
        .or_else(|_| own(Event::INSTRUCTIONS, "instructions"))
        .or_else(|_| own(Event::CPU_CLOCK, "nanoseconds"))
}

struct Stopwatch;

impl kernel::Module for Stopwatch {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let (monitor, unit) = monitor(&MaySleep::in_init(module))?;
        let mut buffer = KVVec::from_elem(0u8, BYTES, GFP_KERNEL)?;

        let rise = loop {
            let interval = monitor.start()?;
            core::hint::black_box(&mut *buffer).fill(1);
            match interval.stop() {
                // The task has moved to another CPU.
                Err(error) if error == EXDEV => continue,
                values => break values?.get(0).ok_or(ENODEV)?,
            }
        };
        let total = monitor.read()?.get(0).ok_or(ENODEV)?;
        pr_info!("filling {BYTES} bytes took {rise} {unit}, of {total} on this CPU\n");
        Ok(Self)
    }
}
