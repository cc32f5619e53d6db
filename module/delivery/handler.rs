// SPDX-License-Identifier: GPL-2.0

//! Delivery to another module's handler: in the interrupt, or deferred to a workqueue.

use crate::{
    config::MAX_COUNTERS,
    delivery::sample::Hit,
    sys::{
        self, Callback, Deferred, Immediate, IrqHandler, IrqOff, IrqWork, Notice, Overflow,
        RcuCell, Shared, Work, WorkHandler, GFP,
    },
};
use core::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{prelude::*, sync::Arc};

/// What a handler is told of one overflow.
pub(crate) fn notice(counter: u32, overflow: &Overflow, hit: Hit) -> Notice {
    Notice {
        ip: hit.ip,
        overflows: 1,
        counter,
        cpu: overflow.cpu,
        pid: overflow.task().process_id(),
        flags: hit.flags,
    }
}

/// One counter's overflows on one CPU that wait for the handler. The fields tell of the first, and
/// are written only while there is none.
#[derive(Default)]
struct Pending {
    overflows: AtomicU64,
    ip: AtomicU64,
    pid: AtomicU32,
    flags: AtomicU32,
}

/// Aligned, because each CPU writes its own.
#[repr(align(64))]
struct Backlog {
    by_counter: [Pending; MAX_COUNTERS],
    cpu: u32,
    callback: Deferred,
}

impl Backlog {
    /// Returns whether it is the first to wait, and so has no run of the handler coming yet.
    fn add(&self, notice: &Notice) -> bool {
        let Some(pending) = self.by_counter.get(notice.counter as usize) else {
            return false;
        };
        // Its successor, `try_update`, needs Rust 1.95.
        #[allow(deprecated)]
        let before = pending.overflows.fetch_update(Release, Acquire, |before| {
            if before == 0 {
                pending.ip.store(notice.ip, Relaxed);
                pending.pid.store(notice.pid, Relaxed);
                pending.flags.store(notice.flags, Relaxed);
            }
            Some(before.wrapping_add(1))
        });
        before == Ok(0)
    }
}

impl WorkHandler for Backlog {
    fn run(&self) {
        for (counter, pending) in self.by_counter.iter().enumerate() {
            if pending.overflows.load(Acquire) != 0 {
                self.callback.call(&Notice {
                    ip: pending.ip.load(Relaxed),
                    pid: pending.pid.load(Relaxed),
                    flags: pending.flags.load(Relaxed),
                    overflows: pending.overflows.swap(0, Release),
                    counter: counter as u32,
                    cpu: self.cpu,
                });
            }
        }
    }
}

impl IrqHandler for Work<Backlog> {
    fn run(&self) {
        self.queue();
    }
}

enum Handler {
    Immediate(Immediate),
    /// By CPU.
    Deferred(KVVec<IrqWork<Work<Backlog>>>),
}

/// Where a monitor's overflows go, if its delivery is to the kernel.
pub(crate) struct HandlerSlot {
    handler: RcuCell<Handler>,
    taken: AtomicBool,
}

impl HandlerSlot {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let slot = Self {
            handler: RcuCell::new(),
            taken: AtomicBool::new(false),
        };
        Ok(Arc::new(slot, GFP)?)
    }

    /// Returns false if there is no handler. Safe in NMI.
    pub(crate) fn tell(&self, notice: &Notice, irq_off: &IrqOff) -> bool {
        match self.handler.get(irq_off) {
            Some(Handler::Immediate(callback)) => callback.call(notice, irq_off),
            Some(Handler::Deferred(lanes)) => {
                let Some(lane) = lanes.get(notice.cpu as usize) else {
                    return false;
                };
                // An irq_work can be the event, so one for every overflow could loop for ever.
                if lane.add(notice) {
                    IrqWork::queue(lane);
                }
            }
            None => return false,
        }
        true
    }
}

/// A handler's place in a slot. Dropping it waits for the handler's last call.
pub(crate) struct Subscription {
    slot: Arc<HandlerSlot>,
    handler: Shared<Handler>,
}

impl Subscription {
    pub(crate) fn new(slot: &Arc<HandlerSlot>, callback: Callback) -> Result<Self> {
        let handler = Shared::new(match callback {
            Callback::Immediate(callback) => Handler::Immediate(callback),
            Callback::Deferred(callback) => Handler::Deferred(sys::table(sys::cpu_ids(), |cpu| {
                IrqWork::new(Work::new(Backlog {
                    by_counter: Default::default(),
                    cpu: cpu as u32,
                    callback: callback.clone(),
                })?)
            })?),
        })?;
        if slot.taken.swap(true, Acquire) {
            return Err(EBUSY);
        }
        slot.handler.set(Some(handler.clone()));
        let slot = slot.clone();
        Ok(Self { slot, handler })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.slot.handler.set(None);
        sys::wait_for_points();
        if let Handler::Deferred(lanes) = &*self.handler {
            for lane in lanes.iter() {
                IrqWork::sync(lane);
                Work::sync(lane);
            }
        }
        self.slot.taken.store(false, Release);
    }
}
