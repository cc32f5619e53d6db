// SPDX-License-Identifier: GPL-2.0

//! The part of a configured monitor that is used without its mutex.

use crate::{
    common::ring::WORD,
    config::{Config, MAX_COUNTERS},
    counter::{group::Group, overflow::Counter},
    monitor::registry::{HooksUse, Registry},
    support::refusal::Outcome,
    sys::{Buffer, Shared, User, WaitQueue},
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct Session {
    pub(crate) group: Group,
    /// What it records is only for those with `CAP_PERFMON`.
    pub(crate) privileged: bool,
    _hooks: Option<HooksUse>,
}

impl Session {
    pub(crate) fn new(
        config: &mut Config,
        queue: &Arc<WaitQueue>,
        registry: &Shared<Registry>,
    ) -> Outcome<Self> {
        let follows_tasks = config.target.task().is_some();
        Ok(Self {
            group: Group::new(config, queue, &registry.ledger)?,
            privileged: config.privileged,
            _hooks: follows_tasks.then(|| HooksUse::new(registry)).transpose()?,
        })
    }

    /// Whether `poll` is to report something to read.
    pub(crate) fn is_ready(&self, hung_up: bool) -> bool {
        match &self.group.parts.rings {
            Some(rings) => rings.is_ready() || (hung_up && rings.has_data()),
            None => self.group.counters().any(Counter::has_unread),
        }
    }

    /// Copies out records or, without rings, each counter's overflows. Returns 0 if there are none.
    pub(crate) fn read(&self, to: User, size: usize) -> Result<usize> {
        if let Some(rings) = &self.group.parts.rings {
            return rings.read(to, size);
        }
        let bytes = self.group.width.saturating_mul(WORD);
        if size < bytes || !self.group.counters().any(Counter::is_count_only) {
            return Err(EINVAL);
        }
        let mut unread = Buffer::<u64, MAX_COUNTERS>::new();
        for counter in self.group.counters() {
            unread.push(counter.take_unread());
        }
        if unread.iter().all(|overflows| *overflows == 0) {
            return Ok(0);
        }
        to.put_slice(&unread).map(|()| bytes).inspect_err(|_| {
            for (counter, overflows) in self.group.counters().zip(unread.iter()) {
                counter.put_back_unread(*overflows);
            }
        })
    }
}
