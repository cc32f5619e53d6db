// SPDX-License-Identifier: MIT OR Apache-2.0

//! The PMU's counters and the CPU's timer, read from user mode.

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    pub const EXISTS: bool = true;
    pub const REQUEST: u64 = 0;

    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        let (low, high): (u64, u64);
        // The fences keep the work on either side from passing the read.
        // SAFETY: the caller may read that counter, and nothing but the outputs changes.
        unsafe {
            asm!("lfence", "rdpmc", "lfence", in("ecx") index, out("rax") low, out("rdx") high, options(nostack, preserves_flags));
        }
        Some((high << 32) | low)
    }

    #[inline(always)]
    pub fn timer() -> u64 {
        // SAFETY: every x86_64 has the instruction.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    pub const EXISTS: bool = true;
    /// The format bit `rdpmc`.
    pub const REQUEST: u64 = 1 << 1;

    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        let value;
        macro_rules! read {
            ($($index:literal)*; $($other:literal $name:literal)*) => {
                match index {
                    $($index => read!(concat!("pmevcntr", $index, "_el0")),)*
                    $($other => read!($name),)*
                    _ => return None,
                }
            };
            ($name:expr) => {
                // The barriers keep the work on either side from passing the read.
                // SAFETY: the caller may read that counter, and nothing but the output changes.
                unsafe { asm!("isb", concat!("mrs {}, ", $name), "isb", out(reg) value, options(nostack, preserves_flags)) }
            };
        }
        // The last is PMICNTR_EL0, which older assemblers do not know.
        read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30;
            31 "pmccntr_el0" 32 "S3_3_C9_C4_0");
        Some(value)
    }

    #[inline(always)]
    pub fn timer() -> u64 {
        let value;
        // SAFETY: Linux lets user mode read the virtual timer, and nothing but the output changes.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags)) };
        value
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub const EXISTS: bool = false;
    pub const REQUEST: u64 = 0;

    pub unsafe fn counter(_: u32) -> Option<u64> {
        None
    }

    pub fn timer() -> u64 {
        0
    }
}

/// Whether this architecture's counters can be read.
pub(super) const EXISTS: bool = arch::EXISTS;
/// What `config1` needs for that.
pub(super) const REQUEST: u64 = arch::REQUEST;

pub(super) use arch::timer;

/// # Safety
///
/// The mapped page of one of the calling thread's events has given `index + 1`, and every CPU has
/// that counter.
#[inline(always)]
pub(super) unsafe fn counter(index: u32) -> Option<u64> {
    // SAFETY: perf has opened that counter to this thread.
    unsafe { arch::counter(index) }
}
