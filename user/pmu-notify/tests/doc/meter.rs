// SPDX-License-Identifier: MIT OR Apache-2.0
fn main() -> pmu_notify::Result<()> {
    let meter = pmu_notify::Meter::new(["page-faults:u"])?;
    let fill = meter.section("fill")?;
    for size in [1 << 20, 2 << 20] {
        fill.begin();
        std::hint::black_box(vec![1u8; size]);
        fill.end();
    }
    assert_eq!(fill.distributions()[0].passes(), 2);
    meter.bench("sum", || (0..std::hint::black_box(100)).sum::<u64>())?;
    print!("{meter}");
    meter.save("before.json")
}
