// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps signals from holding a thread in one place for ever.
//!
//! Hardware and clocks are throttled, which lets a thread move on. Exact events are not, and a
//! signal can bring their cause back: it makes the kernel abandon a page fault that needs a retry,
//! it breaks off a system call that would sleep, and the return from its handler hits tracepoints.
//! So some overflows at the place of the last signal get none.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thread's signals at one place.
#[derive(Default)]
pub struct Streak {
    /// Where the thread was at its last signal, and the address that it faulted on.
    ip: AtomicU64,
    address: AtomicU64,
    /// Further signals at that place in the high half, and overflows since the last in the low.
    repeats: AtomicU64,
}

impl Streak {
    /// Whether an overflow is to go without a signal. At least `least` follow each signal so.
    #[inline]
    pub fn spares(&self, ip: u64, address: u64, least: u32) -> bool {
        if self.address.load(Relaxed) == address && self.ip.load(Relaxed) == ip {
            return self.spares_repeat(least);
        }
        self.ip.store(ip, Relaxed);
        self.address.store(address, Relaxed);
        self.repeats.store(0, Relaxed);
        false
    }

    /// One attempt may cause many overflows, and other monitors may signal in our pauses. So the
    /// 16th signal earns a pause of 1, the 32nd of 2, the 48th of 1, the 64th of 4, and so on:
    /// some pause is long enough, and a loop that only looks stuck gives up few signals.
    #[cold]
    fn spares_repeat(&self, least: u32) -> bool {
        let repeats = self.repeats.load(Relaxed);
        let (signals, spared) = (((repeats >> 32) as u32).wrapping_add(1), repeats as u32);
        let spares = spared < least.max((signals & signals.wrapping_neg()) / 16);
        let next = if spares {
            repeats.wrapping_add(1)
        } else {
            u64::from(signals) << 32
        };
        self.repeats.store(next, Relaxed);
        spares
    }
}
