// SPDX-License-Identifier: GPL-2.0

//! Delivery by a signal to the thread that overflowed.
//!
//! ```text
//!   overflow ──► sent now, or from an irq_work ──────────────► delivered
//!       └──────► owed ──► rides on the thread's next signal ──► merged
//!                  └────► the thread exits, or a stop ────────► lost
//! ```
//!
//! An overflow is owed whenever a signal would not be heard, would coalesce with another, or would
//! keep the thread from getting anywhere.

use crate::{
    abi,
    common::{budget::Budget, spec::Kind, streak::Streak},
    delivery::sample::Hit,
    support::{accumulate, threads::Threads},
    sys::{self, Entry, IrqHandler, IrqWork, Outlook, Overflow, Signal, Task, TaskSlot, GFP},
};
use core::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{prelude::*, sync::Arc};

/// The state under one slot of [`Threads`]. Aligned, because each thread writes its own.
#[derive(Default)]
#[repr(align(64))]
struct Recipient {
    owed: AtomicU64,
    delivered: AtomicU64,
    merged: AtomicU64,
    streak: Streak,
    /// An irq_work has found our signal still queued. An NMI cannot look for itself.
    seen_queued: AtomicBool,
}

/// What a thread's slot costs.
pub(crate) const BYTES_PER_THREAD: usize = core::mem::size_of::<Recipient>();

struct Sender {
    signal: Signal,
    threads: Arc<Threads>,
    recipients: KVVec<Recipient>,
    budget: Arc<Budget>,
    lost: AtomicU64,
}

impl Sender {
    /// What we keep for `task`. If there is nothing, counts an overflow as lost.
    #[inline]
    fn recipient(&self, task: &Task) -> Option<&Recipient> {
        let recipient = self
            .threads
            .find(task)
            .and_then(|slot| self.recipients.get(slot));
        if recipient.is_none() {
            self.lost.fetch_add(1, Relaxed);
            self.budget.refund();
        }
        recipient
    }

    /// Owes the overflow in hand, and `earlier` ones.
    #[cold]
    fn owe(&self, recipient: &Recipient, earlier: u64) {
        recipient.owed.fetch_add(earlier.saturating_add(1), Relaxed);
        self.budget.refund();
    }

    /// `is_current` says that `task` cannot take the signal before this returns.
    #[inline(always)]
    fn send(&self, recipient: &Recipient, task: &Task, ip: u64, flags: u32, is_current: bool) {
        let mut earlier = 0;
        if recipient.owed.load(Relaxed) != 0 {
            let owed = recipient.owed.swap(0, Relaxed);
            earlier = owed.min(i32::MAX as u64);
            recipient
                .owed
                .fetch_add(owed.wrapping_sub(earlier), Relaxed);
        }
        // Another CPU may just have sent the same standard signal, and then ours has vanished.
        let arrived = self.signal.send(task, ip, flags, earlier as i32)
            && (self.signal.is_real_time() || !is_current || self.signal.is_queued(task));
        if !arrived {
            return self.owe(recipient, earlier);
        }
        recipient.delivered.fetch_add(1, Relaxed);
        if earlier != 0 {
            recipient.merged.fetch_add(earlier, Relaxed);
        }
    }
}

/// One lane's signal on its way out of a context that cannot send it.
struct Deferred {
    sender: Arc<Sender>,
    /// Set from `hold` until the signal is sent, so that sending cannot cause another.
    busy: AtomicBool,
    task: TaskSlot,
    ip: AtomicU64,
    flags: AtomicU32,
}

impl Deferred {
    /// Returns false if it holds a signal already.
    fn hold(&self, task: &Task, hit: Hit) -> bool {
        if self.busy.swap(true, Acquire) {
            return false;
        }
        self.ip.store(hit.ip, Relaxed);
        self.flags.store(hit.flags, Relaxed);
        self.task.replace(Some(task.hold()));
        true
    }
}

impl IrqHandler for Deferred {
    fn run(&self) {
        let Some(task) = self.task.replace(None) else {
            return;
        };
        let sender = &self.sender;
        if let Some(recipient) = sender.recipient(&task) {
            // Since the overflow the task may have entered a system call, or changed its mask.
            let is_current = task.is_current();
            let outlook = is_current.then(|| sender.signal.outlook());
            let is_fragile = || matches!(Entry::of_current(), Entry::Fragile(_));
            if outlook == Some(Outlook::Unheard) || (is_current && is_fragile()) {
                sender.owe(recipient, 0);
            } else if outlook != Some(Outlook::Clear) && sender.signal.is_queued(&task) {
                recipient.seen_queued.store(true, Relaxed);
                sender.owe(recipient, 0);
            } else {
                let (ip, flags) = (self.ip.load(Relaxed), self.flags.load(Relaxed));
                sender.send(recipient, &task, ip, flags, is_current);
            }
        }
        self.busy.store(false, Release);
    }
}

