// SPDX-License-Identifier: GPL-2.0

//! Signals to one thread, with the siginfo that the ABI lays down.

use super::{
    ffi::{self, pmn_saved as Saved},
    Overflow, Task, User,
};
use crate::abi;
use kernel::bindings::{self, SIGCHLD, SIGCONT, SIGKILL, SIGRTMIN, SIGSTOP, SIGURG, SIGWINCH};

const SIGRTMAX: u32 = 64;

/// The system calls that a pending signal would undo, come at once again after, or never come
/// after: `clone`, `clone3`, `rt_sigreturn`, `rt_sigprocmask`, `exit`, and those in each comment.
const FRAGILE: &[i32] = match cfg!(CONFIG_X86) {
    // `exit_group`, `fork` and `vfork`.
    true => &[56, 435, 15, 14, 60, 231, 57, 58],
    // `exit_group`.
    false => &[220, 435, 139, 135, 93, 94],
};
/// The same for 32-bit tasks.
const FRAGILE_32: &[i32] = match cfg!(CONFIG_RISCV) {
    true => FRAGILE,
    // With `fork`, `vfork` and `sigreturn`. i386 and arm differ only in `exit_group`.
    false if cfg!(CONFIG_X86) => &[120, 435, 173, 175, 1, 252, 2, 190, 119],
    false => &[120, 435, 173, 175, 1, 248, 2, 190, 119],
};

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
        let regs = ffi::pmn_user_regs();
        let fragile = |call| match regs.compat {
            true => FRAGILE_32.contains(&call),
            false => FRAGILE.contains(&call),
        };
        // arm64 takes interrupts, skidding ones above all, before it notes which call a task is
        // making. This may also hold just after such a call, which does no harm.
        let enters_fragile = || {
            const SVC: u32 = 0xd400_0001;
            // The word that it is in, which cannot reach into another page.
            let at = regs.ip.wrapping_sub(4);
            let is_svc = |[word]: [u64; 1]| (word >> (at % 8 * 8)) as u32 == SVC;
            cfg!(CONFIG_ARM64)
                && !regs.compat
                && fragile(regs.x8)
                && User::new(at & !7).peek().is_some_and(is_svc)
        };
        // SAFETY: The current task is alive. A wake-up may change its state meanwhile.
        let state = || unsafe { (&raw const (*ffi::pmn_current()).__state).read_volatile() };
        match regs.syscall {
            ..0 if enters_fragile() => Self::Fragile(regs.ip),
            ..0 => Self::Outside(regs.ip),
            call if fragile(call) => Self::Fragile(regs.ip),
            _ if state() == bindings::TASK_RUNNING => Self::Syscall(regs.ip),
            _ => Self::Sleep(regs.ip),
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
        let catchable =
            matches!(number as u32, 1..=SIGRTMAX) && !matches!(number as u32, SIGKILL | SIGSTOP);
        // INVARIANT: Only a catchable number gets through.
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
        self.number >= SIGRTMIN as i32
    }

    /// For the current task. Safe in NMI.
    #[inline]
    pub(crate) fn outlook(&self) -> Outlook {
        const SIG_DFL: usize = 0;
        const SIG_IGN: usize = 1;
        let task = ffi::pmn_current_if_staying();
        // SAFETY: The current task is alive. A forced signal may change its mask meanwhile.
        let blocked = || unsafe { (&raw const (*task).blocked.sig[0]).read_volatile() };
        if task.is_null() || blocked() >> self.index() & 1 != 0 {
            return Outlook::Unheard;
        }
        // SAFETY: A task keeps its handlers until it execs or exits, and its process for good.
        // Other threads may change both meanwhile.
        let (handler, process) = unsafe {
            let handler = &raw const (*(*task).sighand).action[self.index()].sa.sa_handler;
            (
                handler.cast::<usize>().read_volatile(),
                &raw const (*(*task).signal).flags,
            )
        };
        let does_nothing_by_default = || {
            matches!(self.number as u32, SIGCHLD | SIGCONT | SIGURG | SIGWINCH)
                // SAFETY: As above.
                || unsafe { process.read_volatile() } & bindings::SIGNAL_UNKILLABLE != 0
        };
        if handler == SIG_IGN || (handler == SIG_DFL && does_nothing_by_default()) {
            return Outlook::Unheard;
        }
        // SAFETY: The current task is alive.
        match self.is_pending(unsafe { Task::from_raw(task) }) {
            true => Outlook::Pending,
            false => Outlook::Clear,
        }
    }

    /// Its place in a task's sets and tables. The remainder spares a check of bounds.
    #[inline]
    fn index(&self) -> usize {
        (self.number as usize).wrapping_sub(1) % SIGRTMAX as usize
    }

    #[inline]
    fn is_pending(&self, task: &Task) -> bool {
        // SAFETY: A borrowed task is alive. Others may signal it meanwhile.
        let set = unsafe { (&raw const (*task.as_raw()).pending.signal.sig[0]).read_volatile() };
        set >> self.index() & 1 != 0
    }

    /// Whether this very signal waits in `task`'s queue. The context must allow `send`.
    pub(crate) fn is_queued(&self, task: &Task) -> bool {
        let mask = abi::PMU_NOTIFY_SI_MAGIC_MASK | abi::PMU_NOTIFY_SI_COUNTER_MASK;
        if !self.is_pending(task) {
            return false;
        }
        // SAFETY: A borrowed task is alive, and the shim only compares the number.
        unsafe { ffi::pmn_signal_queued(task.as_raw(), self.number, self.id, self.tag, mask) }
    }

    /// Takes locks, so it is for an irq_work, or where [`Overflow::may_lock`] holds.
    #[inline]
    pub(crate) fn send(&self, task: &Task, ip: u64, flags: u32, overrun: i32) -> bool {
        let tag = self.tag | flags << abi::PMU_NOTIFY_SI_FLAGS_SHIFT;
        // SAFETY: A borrowed task is alive, and the invariant makes the number a signal.
        unsafe { ffi::pmn_signal_send(task.as_raw(), self.number, self.id, tag, overrun, ip) == 0 }
    }
}

impl Overflow {
    /// Whether the task's user is at `RLIMIT_SIGPENDING`.
    pub(crate) fn signal_queue_is_full(&self) -> bool {
        // SAFETY: Interrupts are off during an overflow, which keeps the credentials alive.
        let pending = unsafe { ffi::pmn_signals_pending() };
        pending >= self.task().limit::<{ bindings::RLIMIT_SIGPENDING }>()
    }

    /// `None` if an NMI came before the task had said why it entered the kernel.
    pub(crate) fn entry(&self) -> Option<Entry> {
        (self.saved() == Saved::All).then(Entry::of_current)
    }
}
