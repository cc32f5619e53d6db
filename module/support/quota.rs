// SPDX-License-Identifier: GPL-2.0

//! What each user holds: monitors, and memory that counts against `RLIMIT_MEMLOCK`.

use crate::{
    support::refusal::{Outcome, Refusal},
    sys::{self, caller, mutex, Mutex, GFP},
};
use kernel::{prelude::*, sync::Arc};

/// For a user without `CAP_PERFMON`.
pub(crate) const MAX_MONITORS: usize = 2048;

/// The bytes of per-thread state and histograms that each user may have before they count as
/// locked memory.
const FREE_TABLE_BYTES: usize = 64 << 20;

/// How deeply shared values nest, and so how many grace periods a closed monitor takes to go.
const RECLAIM_ROUNDS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Usage {
    uid: u32,
    monitors: usize,
    ring_bytes: usize,
    table_bytes: usize,
}

impl Usage {
    fn is_idle(&self) -> bool {
        self.monitors | self.ring_bytes | self.table_bytes == 0
    }

    fn locked_bytes(&self) -> usize {
        let tables = self.table_bytes.saturating_sub(FREE_TABLE_BYTES);
        tables.saturating_add(self.ring_bytes)
    }
}

pub(crate) struct Ledger(Mutex<KVec<Usage>>);

impl Ledger {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(mutex!(KVec::new())?), GFP)?)
    }

    /// Charges the calling user for a monitor, with its per-thread state.
    pub(crate) fn charge_monitor(ledger: &Arc<Self>, table_bytes: usize) -> Outcome<Charge> {
        let amount = Usage {
            monitors: 1,
            table_bytes,
            ..Usage::default()
        };
        Self::charge(ledger, amount)
    }

    /// Charges the calling user for rings.
    pub(crate) fn charge_rings(ledger: &Arc<Self>, ring_bytes: usize) -> Outcome<Charge> {
        let amount = Usage {
            ring_bytes,
            ..Usage::default()
        };
        Self::charge(ledger, amount)
    }

    /// Charges the calling user for the tables of a monitor's regions.
    pub(crate) fn charge_tables(ledger: &Arc<Self>, table_bytes: usize) -> Outcome<Charge> {
        let amount = Usage {
            table_bytes,
            ..Usage::default()
        };
        Self::charge(ledger, amount)
    }

    fn charge(ledger: &Arc<Self>, mut amount: Usage) -> Outcome<Charge> {
        amount.uid = caller::uid();
        // A closed monitor is charged until it is really freed, which its user need not wait for.
        let mut rounds = 0..RECLAIM_ROUNDS;
        while let Err(refusal) = ledger.add(amount) {
            if refusal == Refusal::MEMORY || rounds.next().is_none() || !sys::reclaim() {
                return Err(refusal);
            }
        }
        Ok(Charge {
            ledger: ledger.clone(),
            amount,
        })
    }

    fn add(&self, amount: Usage) -> Outcome {
        let mut accounts = self.0.lock();
        let own = accounts
            .iter()
            .position(|account| account.uid == amount.uid);
        let index = own
            .or(accounts.iter().position(Usage::is_idle))
            .unwrap_or(accounts.len());
        if index == accounts.len() {
            accounts.push(Usage::default(), GFP_KERNEL)?;
        }
        let account = accounts.get_mut(index).ok_or(Refusal::MEMORY)?;

        let sum = Usage {
            uid: amount.uid,
            monitors: account.monitors.saturating_add(amount.monitors),
            ring_bytes: account.ring_bytes.saturating_add(amount.ring_bytes),
            table_bytes: account.table_bytes.saturating_add(amount.table_bytes),
        };
        let too_many = amount.monitors != 0 && sum.monitors > MAX_MONITORS;
        Refusal::MONITORS.unless(!too_many || caller::has_perfmon())?;
        let grows = sum.locked_bytes() > account.locked_bytes();
        Refusal::MEMLOCK.unless(!grows || sum.locked_bytes() <= caller::memlock_limit())?;
        *account = sum;
        Ok(())
    }
}

/// Dropping it pays the user back, and may sleep.
pub(crate) struct Charge {
    ledger: Arc<Ledger>,
    amount: Usage,
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut accounts = self.ledger.0.lock();
        if let Some(account) = accounts
            .iter_mut()
            .find(|account| account.uid == self.amount.uid)
        {
            account.monitors = account.monitors.saturating_sub(self.amount.monitors);
            account.ring_bytes = account.ring_bytes.saturating_sub(self.amount.ring_bytes);
            account.table_bytes = account.table_bytes.saturating_sub(self.amount.table_bytes);
        }
    }
}
