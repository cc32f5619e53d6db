// SPDX-License-Identifier: MIT OR Apache-2.0
fn main() -> pmu_notify::Result<()> {
    let (bytes, counts) = pmu_notify::measure(["page-faults:u"], || vec![1u8; 1 << 20])?;
    println!("{} bytes took {} faults", bytes.len(), counts[0].value());
    assert!(counts[0].is_whole() && counts[0].value() > 0);
    Ok(())
}
