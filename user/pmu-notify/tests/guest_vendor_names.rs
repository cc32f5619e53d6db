// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names that go to libpfm4. The numbers are those of Intel's manual for Sandy Bridge.

use pmu_notify::{Encoding, Event};

const INVERT: u64 = 1 << 23;

fn encoding(name: &str) -> Encoding {
    let event: Event = format!("snb::{name}").parse().unwrap();
    assert_eq!(event.name().parse::<Event>().unwrap(), event);
    event.encodings()[0]
}

#[test]
#[ignore = "needs libpfm4"]
fn a_letter_of_libpfm4s_is_not_taken_for_one_of_perfs() {
    if !cfg!(target_arch = "x86_64") {
        eprintln!("SKIP: libpfm4 knows Intel's events only on x86");
        std::process::exit(77);
    }
    std::env::set_var("LIBPFM_FORCE_PMU", "snb");
    let summary = |name| {
        let e = encoding(name);
        (e.config & 0xff80_ffff, e.exclude_idle, e.exclude_kernel)
    };
    let issued = 0x0100_010e;
    assert_eq!(summary("UOPS_ISSUED:ANY:c=1"), (issued, false, false));
    assert_eq!(summary("UOPS_ISSUED:ANY:c=1:I"), (issued, true, false));
    let stalled = issued | INVERT;
    assert_eq!(summary("UOPS_ISSUED:ANY:c=1:i"), (stalled, false, false));
    assert_eq!(summary("UOPS_ISSUED:ANY:c=1:i:u"), (stalled, false, true));
    assert!("snb::UOPS_ISSUED:ANY:c=1:ui".parse::<Event>().is_err());
    // Here the letter is a unit mask: lines in the invalid state.
    assert_eq!(summary("L2_LINES_IN:I"), (0x01f1, false, false));
}
