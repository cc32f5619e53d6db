// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a temperature every million instructions, for 100 million instructions.
//!
//!     temperature [FILE]

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::{env, fs};

use pmu_notify::{Builder, Record};

fn first_sensor() -> Option<PathBuf> {
    let chips = fs::read_dir("/sys/class/hwmon").ok()?.flatten();
    chips
        .map(|chip| chip.path().join("temp1_input"))
        .find(|file| file.exists())
}

fn main() -> Result<(), Box<dyn Error>> {
    let sensor = env::args_os()
        .nth(1)
        .map(PathBuf::from)
        .or_else(first_sensor);
    let sensor = sensor.ok_or("hwmon has no temperature; name a file")?;

    // The handler has a thread of its own, so it may read files and print, and is not counted.
    let monitor = Builder::new()
        .sample("instructions:u".parse()?, 1_000_000)
        .watermark(0)
        .open_batched(move |record| match (record, fs::read_to_string(&sensor)) {
            (Record::Sample(sample), Ok(text)) => println!("{} at {:#x}", text.trim(), sample.ip()),
            (Record::Lost(count), _) => eprintln!("{count} readings were lost"),
            (_, Err(error)) => eprintln!("{}: {error}", sensor.display()),
            _ => {}
        })?;

    monitor.start()?;
    while monitor.read()?[0].value() < 100_000_000 {
        black_box((0..50_000u64).map(black_box).sum::<u64>());
    }
    monitor.stop()?;
    Ok(())
}
