// SPDX-License-Identifier: GPL-2.0

//! Markers in Rust. As it loads, it tries each number below 1000 for a prime, in the region `trial`.

use kernel::prelude::*;

#[allow(dead_code, unused_imports, unused_macros)]
mod pmu_notify {
    include!(concat!(env!("PMU_NOTIFY_INCLUDE"), "/linux/pmu_notify.rs"));
}

module! {
    type: Primes,
    name: "marked_rust",
    description: "An example of pmu_notify's markers in Rust",
    license: "GPL",
}

pmu_notify::region!(struct Trial = trial);

fn is_prime(number: u32) -> bool {
    // The pass ends at whichever return is taken.
    let _pass = Trial::enter();
    for divisor in (2..).take_while(|divisor| divisor * divisor <= number) {
        if number % divisor == 0 {
            return false;
        }
    }
    number >= 2
}

struct Primes;

impl kernel::Module for Primes {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let primes = (0..1000).filter(|number| is_prime(*number)).count();
        pr_info!("{primes} primes below 1000\n");
        Ok(Self)
    }
}
