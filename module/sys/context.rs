// SPDX-License-Identifier: GPL-2.0

//! Tokens that prove the calling context, and facts about CPUs and time.

use super::ffi;
use core::{marker::PhantomData, ops::Deref};
use kernel::bindings;

/// Proof that no RCU grace period can end. Its holder must not sleep.
pub(crate) struct Rcu(PhantomData<*mut ()>);

impl Rcu {
    /// Runs `body` in a read-side section.
    #[inline]
    pub(crate) fn read<R>(body: impl FnOnce(&Rcu) -> R) -> R {
        // SAFETY: Paired with the unlock below.
        unsafe { ffi::pmn_rcu_lock() };
        let result = body(&Rcu(PhantomData));
        // SAFETY: Locked above, and the token is gone.
        unsafe { ffi::pmn_rcu_unlock() };
        result
    }
}

/// Proof that interrupts are off: only an NMI can come between, the CPU cannot change, and no
/// grace period can end.
pub(crate) struct IrqOff(Rcu);

impl IrqOff {
    /// Runs `body` with interrupts off. Any context may call this.
    #[inline]
    pub(crate) fn with<R>(body: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: Paired with the restore below.
        let flags = unsafe { ffi::pmn_irq_save() };
        // SAFETY: Interrupts are off until the token is gone.
        let result = body(&unsafe { Self::assume() });
        // SAFETY: `flags` came from the save above.
        unsafe { ffi::pmn_irq_restore(flags) };
        result
    }

    /// # Safety
    ///
    /// Interrupts must be off for as long as the token lives.
    #[inline]
    pub(super) unsafe fn assume() -> Self {
        Self(Rcu(PhantomData))
    }
}

impl Deref for IrqOff {
    type Target = Rcu;

    #[inline]
    fn deref(&self) -> &Rcu {
        &self.0
    }
}

/// One more than the highest possible CPU number.
pub(crate) fn cpu_ids() -> usize {
    ffi::pmn_cpu_ids() as usize
}

/// # Safety
///
/// `mask` must be one of the kernel's static masks.
unsafe fn has_cpu(mask: *const bindings::cpumask, cpu: usize) -> bool {
    let word = mask.cast::<u64>().wrapping_add(cpu / 64);
    // SAFETY: Such a mask has a bit for each number below `cpu_ids`. It may change meanwhile.
    cpu < cpu_ids() && unsafe { word.read_volatile() } >> (cpu % 64) & 1 != 0
}

pub(crate) fn cpu_possible(cpu: usize) -> bool {
    // SAFETY: The mask is static.
    unsafe { has_cpu(&raw const bindings::__cpu_possible_mask, cpu) }
}

/// The answer may be stale by the time it is used.
pub(crate) fn cpu_online(cpu: usize) -> bool {
    // SAFETY: The mask is static.
    unsafe { has_cpu(&raw const bindings::__cpu_online_mask, cpu) }
}

/// `CLOCK_MONOTONIC`, in nanoseconds. Safe in NMI.
#[inline]
pub(crate) fn now() -> u64 {
    // SAFETY: Any context may call it.
    unsafe { bindings::ktime_get_mono_fast_ns() }
}

/// The time from one of the scheduler's ticks to the next. `bindings::HZ` is user space's.
pub(crate) const TICK_NANOSECONDS: u64 = {
    let hz = bindings::CONFIG_HZ as u64;
    (1_000_000_000 + hz / 2) / hz
};

/// The number of timer ticks, which wraps.
pub(crate) fn ticks() -> u64 {
    // SAFETY: It is a static word, which C too declares volatile.
    unsafe { (&raw const bindings::jiffies).read_volatile() as u64 }
}

/// Lets other tasks run, in a long loop that may sleep.
pub(crate) fn yield_cpu() {
    ffi::pmn_cond_resched();
}
