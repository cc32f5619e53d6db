// SPDX-License-Identifier: GPL-2.0

//! Tokens that prove the calling context, and facts about CPUs and time.

use core::{marker::PhantomData, ops::Deref};

unsafe extern "C" {
    fn pmn_rcu_lock();
    fn pmn_rcu_unlock();
    fn pmn_irq_save() -> usize;
    fn pmn_irq_restore(flags: usize);
    safe fn pmn_cpu_ids() -> u32;
    safe fn pmn_cpu_possible(cpu: usize) -> bool;
    safe fn pmn_cpu_online(cpu: usize) -> bool;
    safe fn pmn_jiffies() -> usize;
    safe fn pmn_cond_resched();
    safe fn ktime_get_mono_fast_ns() -> u64;
}

/// Proof that no RCU grace period can end. Its holder must not sleep.
pub(crate) struct Rcu(PhantomData<*mut ()>);

impl Rcu {
    /// Runs `body` in a read-side section.
    #[inline]
    pub(crate) fn read<R>(body: impl FnOnce(&Rcu) -> R) -> R {
        // SAFETY: Paired with the unlock below.
        unsafe { pmn_rcu_lock() };
        let result = body(&Rcu(PhantomData));
        // SAFETY: Locked above, and the token is gone.
        unsafe { pmn_rcu_unlock() };
        result
    }
}

/// Proof that interrupts are off: only an NMI can come between, the CPU cannot change, and no
/// grace period can end.
pub(crate) struct IrqOff(Rcu);

impl IrqOff {
    /// Runs `body` with interrupts off. Any context may call this.
    #[inline(always)]
    pub(crate) fn with<R>(body: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: Paired with the restore below.
        let flags = unsafe { pmn_irq_save() };
        // SAFETY: Interrupts are off until the token is gone.
        let result = body(&unsafe { Self::assume() });
        // SAFETY: `flags` came from the save above.
        unsafe { pmn_irq_restore(flags) };
        result
    }

    /// # Safety
    ///
    /// Interrupts must be off for as long as the token lives.
    #[inline(always)]
    pub(super) unsafe fn assume() -> Self {
        Self(Rcu(PhantomData))
    }
}

impl Deref for IrqOff {
    type Target = Rcu;

    #[inline(always)]
    fn deref(&self) -> &Rcu {
        &self.0
    }
}

/// One more than the highest possible CPU number.
pub(crate) fn cpu_ids() -> usize {
    pmn_cpu_ids() as usize
}

pub(crate) fn cpu_possible(cpu: usize) -> bool {
    pmn_cpu_possible(cpu)
}

/// The answer may be stale by the time it is used.
pub(crate) fn cpu_online(cpu: usize) -> bool {
    pmn_cpu_online(cpu)
}

/// `CLOCK_MONOTONIC`, in nanoseconds. Safe in NMI.
#[inline(always)]
pub(crate) fn now() -> u64 {
    ktime_get_mono_fast_ns()
}

/// The number of timer ticks, which wraps.
pub(crate) fn ticks() -> u64 {
    pmn_jiffies() as u64
}

/// Lets other tasks run, in a long loop that may sleep.
pub(crate) fn yield_cpu() {
    pmn_cond_resched();
}
