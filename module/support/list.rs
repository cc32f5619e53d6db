// SPDX-License-Identifier: GPL-2.0

//! A set that probes can walk without a lock, and that nothing can fail to leave.

use crate::sys::{self, mutex, Mutex, Rcu, RcuCell, Shared, GFP};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct List<T: Send + Sync + 'static> {
    /// Replaced by a longer copy when full, so that an item keeps its index.
    cells: RcuCell<KVVec<RcuCell<T>>>,
    /// Held by writers. No cell before this one is free.
    first_free: Mutex<usize>,
}

impl<T: Send + Sync> List<T> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let list = Self {
            cells: RcuCell::new(),
            first_free: mutex!(0)?,
        };
        Ok(Arc::new(list, GFP)?)
    }

    /// Adds `item` until the result is dropped.
    pub(crate) fn add(list: &Arc<Self>, item: Shared<T>) -> Result<Listed<T>> {
        let mut first_free = list.first_free.lock();
        let current = list.cells.share();
        let cells = current.as_deref().map_or(&[][..], |cells| cells);
        let free = Rcu::read(|rcu| {
            let is_free = |at: &usize| cells.get(*at).is_some_and(|cell| cell.get(rcu).is_none());
            (*first_free..cells.len()).find(is_free)
        });
        let index = free.unwrap_or(cells.len());
        if free.is_none() {
            let longer = sys::table(index.saturating_mul(2).max(8), |index| {
                let cell = RcuCell::new();
                cell.set(cells.get(index).and_then(RcuCell::share));
                Ok(cell)
            })?;
            list.cells.set(Some(Shared::new(longer)?));
        }
        list.set(index, Some(item));
        *first_free = index.saturating_add(1);
        Ok(Listed {
            list: list.clone(),
            index,
        })
    }

    /// An item that comes or goes meanwhile may or may not be among them.
    pub(crate) fn iter<'a>(&self, rcu: &'a Rcu) -> impl Iterator<Item = &'a T> {
        let cells = self.cells.get(rcu).map_or(&[][..], |cells| cells);
        cells.iter().filter_map(|cell| cell.get(rcu))
    }

    /// Like `iter`, but `visit` may sleep.
    pub(crate) fn for_each(&self, visit: impl FnMut(Shared<T>)) {
        if let Some(cells) = self.cells.share() {
            cells.iter().filter_map(RcuCell::share).for_each(visit);
        }
    }

    fn set(&self, index: usize, item: Option<Shared<T>>) {
        Rcu::read(|rcu| {
            if let Some(cell) = self.cells.get(rcu).and_then(|cells| cells.get(index)) {
                cell.set(item);
            }
        });
    }
}

/// An item's place in a list. Dropping it may sleep.
pub(crate) struct Listed<T: Send + Sync + 'static> {
    list: Arc<List<T>>,
    index: usize,
}

impl<T: Send + Sync> Drop for Listed<T> {
    fn drop(&mut self) {
        let mut first_free = self.list.first_free.lock();
        *first_free = self.index.min(*first_free);
        self.list.set(self.index, None);
    }
}
