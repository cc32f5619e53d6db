// SPDX-License-Identifier: MIT OR Apache-2.0

//! All that a recording needs besides its samples, to name them.

use super::hotplug::{Hotplug, MODULES};
use super::jits::Jits;
use super::session::Opened;
use super::sideband::Sideband;
use crate::system;
use anyhow::Result;
use pmu_notify::Target;
use pmu_notify_profile::existing::{self, Kernel};
use pmu_notify_profile::{perf_data::Writer, procfs};
use std::os::fd::BorrowedFd;

/// What the samples can have.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub kernel: bool,
    pub data: bool,
}

pub struct Context {
    pub sideband: Sideband,
    pub kernel: Kernel,
    addresses: Addresses,
    modules: Option<Hotplug>,
    jits: Option<Jits>,
    clock: i32,
    /// When the last drain began.
    drained_at: u64,
}

impl Context {
    pub fn open(opened: &Opened, addresses: Addresses) -> Result<Self> {
        let clock = opened.monitor.clock();
        let Addresses { kernel, data } = addresses;
        Ok(Context {
            sideband: Sideband::open(&opened.target, opened.on_exec, clock, kernel, data)?,
            kernel: Kernel::running(),
            addresses,
            modules: kernel.then(|| Hotplug::new(MODULES)),
            jits: Jits::new(),
            clock,
            drained_at: system::now(clock),
        })
    }

    /// Describes what is there already.
    pub fn describe(&mut self, opened: &Opened, writer: &mut Writer) {
        self.kernel.update(writer, 0..0);
        if self.addresses.kernel {
            Kernel::describe_programs(writer);
        }
        let only = match opened.target {
            Target::Process(pid) if opened.on_exec => return writer.thread(pid, pid, b"exec"),
            Target::Process(id) | Target::Thread(id) => Some(procfs::process_of(id).unwrap_or(id)),
            _ => None,
        };
        for process in existing::processes(only, self.addresses.data, || system::now(self.clock)) {
            process.describe(writer);
            if let Some(jits) = self.jits.as_mut().filter(|_| process.may_have_a_jit()) {
                jits.follow(process.pid, writer);
            }
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let modules = self.modules.as_ref().and_then(Hotplug::source);
        let jits = self.jits.as_ref().map(Jits::source);
        self.sideband.sources().chain(modules).chain(jits)
    }

    /// Describes what has changed. Call it before each round of samples. The `last` time, it looks
    /// at everything whether due or not.
    pub fn drain(&mut self, writer: &mut Writer, last: bool) {
        let now = system::now(self.clock);
        let since = std::mem::replace(&mut self.drained_at, now);
        if let Some(jits) = &mut self.jits {
            jits.drain(writer, now);
        }
        if self.modules.as_mut().is_some_and(|it| it.is_due() || last) {
            self.kernel.update(writer, since..now);
        }
        self.sideband.drain(writer, last);
    }
}
