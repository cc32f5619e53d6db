// SPDX-License-Identifier: MIT OR Apache-2.0

// Counts what two sorts cost, and saves that for `pmu-notify compare`.
//
//     SAVE=before.json cargo bench -p pmu-notify
//
// `EVENTS` names other events than `instructions:u`, and `LENGTH` another length than 200.

use std::env;
use std::hint::black_box;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let events = env::var("EVENTS").unwrap_or("instructions:u".into());
    let length = env::var("LENGTH").map_or(Ok(200), |text| text.parse::<u32>())?;
    let numbers = Vec::from_iter((0..length).map(|it| it.wrapping_mul(2_654_435_761)));
    let mut copy = numbers.clone();

    let meter = pmu_notify::bench("sort", [events], || {
        copy.copy_from_slice(black_box(&numbers));
        copy.sort();
    })?;
    meter.bench("sort_unstable", || {
        copy.copy_from_slice(black_box(&numbers));
        copy.sort_unstable();
    })?;
    print!("{meter}");
    if let Some(path) = env::var_os("SAVE") {
        meter.save(path)?;
    }
    Ok(())
}
