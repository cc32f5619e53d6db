// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts the events in a closure.
//!
//!     interval [EVENT]...

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut events: Vec<String> = std::env::args().skip(1).collect();
    if events.is_empty() {
        events = vec!["cycles:u".into(), "page-faults:u".into()];
    }

    let (_, counts) = pmu_notify::measure(&events, || vec![1u8; 1 << 20])?;

    for (event, count) in events.iter().zip(counts.iter()) {
        let note = if count.is_whole() {
            ""
        } else {
            " (incomplete)"
        };
        println!("{} {event}{note}", count.value());
    }
    Ok(())
}
