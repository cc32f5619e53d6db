// SPDX-License-Identifier: MIT OR Apache-2.0

//! The monitors of a run that only counts.

use super::events::explain;
use super::session::{Opened, Session};
use super::target::TargetArgs;
use crate::results::counts::{Reading, Readings};
use anyhow::Result;
use pmu_notify::{BackendKind, Builder, Counts, Monitor, Target};

/// For the whole target, or for each CPU, as many monitors as the events need.
pub struct Counters(Vec<Vec<Opened>>);

impl Counters {
    /// Counts each of `cpus` apart or, if there are none, the target as a whole.
    pub fn open(
        session: &mut Session,
        target: &TargetArgs,
        cpus: &[u32],
        builders: &[Builder],
    ) -> Result<Self> {
        if cpus.is_empty() {
            let whole = builders.iter().map(|it| session.open(target, it.clone()));
            return Ok(Counters(vec![whole.collect::<Result<_>>()?]));
        }
        let on = |cpu: u32, builder: &Builder| {
            let target = Target::Cpus(vec![cpu]);
            let monitor = builder.clone().target(target.clone()).open();
            Ok(Opened {
                monitor: monitor.map_err(explain)?,
                target,
                on_exec: false,
            })
        };
        let all_on = |&cpu: &u32| builders.iter().map(|it| on(cpu, it)).collect();
        Ok(Counters(cpus.iter().map(all_on).collect::<Result<_>>()?))
    }

    pub fn monitors(&self) -> impl Iterator<Item = &Opened> {
        self.0.iter().flatten()
    }

    pub fn read(&self) -> Result<Readings> {
        self.gather(Monitor::read)
    }

    pub fn stop(&self) -> Result<Readings> {
        self.gather(Monitor::stop)
    }

    pub fn backend(&self) -> BackendKind {
        self.0[0][0].monitor.backend()
    }

    pub fn missed_threads(&self) -> Result<u64> {
        Ok(self.0[0][0].monitor.stats()?.missed_threads)
    }

    fn gather(&self, call: fn(&Monitor) -> pmu_notify::Result<Counts>) -> Result<Readings> {
        let mut places = Vec::new();
        for monitors in &self.0 {
            let mut readings = Vec::new();
            for opened in monitors {
                readings.extend(call(&opened.monitor)?.iter().map(Reading::of));
            }
            places.push(readings);
        }
        Ok(Readings(places))
    }
}
