// SPDX-License-Identifier: GPL-2.0

//! Whether the task on each CPU is in a region. Regions say so, and overflows ask.

use crate::sys::{self, Words, GFP};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{prelude::*, sync::Arc};

/// A cache line for each CPU, which only that CPU uses while the regions are open.
pub(crate) struct Presence(Words<8>);

impl Presence {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Words::new(sys::cpu_ids(), None)?), GFP)?)
    }

    pub(crate) fn set(&self, cpu: usize, is_inside: bool) {
        if let Some([word, ..]) = self.0.get(cpu) {
            word.store(is_inside.into(), Relaxed);
        }
    }

    pub(crate) fn is_inside(&self, cpu: usize) -> bool {
        self.0
            .get(cpu)
            .is_some_and(|[word, ..]| word.load(Relaxed) != 0)
    }

    /// May sleep.
    pub(crate) fn clear(&self) {
        self.0.clear();
    }
}
