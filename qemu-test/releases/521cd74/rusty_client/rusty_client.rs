// SPDX-License-Identifier: GPL-2.0

//! Tries the direct calls through their Rust wrapper. It loads only if they work.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};
use pmu_notify::{DeferredHandler, Event, Handler, InInterrupt, MaySleep, Monitor, Overflow};

#[allow(dead_code, unused_imports, unused_macros)]
mod pmu_notify {
    include!(concat!(env!("PMU_NOTIFY_INCLUDE"), "/linux/pmu_notify.rs"));
}

module! {
    type: RustyClient,
    name: "rusty_client",
    description: "Direct calls from Rust for the tests of pmu_notify",
    license: "GPL",
}

const PERIOD: u64 = 5_000_000;
const OVERFLOWS: u64 = 5;

extern "C" {
    fn msleep(milliseconds: u32);
}

fn nap(_: &MaySleep) {
    // SAFETY: The token shows that we may sleep.
    unsafe { msleep(1) };
}

struct Tally(Arc<AtomicU64>);

impl Handler for Tally {
    fn overflow(&self, overflow: &Overflow, _: &InInterrupt) {
        self.0.fetch_add(overflow.overflows, Relaxed);
    }
}

impl DeferredHandler for Tally {
    fn overflow(&self, overflow: &Overflow, context: &MaySleep) {
        nap(context);
        self.0.fetch_add(overflow.overflows, Relaxed);
    }
}

fn check(condition: bool, what: &str) -> Result {
    if condition {
        return Ok(());
    }
    pr_err!("failed: {what}\n");
    Err(EINVAL)
}

fn try_handler(deferred: bool, context: &MaySleep) -> Result {
    let heard = Arc::new(AtomicU64::new(0), GFP_KERNEL)?;
    let monitor = Monitor::create(&[Event::CPU_CLOCK.every(PERIOD)], context)?;
    let handled = if deferred {
        monitor.defer(Tally(heard.clone()), context)?
    } else {
        monitor.handle(Tally(heard.clone()), context)?
    };
    for _ in (0..5000).take_while(|_| heard.load(Relaxed) < OVERFLOWS) {
        nap(context);
    }
    check(heard.load(Relaxed) >= OVERFLOWS, "overflows come")?;
    let totals = handled.monitor().read()?;
    check(totals.get(0) >= Some(PERIOD), "the clock has run")?;
    check(totals.get(1).is_none(), "there is one counter")?;

    drop(handled);
    let at_the_end = heard.load(Relaxed);
    (0..10).for_each(|_| nap(context));
    check(
        heard.load(Relaxed) == at_the_end,
        "none comes after the drop",
    )
}

struct RustyClient;

impl kernel::Module for RustyClient {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let context = MaySleep::in_init(module);
        let absent = Monitor::find("absent", &context).err();
        check(absent == Some(ENOENT), "an unknown name is refused")?;
        try_handler(false, &context)?;
        try_handler(true, &context)?;
        Ok(Self)
    }
}
