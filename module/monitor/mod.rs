// SPDX-License-Identifier: GPL-2.0

//! One open file.
//!
//! ```text
//!                                   start
//!   open ──► unconfigured ──► stopped ◄──► running
//!                 │    configure │    stop    │
//!                 └──────────────┴────────────┴──► torn down (by the call, or the last close)
//! ```
//!
//! What may sleep is in its [`control`], behind a mutex. What interrupts and lock-free readers need
//! is in its [`session`].

pub(crate) mod control;
pub(crate) mod names;
pub(crate) mod registry;
pub(crate) mod session;

use crate::{
    config::Config,
    counter::group::Values,
    delivery::rings::Rings,
    monitor::{control::Control, registry::Registry, session::Session},
    support::{
        list::{List, Listed},
        refusal::{Outcome, Refusal},
    },
    sys::{caller, mutex, IrqOff, Mapping, Mutex, Rcu, RcuCell, Shared, User, WaitQueue, GFP},
};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

// From `include/uapi/asm-generic/poll.h`, which the bindings of Linux 6.12 lack.
const POLLIN: u32 = 0x1;
const POLLHUP: u32 = 0x10;
const POLLRDNORM: u32 = 0x40;

struct Configured {
    control: Control,
    _listed: Listed<Monitor>,
}

pub(crate) struct Monitor {
    configured: Mutex<Option<KBox<Configured>>>,
    /// The control's session, for those who must not wait for the mutex.
    session: RcuCell<Session>,
    /// Set under the mutex.
    torn_down: AtomicBool,
    /// As in its `Config`. Set once, under the mutex.
    value_times: AtomicBool,
    queue: Arc<WaitQueue>,
    opened_with_perfmon: bool,
}

impl Monitor {
    pub(crate) fn open() -> Result<Shared<Self>> {
        Shared::new(Self {
            configured: mutex!(None)?,
            session: RcuCell::new(),
            torn_down: AtomicBool::new(false),
            value_times: AtomicBool::new(true),
            queue: Arc::new(WaitQueue::new()?, GFP)?,
            opened_with_perfmon: caller::has_perfmon(),
        })
    }

    pub(crate) fn queue(&self) -> &WaitQueue {
        &self.queue
    }

    /// Both must have it, so that passing the file to another process gives nobody new rights.
    pub(crate) fn has_perfmon(&self) -> bool {
        self.opened_with_perfmon && caller::has_perfmon()
    }

    pub(crate) fn check_unconfigured(&self) -> Outcome {
        Refusal::TORN_DOWN.unless(!self.torn_down.load(Relaxed))?;
        Refusal::CONFIGURED.unless(Rcu::read(|rcu| self.session.get(rcu).is_none()))
    }

    /// Nothing changes unless everything works, `report` included.
    pub(crate) fn configure(
        monitor: &Shared<Self>,
        config: Config,
        report: impl FnOnce(&Session) -> Outcome,
    ) -> Outcome {
        let registry = Registry::get()?;
        let value_times = config.value_times;
        let new = Configured {
            control: Control::new(config, &monitor.queue, &registry)?,
            _listed: List::add(&registry.monitors, monitor.clone())?,
        };
        let new = KBox::new(new, GFP)?;
        report(new.control.session())?;

        let mut configured = monitor.configured.lock();
        monitor.check_unconfigured()?;
        monitor.value_times.store(value_times, Relaxed);
        monitor.session.set(Some(new.control.session().clone()));
        *configured = Some(new);
        Ok(())
    }

    #[cold]
    fn why_no_session(&self) -> Refusal {
        if self.torn_down.load(Relaxed) {
            Refusal::TORN_DOWN
        } else {
            Refusal::UNCONFIGURED
        }
    }

    #[inline]
    pub(crate) fn control<T>(&self, call: impl FnOnce(&mut Control) -> Outcome<T>) -> Outcome<T> {
        match &mut *self.configured.lock() {
            Some(configured) => call(&mut configured.control),
            None => Err(self.why_no_session()),
        }
    }

    #[inline]
    pub(crate) fn has_value_times(&self) -> bool {
        self.value_times.load(Relaxed)
    }

    /// A thread that reads its own monitor does not sleep.
    #[inline]
    pub(crate) fn counts(&self, values: &mut Values) -> Outcome {
        let own = IrqOff::with(|irq_off| {
            self.session
                .get(irq_off)
                .is_some_and(|session| session.group.read_own(values, irq_off))
        });
        if own {
            Ok(())
        } else {
            self.counts_of_others(values)
        }
    }

    #[inline(never)]
    fn counts_of_others(&self, values: &mut Values) -> Outcome {
        self.control(|control| {
            control.read(values);
            Ok(())
        })
    }

    /// Takes the mutex only if there may be work, so that a busy monitor holds up no other.
    pub(crate) fn refresh(&self, cpus: bool) {
        let wanted = |session: &Session| match session.group.parts.threads {
            None => cpus,
            Some(_) => !cpus && session.group.membership.has_straggler.load(Relaxed),
        };
        if !Rcu::read(|rcu| self.session.get(rcu).is_some_and(wanted)) {
            return;
        }
        if let Some(configured) = &mut *self.configured.lock() {
            configured.control.refresh();
        }
    }

    pub(crate) fn tear_down(&self) -> Outcome {
        let mut configured = self.configured.lock();
        Refusal::TORN_DOWN.unless(!self.torn_down.swap(true, Relaxed))?;
        self.session.set(None);
        *configured = None;
        self.queue.wake(true);
        Ok(())
    }

    /// The last close.
    pub(crate) fn close(&self) {
        // It may have been torn down already.
        let _ = self.tear_down();
    }

    /// The session, if the caller may see what it records.
    fn session_to_read(&self) -> Result<Shared<Session>> {
        let session = self
            .session
            .share()
            .ok_or_else(|| self.why_no_session().error())?;
        if session.privileged && !caller::has_perfmon() {
            return Err(EACCES);
        }
        Ok(session)
    }

    pub(crate) fn poll(&self) -> u32 {
        let (ready, hung_up) = Rcu::read(|rcu| match self.session.get(rcu) {
            Some(session) => {
                let hung_up = session.group.is_hung_up();
                (session.is_ready(hung_up), hung_up)
            }
            None => (false, self.torn_down.load(Relaxed)),
        });
        let readable = if ready { POLLIN | POLLRDNORM } else { 0 };
        readable | if hung_up { POLLHUP } else { 0 }
    }

    pub(crate) fn read(&self, to: User, size: usize, blocking: bool) -> Result<usize> {
        self.queue.wait_for(|| {
            let session = match self.session_to_read() {
                Err(_) if self.torn_down.load(Relaxed) => return Ok(Some(0)),
                session => session?,
            };
            // Asked first, so that no record can come between the read and the answer.
            let hung_up = session.group.is_hung_up();
            match session.read(to, size)? {
                0 if hung_up => Ok(Some(0)),
                0 if blocking => Ok(None),
                0 => Err(EAGAIN),
                bytes => Ok(Some(bytes)),
            }
        })
    }

    pub(crate) fn mmap(&self, mapping: Mapping<'_>, offset: u64) -> Result {
        let session = self.session_to_read()?;
        Rings::map(
            session.group.parts.rings.as_ref().ok_or(EINVAL)?,
            mapping,
            offset,
        )
    }
}
