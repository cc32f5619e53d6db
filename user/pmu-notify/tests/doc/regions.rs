// SPDX-License-Identifier: MIT OR Apache-2.0
use pmu_notify::{Builder, Region, Regions, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = Builder::new().count("cycles".parse()?);
    let monitor = builder.target(Target::AllCpus).open()?;
    monitor.attach(&Regions::new().region(Region::function("vfs_read")))?;
    monitor.start()?;
    std::fs::read("/etc/passwd")?;
    monitor.stop()?;
    let reads = monitor.distribution(0, 0)?;
    println!("{} passes, median {:?}", reads.passes(), reads.median());
    assert!(reads.passes() > 0);
    Ok(())
}