/// The signals of one counter.
pub(crate) struct Signaller {
    sender: Arc<Sender>,
    lanes: KVVec<IrqWork<Deferred>>,
    /// `PMU_NOTIFY_SAMPLE_EXACT`, if every overflow has it.
    flags: u32,
    is_tracepoint: bool,
}

impl Signaller {
    pub(crate) fn new(
        signal: Signal,
        flags: u32,
        kind: Kind,
        lanes: usize,
        threads: &Arc<Threads>,
        budget: &Arc<Budget>,
    ) -> Result<Self> {
        let sender = Sender {
            signal,
            threads: threads.clone(),
            recipients: sys::table(threads.slots(), |_| Ok(Recipient::default()))?,
            budget: budget.clone(),
            lost: AtomicU64::new(0),
        };
        let sender = Arc::new(sender, GFP)?;
        let lanes = sys::table(lanes, |_| {
            IrqWork::new(Deferred {
                sender: sender.clone(),
                busy: AtomicBool::new(false),
                task: TaskSlot::default(),
                ip: AtomicU64::new(0),
                flags: AtomicU32::new(0),
            })
        })?;
        Ok(Self {
            sender,
            lanes,
            flags,
            is_tracepoint: kind == Kind::Tracepoint,
        })
    }

    /// Safe in NMI.
    #[inline(always)]
    pub(crate) fn notify(&self, overflow: &Overflow, mut hit: Hit, lane: usize) {
        let (sender, task) = (&*self.sender, overflow.task());
        let Some(recipient) = sender.recipient(task) else {
            return;
        };
        let signal = &sender.signal;
        let outlook = signal.outlook();
        if outlook == Outlook::Unheard || self.would_repeat(recipient, overflow) {
            return sender.owe(recipient, 0);
        }

        hit.flags |= self.flags;
        let may_lock = overflow.may_lock();
        let pending = outlook == Outlook::Pending;
        let is_futile = if may_lock && signal.is_real_time() {
            pending && signal.is_queued(task)
        } else {
            // An irq_work is an event too, so one that cannot end in a signal must not be queued.
            if !pending {
                recipient.seen_queued.store(false, Relaxed);
            }
            let coalesces = !signal.is_real_time() || recipient.seen_queued.load(Relaxed);
            (pending && coalesces) || overflow.signal_queue_is_full()
        };
        if is_futile {
            return sender.owe(recipient, 0);
        }
        if may_lock {
            return sender.send(recipient, task, hit.ip, hit.flags, true);
        }
        match self.lanes.get(lane) {
            Some(deferred) if deferred.hold(task, hit) => deferred.queue(),
            _ => sender.owe(recipient, 0),
        }
    }

    /// Whether a signal now could bring the thread straight back to this same overflow.
    #[inline]
    fn would_repeat(&self, recipient: &Recipient, overflow: &Overflow) -> bool {
        let (mut ip, mut least) = (overflow.ip, 1);
        // The tracepoints of system calls come with the registers of user mode.
        if overflow.in_kernel() || self.is_tracepoint {
            // The irq_work looks again.
            let Some(entry) = overflow.entry() else {
                return false;
            };
            (ip, least) = match entry {
                Entry::Outside(ip) | Entry::Sleep(ip) => (ip, 1),
                // Most system calls end whether or not a signal waits.
                Entry::Syscall(ip) => (ip, 0),
                Entry::Fragile(_) if overflow.in_kernel() => return true,
                Entry::Fragile(ip) => (ip, 1),
            };
        }
        self.flags & abi::PMU_NOTIFY_SAMPLE_EXACT != 0
            && recipient.streak.spares(ip, overflow.address, least)
    }

    /// Gives up what the thread in `slot` is owed.
    pub(crate) fn write_off(&self, slot: usize) {
        if let Some(recipient) = self.sender.recipients.get(slot) {
            if recipient.owed.load(Relaxed) != 0 {
                self.sender
                    .lost
                    .fetch_add(recipient.owed.swap(0, Relaxed), Relaxed);
            }
        }
    }

    /// After the last overflow: sends what is on its way, and gives up what is owed. May sleep.
    pub(crate) fn settle(&self) {
        self.lanes.iter().for_each(IrqWork::sync);
        (0..self.sender.recipients.len()).for_each(|slot| self.write_off(slot));
    }

    pub(crate) fn add_to(&self, stats: &mut abi::pmu_notify_stats) {
        for recipient in self.sender.recipients.iter() {
            accumulate(&mut stats.delivered, &recipient.delivered);
            accumulate(&mut stats.merged, &recipient.merged);
            accumulate(&mut stats.pending, &recipient.owed);
        }
        accumulate(&mut stats.lost, &self.sender.lost);
    }
}
