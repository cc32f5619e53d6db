// SPDX-License-Identifier: GPL-2.0

//! What the counters of a group share.

use crate::{
    common::{
        budget::Budget,
        totals::{Evicted, Throttled},
    },
    config::{Config, Delivery},
    delivery::{handler::HandlerSlot, rings::Rings, waker::Waker},
    support::{presence::Presence, quota::Ledger, refusal::Outcome, threads::Threads},
    sys::{Peeks, Shared, WaitQueue, GFP},
};
use core::sync::atomic::AtomicU64;
use kernel::sync::Arc;

pub(crate) struct Parts {
    /// Lane by lane, a cell for each counter. Empty for a process.
    pub(crate) peeks: Arc<Peeks>,
    pub(crate) rings: Option<Shared<Rings>>,
    /// `None` for CPUs.
    pub(crate) threads: Option<Arc<Threads>>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) throttled: Arc<Throttled>,
    pub(crate) evicted: Arc<Evicted>,
    pub(crate) waker: Arc<Waker>,
    /// Raised when counters on CPUs are enabled or throttled: readings from two epochs have a gap
    /// between them.
    pub(crate) epoch: Arc<AtomicU64>,
    /// For delivery to the kernel.
    pub(crate) handler: Option<Arc<HandlerSlot>>,
    /// If only overflows inside regions count.
    pub(crate) presence: Option<Arc<Presence>>,
}

impl Parts {
    pub(super) fn new(
        config: &mut Config,
        queue: &Arc<WaitQueue>,
        ledger: &Arc<Ledger>,
    ) -> Outcome<Self> {
        let (width, lanes) = (config.specs.len(), config.target.lanes());
        let waker = Arc::new(Waker::new(queue.clone(), &mut config.delivery, lanes)?, GFP)?;
        let cells = if config.target.is_process() {
            0
        } else {
            lanes.saturating_mul(width)
        };
        Ok(Self {
            peeks: Arc::new(Peeks::new(cells)?, GFP)?,
            rings: match config.ring_size {
                0 => None,
                _ => Some(Shared::new(Rings::new(config, &waker, ledger)?)?),
            },
            threads: match config.target.max_threads() {
                Some(limit) => Some(Arc::new(Threads::new(limit)?, GFP)?),
                None => None,
            },
            budget: Arc::new(Budget::unlimited(), GFP)?,
            throttled: Arc::new(Throttled::default(), GFP)?,
            evicted: Arc::new(Evicted::default(), GFP)?,
            waker,
            epoch: Arc::new(AtomicU64::new(0), GFP)?,
            handler: matches!(config.delivery, Delivery::Kernel)
                .then(HandlerSlot::new)
                .transpose()?,
            presence: config.within.then(Presence::new).transpose()?,
        })
    }
}
