// SPDX-License-Identifier: GPL-2.0

//! What all monitors share. No fast path comes here.

use crate::{
    monitor::{names::Names, session::Session, Monitor},
    support::{list::List, quota::Ledger},
    sys::{mutex, HotplugHandler, Mutex, Rcu, RcuCell, Shared, Task, TaskHandler, TaskHooks},
};
use core::sync::atomic::{fence, Ordering::SeqCst};
use kernel::{prelude::*, sync::Arc};

static REGISTRY: RcuCell<Registry> = RcuCell::new();

pub(crate) struct Registry {
    pub(crate) ledger: Arc<Ledger>,
    /// Every configured monitor.
    pub(crate) monitors: Arc<List<Monitor>>,
    /// The sessions that hear of fork, exec and exit.
    pub(crate) task_sessions: Arc<List<Session>>,
    pub(crate) names: Names,
    /// The probes, and how many need them. An idle module has none.
    hooks: Mutex<(Option<TaskHooks>, usize)>,
}

impl Registry {
    pub(crate) fn get() -> Result<Shared<Self>> {
        REGISTRY.share().ok_or(ENODEV)
    }
}

/// The registry exists while this does.
pub(crate) struct Installed(());

impl Installed {
    pub(crate) fn new() -> Result<Self> {
        REGISTRY.set(Some(Shared::new(Registry {
            ledger: Ledger::new()?,
            monitors: List::new()?,
            task_sessions: List::new()?,
            names: Names::new()?,
            hooks: mutex!((None, 0))?,
        })?));
        Ok(Self(()))
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        REGISTRY.set(None);
    }
}

/// Keeps the probes on fork, exec and exit in place. Dropping it may sleep.
pub(crate) struct HooksUse(Shared<Registry>);

impl HooksUse {
    pub(crate) fn new(registry: &Shared<Registry>) -> Result<Self> {
        let mut guard = registry.hooks.lock();
        let (hooks, users) = &mut *guard;
        if hooks.is_none() {
            *hooks = Some(TaskHooks::add()?);
        }
        *users = users.saturating_add(1);
        Ok(Self(registry.clone()))
    }
}

impl Drop for HooksUse {
    fn drop(&mut self) {
        let mut guard = self.0.hooks.lock();
        let (hooks, users) = &mut *guard;
        *users = users.saturating_sub(1);
        if *users == 0 {
            *hooks = None;
        }
    }
}

fn each_task_session(visit: impl FnMut(&Session)) {
    // Pairs with `Threads::join`: either we find the thread there, or it sees what the thread did.
    fence(SeqCst);
    Rcu::read(|rcu| {
        if let Some(registry) = REGISTRY.get(rcu) {
            registry.task_sessions.iter(rcu).for_each(visit);
        }
    });
}

impl TaskHandler for Registry {
    fn forked(parent: &Task, child: &Task) {
        each_task_session(|session| session.group.forked(parent, child));
    }

    fn execed(task: &Task) {
        each_task_session(|session| session.group.execed(task));
    }

    fn exited(task: &Task) {
        each_task_session(|session| session.group.exited(task));
    }
}

impl HotplugHandler for Registry {
    /// Gives events to the CPUs, or else the threads, that lack them.
    fn refresh(cpus: bool) {
        if let Ok(registry) = Registry::get() {
            registry.monitors.for_each(|monitor| monitor.refresh(cpus));
        }
    }
}
