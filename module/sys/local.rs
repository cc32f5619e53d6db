// SPDX-License-Identifier: GPL-2.0

//! Changes to a word that one CPU writes at a time, as the kernel's `local_t` has them.
//!
//! An NMI cannot split one. Another CPU may read the word, but if it writes, a change can be lost.
//! That spares x86 its `lock` prefix, which is also a full barrier.

use core::sync::atomic::AtomicU64;

#[cfg(CONFIG_X86)]
#[inline]
pub(crate) fn increment(word: &AtomicU64) {
    // SAFETY: The word is valid and aligned, and to others this is a relaxed load and store of it.
    unsafe { core::arch::asm!("inc qword ptr [{}]", in(reg) word.as_ptr(), options(nostack)) };
}

#[cfg(not(CONFIG_X86))]
#[inline]
pub(crate) fn increment(word: &AtomicU64) {
    word.fetch_add(1, core::sync::atomic::Ordering::Relaxed);
}

/// Stores `new` if the word holds `old`, and says whether it did.
#[cfg(CONFIG_X86)]
#[inline]
pub(crate) fn exchange(word: &AtomicU64, old: u64, new: u64) -> bool {
    let mut found = old;
    // SAFETY: The word is valid and aligned, and to others this is a relaxed load and store of it.
    unsafe {
        core::arch::asm!(
            "cmpxchg qword ptr [{}], {}",
            in(reg) word.as_ptr(),
            in(reg) new,
            inout("rax") found,
            options(nostack),
        );
    }
    found == old
}

/// Stores `new` if the word holds `old`, and says whether it did.
#[cfg(not(CONFIG_X86))]
#[inline]
pub(crate) fn exchange(word: &AtomicU64, old: u64, new: u64) -> bool {
    use core::sync::atomic::Ordering::Relaxed;
    word.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
}
