// SPDX-License-Identifier: MIT OR Apache-2.0

//! Follows processes and their threads through forks, execs and exits.

use super::spans::Spans;
use linux_perf_data::linux_perf_event_reader::ForkOrExitRecord;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// A task is still sampled as it exits, so this many are remembered after they have gone.
const EXITED_KEPT: usize = 4096;

#[derive(Default)]
pub struct Process {
    pub mappings: Spans,
    /// The functions that its JIT has announced, which outlast a change of protection.
    pub jitted: Spans,
    /// The number of each thread's name.
    pub threads: FxHashMap<u32, Option<usize>>,
}

#[derive(Default)]
pub struct Tasks {
    processes: FxHashMap<u32, Process>,
    exited: VecDeque<(u32, u32)>,
}

impl Tasks {
    /// All tasks outside a pid namespace share the id 0, so nothing that is said of it holds.
    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid).filter(|_| pid != 0)
    }

    pub fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }

    /// Gives a thread the name of this number, which an exec may have brought.
    pub fn name(&mut self, pid: u32, tid: u32, name: usize, is_exec: bool) {
        if is_exec {
            // The first thread seemed to exit if another one called exec.
            self.exited.retain(|&task| task != (pid, tid));
            self.processes.remove(&pid);
        }
        self.process(pid).threads.insert(tid, Some(name));
    }

    pub fn fork(&mut self, it: &ForkOrExitRecord, has_parents_memory: bool) {
        let [pid, tid, parent_pid, parent_tid] =
            [it.pid, it.tid, it.ppid, it.ptid].map(|id| id as u32);
        let known = self.get(parent_pid);
        let name = known.and_then(|it| *it.threads.get(&parent_tid)?);
        if pid != parent_pid {
            let copy = known.filter(|_| has_parents_memory).map(|it| Process {
                mappings: it.mappings.clone(),
                jitted: it.jitted.clone(),
                ..Process::default()
            });
            self.processes.insert(pid, copy.unwrap_or_default());
        }
        self.exited.retain(|&task| task != (pid, tid));
        self.process(pid).threads.insert(tid, name);
    }

    pub fn exit(&mut self, pid: u32, tid: u32) {
        self.exited.push_back((pid, tid));
        if self.exited.len() <= EXITED_KEPT {
            return;
        }
        let Some((pid, tid)) = self.exited.pop_front() else {
            return;
        };
        if let Some(process) = self.processes.get_mut(&pid) {
            process.threads.remove(&tid);
            if process.threads.is_empty() {
                self.processes.remove(&pid);
            }
        }
    }
}
