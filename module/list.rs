// SPDX-License-Identifier: GPL-2.0

//! A set that probes can walk without a lock, and that nothing can fail to leave.

use crate::sys::{self, mutex, Mutex, Rcu, RcuCell, Shared, GFP};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct List<T: Send + Sync + 'static> {
    /// Replaced by a longer copy when full, so that an item keeps its index.
    cells: RcuCell<KVVec<RcuCell<T>>>,
    writing: Mutex<()>,
}

impl<T: Send + Sync> List<T> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let list = Self {
            cells: RcuCell::new(),
            writing: mutex!(())?,
        };
        Ok(Arc::new(list, GFP)?)
    }

    /// Adds `item` until the result is dropped.
    pub(crate) fn add(list: &Arc<Self>, item: Shared<T>) -> Result<Listed<T>> {
        let _guard = list.writing.lock();
        let current = list.cells.share();
        let cells = current.as_deref().map_or(&[][..], |cells| cells);
        let free = Rcu::read(|rcu| cells.iter().position(|cell| cell.get(rcu).is_none()));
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
        let _guard = self.list.writing.lock();
        self.list.set(self.index, None);
    }
}
