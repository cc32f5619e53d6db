// SPDX-License-Identifier: MIT OR Apache-2.0

//! A user's program: prints the overflows of an event, at a period, over 10,010 fresh pages.

use pmu_notify::{Builder, Event};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const NO_HUGE_PAGES: i32 = 41;

unsafe extern "C" {
    fn prctl(option: i32, _: u64, _: u64, _: u64, _: u64) -> i32;
}

static OVERFLOWS: AtomicU64 = AtomicU64::new(0);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let (event, period): (Event, u64) = (arguments[1].parse()?, arguments[2].parse()?);
    let mut pages = vec![0u8; 10_010 << 12];
    // SAFETY: This option takes only numbers.
    assert_eq!(unsafe { prctl(NO_HUGE_PAGES, 1, 0, 0, 0) }, 0);
    let builder = Builder::new().sample(event, period);
    // SAFETY: The handler only adds to an atomic.
    let monitor = unsafe {
        builder.open_immediate(|it| {
            OVERFLOWS.fetch_add(it.overflows(), Relaxed);
        })
    }?;
    monitor.start()?;
    for page in pages.chunks_mut(1 << 12) {
        page[0] = 1;
    }
    std::hint::black_box(&pages);
    drop(monitor);
    println!("{}", OVERFLOWS.load(Relaxed));
    Ok(())
}
