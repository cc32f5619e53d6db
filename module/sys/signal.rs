// SPDX-License-Identifier: GPL-2.0

//! Signals to one thread, with the siginfo that the ABI lays down.

use super::{overflow::Saved, Overflow, Task};
use crate::abi;

unsafe extern "C" {
    fn pmn_signal_outlook(signal: i32) -> u32;
    fn pmn_signal_queue_full() -> bool;
    fn pmn_signal_queued(task: &Task, signal: i32, id: i32, tag: u32, tag_mask: u32) -> bool;
    fn pmn_signal_send(task: &Task, signal: i32, id: i32, tag: u32, overrun: i32, ip: u64) -> i32;
    safe fn pmn_user_entry(ip: &mut u64) -> u32;
}

const SIGKILL: i32 = 9;
const SIGSTOP: i32 = 19;
const SIGRTMIN: i32 = 32;
const SIGRTMAX: i32 = 64;

/// What would become of a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// It would be handled on the way back to user mode.
    Clear,
    /// The same, but one with its number is waiting already.
    Pending,
    /// The task blocks or ignores it, or is in exec or exit.
    Unheard,
}

/// Why a task is in the kernel.
pub(crate) enum Entry {
    /// A fault or an interrupt at this address, or the last steps of a signal's return to it.
    Outside(u64),
    /// A system call that returns to this address.
    Syscall(u64),
    /// The same, about to sleep.
    Sleep(u64),
    /// `fork`, which a signal restarts; `sigreturn`, which every signal causes; or `exit` or
    /// `sigprocmask`, after which the task may never take it.
    Fragile(u64),
}

impl Entry {
    /// It means something only for a user task that is in the kernel for a reason of its own. In an
    /// NMI, ask the [`Overflow`].
    pub(crate) fn of_current() -> Self {
        let mut ip = 0;
        match pmn_user_entry(&mut ip) {
            0 => Self::Outside(ip),
            1 => Self::Syscall(ip),
            2 => Self::Sleep(ip),
            _ => Self::Fragile(ip),
        }
    }
}

/// A signal as one counter sends it.
///
/// # Invariants
///
/// `number` is from 1 to `SIGRTMAX`.
#[derive(Clone, Copy)]
pub(crate) struct Signal {
    number: i32,
    id: i32,
    tag: u32,
}

impl Signal {
    /// Refuses a number that no handler can catch.
    pub(crate) fn new(number: i32, id: i32) -> Option<Self> {
        let catchable = (1..=SIGRTMAX).contains(&number) && number != SIGKILL && number != SIGSTOP;
        catchable.then_some(Self {
            number,
            id,
            tag: abi::PMU_NOTIFY_SI_MAGIC,
        })
    }

    pub(crate) fn for_counter(self, index: u16) -> Self {
        let tag = abi::PMU_NOTIFY_SI_MAGIC | u32::from(index);
        Self { tag, ..self }
    }

    /// Real-time signals queue. A standard one vanishes if its number is pending, and loses its
    /// siginfo if the queue is full, while the kernel reports success.
    #[inline]
    pub(crate) fn is_real_time(&self) -> bool {
        self.number >= SIGRTMIN
    }

    /// For the current task. Safe in NMI.
    #[inline]
    pub(crate) fn outlook(&self) -> Outlook {
        // SAFETY: The number is valid, by the invariant.
        match unsafe { pmn_signal_outlook(self.number) } {
            0 => Outlook::Clear,
            2 => Outlook::Pending,
            _ => Outlook::Unheard,
        }
    }

    /// Whether this very signal waits in `task`'s queue. The context must allow `send`.
    pub(crate) fn is_queued(&self, task: &Task) -> bool {
        let mask = abi::PMU_NOTIFY_SI_MAGIC_MASK | abi::PMU_NOTIFY_SI_COUNTER_MASK;
        // SAFETY: The number is valid, by the invariant.
        unsafe { pmn_signal_queued(task, self.number, self.id, self.tag, mask) }
    }

    /// Takes locks, so it is for an irq_work, or where [`Overflow::may_lock`] holds.
    #[inline]
    pub(crate) fn send(&self, task: &Task, ip: u64, flags: u32, overrun: i32) -> bool {
        let tag = self.tag | flags << abi::PMU_NOTIFY_SI_FLAGS_SHIFT;
        // SAFETY: The number is valid, by the invariant.
        unsafe { pmn_signal_send(task, self.number, self.id, tag, overrun, ip) == 0 }
    }
}

impl Overflow {
    /// Whether the task's user is at `RLIMIT_SIGPENDING`.
    pub(crate) fn signal_queue_is_full(&self) -> bool {
        // SAFETY: Interrupts are off during an overflow, which keeps the credentials alive.
        unsafe { pmn_signal_queue_full() }
    }

    /// `None` if an NMI came before the task had said why it entered the kernel.
    pub(crate) fn entry(&self) -> Option<Entry> {
        (self.saved() == Saved::All).then(Entry::of_current)
    }
}
