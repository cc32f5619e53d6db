// SPDX-License-Identifier: MIT OR Apache-2.0
use pmu_notify::{Builder, Record};

fn main() -> pmu_notify::Result<()> {
    let monitor = Builder::new()
        .sample("page-faults:u".parse()?, 10)
        .open_batched(|record| {
            if let Record::Sample(sample) = record {
                println!("thread {} was at {:#x}", sample.tid(), sample.ip());
            }
        })?;
    monitor.start()?;
    std::hint::black_box(vec![1u8; 1 << 20]);
    monitor.stop()?; // The handler has now had every record.
    assert!(monitor.stats()?.delivered > 0);
    Ok(())
}
