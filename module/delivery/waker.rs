// SPDX-License-Identifier: GPL-2.0

//! Delivery by wake-up.

use crate::{
    config::Delivery,
    sys::{self, EventFd, IrqHandler, IrqWork, WaitQueue, GFP},
};
use kernel::{prelude::*, sync::Arc};

/// Everyone who listens.
struct Listeners {
    queue: Arc<WaitQueue>,
    eventfd: Option<EventFd>,
}

struct Wake {
    listeners: Arc<Listeners>,
    hang_up: bool,
}

impl IrqHandler for Wake {
    fn run(&self) {
        self.listeners.queue.wake(self.hang_up);
        if let Some(eventfd) = &self.listeners.eventfd {
            eventfd.signal();
        }
    }
}

/// Its methods are safe in NMI.
pub(crate) struct Waker {
    /// Empty if overflows wake nobody.
    lanes: KVVec<IrqWork<Wake>>,
    stop: IrqWork<Wake>,
    hang_up: IrqWork<Wake>,
}

impl Waker {
    /// Takes the eventfd out of `delivery`.
    pub(crate) fn new(
        queue: Arc<WaitQueue>,
        delivery: &mut Delivery,
        lanes: usize,
    ) -> Result<Self> {
        let (eventfd, lanes) = match delivery {
            Delivery::Wake(eventfd) => (eventfd.take(), lanes),
            Delivery::Signal(_) | Delivery::None | Delivery::Kernel => (None, 0),
        };
        let listeners = Arc::new(Listeners { queue, eventfd }, GFP)?;
        let work = |hang_up| {
            let listeners = listeners.clone();
            IrqWork::new(Wake { listeners, hang_up })
        };
        Ok(Self {
            lanes: sys::table(lanes, |_| work(false))?,
            stop: work(false)?,
            hang_up: work(true)?,
        })
    }

    /// There is something to read in `lane`.
    #[inline(never)]
    pub(crate) fn wake(&self, lane: usize) {
        if let Some(work) = self.lanes.get(lane) {
            work.queue();
        }
    }

    /// The monitor has stopped with something left to read.
    pub(crate) fn wake_for_stop(&self) {
        self.stop.queue();
    }

    pub(crate) fn hang_up(&self) {
        self.hang_up.queue();
    }
}
