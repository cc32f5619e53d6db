// SPDX-License-Identifier: GPL-2.0

//! Rust code whose instructions are known. It passes its markers as it is loaded, and calls its
//! functions as it is unloaded.

use kernel::prelude::*;

#[allow(dead_code, unused_imports, unused_macros)]
mod pmu_notify {
    include!(concat!(env!("PMU_NOTIFY_INCLUDE"), "/linux/pmu_notify.rs"));
}

module! {
    type: Rusty,
    name: "rusty",
    description: "Known work in Rust for the tests of pmu_notify's regions",
    license: "GPL",
}

const PASSES: usize = 51;

macro_rules! exactly {
    ($count:literal, $region:ident = $name:ident, $marked:ident, $function:ident) => {
        pmu_notify::region!(struct $region = $name);

        #[inline(never)]
        fn $marked() {
            let pass = $region::enter();
            exactly!($count);
            drop(pass);
            // It keeps the end from becoming a tail call, with the epilogue before it.
            core::hint::black_box(());
        }

        #[no_mangle]
        #[inline(never)]
        extern "C" fn $function() {
            exactly!($count);
        }
    };
    ($count:literal) => {
        // SAFETY: These instructions do nothing.
        unsafe { core::arch::asm!(concat!(".rept ", $count), "nop", ".endr", options(nostack)) }
    };
}

exactly!(0, Rust0 = rust_0, marked_0, rusty_run_0);
exactly!(100, Rust100 = rust_100, marked_100, rusty_run_100);
exactly!(10000, Rust10000 = rust_10000, marked_10000, rusty_run_10000);

#[no_mangle]
#[inline(never)]
extern "C" fn rusty_mark() {
    Rust0::mark();
}

pmu_notify::region!(struct RustMarks = rust_marks);

/// 200 instructions, and among them two marks.
#[inline(never)]
fn marked_with_marks() {
    let pass = RustMarks::enter();
    exactly!(100);
    RustMarks::mark();
    exactly!(100);
    RustMarks::mark();
    drop(pass);
    core::hint::black_box(());
}

struct Rusty;

impl kernel::Module for Rusty {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        for _ in 0..PASSES {
            marked_0();
            marked_100();
            marked_10000();
            marked_with_marks();
        }
        rusty_mark();
        Ok(Self)
    }
}

impl Drop for Rusty {
    fn drop(&mut self) {
        for _ in 0..PASSES {
            rusty_run_0();
            rusty_run_100();
            rusty_run_10000();
        }
    }
}
