// SPDX-License-Identifier: MIT OR Apache-2.0

//! Follows processes through a recording, and counts each distinct stack.

use super::key::Key;
use crate::perf_data::record::{Mapping, Mode, Record, Sample};
use crate::perf_data::{order::Ordered, Reader};
use crate::symbols::kernel::owner;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::io::Read;
use std::ops::{AddAssign, Range};
use std::rc::Rc;

/// A task is still sampled as it exits, so this many are remembered after they have gone.
const EXITED_KEPT: usize = 4096;

/// Where a frame's code came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Kernel,
    Unmapped,
    /// A virtual machine, whose addresses mean nothing here.
    Guest,
    NoAddress,
    /// Anonymous memory of this process.
    Jit(u32),
    File {
        path: Vec<u8>,
        build_id: Vec<u8>,
    },
}

/// An offset in a file, or for any other source an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub source: usize,
    pub offset: u64,
}

/// How often something was sampled, and the events that those samples stand for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub samples: u64,
    pub events: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.events = self.events.saturating_add(other.events);
    }
}

/// The kernel's text or a module's, as it lay during the recording.
pub struct KernelMap {
    pub name: String,
    pub range: Range<u64>,
    pub anchor: u64,
    pub build_id: Vec<u8>,
}

/// Numbers distinct values.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn new(first: impl IntoIterator<Item = T>) -> Self {
        let mut interner = Interner {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        };
        for value in first {
            interner.number(value);
        }
        interner
    }

    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

#[derive(Clone, Copy)]
struct Span {
    end: u64,
    source: usize,
    /// Added to an address, this gives a frame's offset.
    shift: u64,
}

#[derive(Default)]
struct Process {
    /// By start address, without overlaps. A child shares its parent's until either changes.
    spans: Rc<BTreeMap<u64, Span>>,
    /// The number of each thread's name.
    threads: FxHashMap<u32, usize>,
}

/// Who was sampled, and where. A number is kept only to sort by it, since it multiplies the stacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    name: usize,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
}

/// Stacks, innermost frame first.
pub type Stacks = FxHashMap<Box<[Frame]>, Weight>;

/// All that a report keeps of a recording.
pub struct Profile {
    pub(super) sources: Interner<Source>,
    thread_names: Interner<String>,
    /// What the samples can be sorted by.
    pub(super) keys: Vec<Key>,
    /// By event and task.
    pub(super) stacks: FxHashMap<(usize, Task), Stacks>,
    pub(super) kernel_maps: Vec<KernelMap>,
    pub lost: u64,
    pub throttled: u64,
    /// Records that could not be decoded.
    pub malformed: u64,
    processes: FxHashMap<u32, Process>,
    exited: VecDeque<(u32, u32)>,
    scratch: Vec<Frame>,
}

const KERNEL: usize = 0;
const UNMAPPED: usize = 1;
const GUEST: usize = 2;
const NO_ADDRESS: usize = 3;
const UNNAMED: usize = 0;
const IDLE: usize = 1;

impl Profile {
    /// Reads a recording to its end, or to the reader's `fault`. `go_on` gets the position now and
    /// then, and may end the reading. `keys` are those that it will be sorted by.
    pub fn read<R: Read>(
        reader: &mut Reader<R>,
        keys: &[Key],
        go_on: impl FnMut(u64) -> bool,
    ) -> Result<Self> {
        let (mut profile, mut order) = (Profile::new(), Ordered::default());
        for key in keys {
            if !profile.keys.contains(key) {
                profile.keys.push(*key);
            }
        }
        order.read(reader, |record| profile.add(record), go_on)?;
        profile.malformed = order.malformed;
        profile.add_build_ids(&reader.build_ids());
        Ok(profile)
    }

    /// Gives their build IDs to the mappings that came without.
    fn add_build_ids(&mut self, listed: &FxHashMap<&[u8], &[u8]>) {
        for source in &mut self.sources.values {
            if let Source::File { path, build_id } = source {
                if let Some(id) = listed.get(&path[..]).filter(|_| build_id.is_empty()) {
                    *build_id = id.to_vec();
                }
            }
        }
        let by_owner = listed
            .iter()
            .map(|(path, id)| (owner(&String::from_utf8_lossy(path)), id));
        let by_owner: FxHashMap<_, _> = by_owner.collect();
        for map in self
            .kernel_maps
            .iter_mut()
            .filter(|map| map.build_id.is_empty())
        {
            if let Some(id) = by_owner.get(&owner(&map.name)) {
                map.build_id = id.to_vec();
            }
        }
    }

    /// Whether an event has any sample.
    pub fn has_samples(&self, event: usize) -> bool {
        self.stacks_of(event).next().is_some()
    }

    /// An event's stacks, each with its task.
    pub(super) fn stacks_of(&self, event: usize) -> impl Iterator<Item = (Task, &[Frame], Weight)> {
        let tasks = self.stacks.iter().filter(move |(key, _)| key.0 == event);
        tasks.flat_map(|(&(_, task), stacks)| stacks.iter().map(move |it| (task, &**it.0, *it.1)))
    }

    /// The name of a task's thread.
    pub(super) fn name(&self, task: Task) -> &str {
        &self.thread_names.values[task.name]
    }

    /// The number of the kernel map that holds an address.
    pub(super) fn kernel_map(&self, address: u64) -> Option<usize> {
        let maps = self.kernel_maps.iter().enumerate();
        let holding = maps.filter(|(_, map)| map.range.contains(&address));
        Some(holding.max_by_key(|(_, map)| map.range.start)?.0)
    }

    pub(super) fn new() -> Self {
        Profile {
            sources: Interner::new([
                Source::Kernel,
                Source::Unmapped,
                Source::Guest,
                Source::NoAddress,
            ]),
            thread_names: Interner::new(["[unknown]".into(), "swapper".into()]),
            keys: Vec::new(),
            stacks: FxHashMap::default(),
            kernel_maps: Vec::new(),
            lost: 0,
            throttled: 0,
            malformed: 0,
            processes: FxHashMap::default(),
            exited: VecDeque::new(),
            scratch: Vec::new(),
        }
    }

    /// Takes the next record in order of time.
    pub(super) fn add(&mut self, record: Record) {
        match record {
            Record::Sample(sample) => self.sample(&sample),
            Record::Mapping(mapping) => self.mapping(&mapping),
            Record::Name {
                pid,
                tid,
                name,
                exec,
            } => {
                let name = self
                    .thread_names
                    .number(String::from_utf8_lossy(name).into());
                if exec {
                    // The first thread seemed to exit if another one called exec.
                    self.exited.retain(|&task| task != (pid, tid));
                    self.processes.remove(&pid);
                }
                self.processes
                    .entry(pid)
                    .or_default()
                    .threads
                    .insert(tid, name);
            }
            Record::Fork {
                pid,
                tid,
                parent_pid,
                parent_tid,
                shares_nothing,
            } => {
                let parent = self.processes.get(&parent_pid);
                let name = parent.and_then(|parent| parent.threads.get(&parent_tid).copied());
                let spans = parent
                    .filter(|_| !shares_nothing)
                    .map(|parent| parent.spans.clone());
                if pid != parent_pid {
                    let process = Process {
                        spans: spans.unwrap_or_default(),
                        ..Process::default()
                    };
                    self.processes.insert(pid, process);
                }
                self.exited.retain(|&task| task != (pid, tid));
                let threads = &mut self.processes.entry(pid).or_default().threads;
                threads.insert(tid, name.unwrap_or(UNNAMED));
            }
            Record::Exit { pid, tid } => self.exit(pid, tid),
            Record::Lost(count) => self.lost = self.lost.saturating_add(count),
            Record::Throttle => self.throttled += 1,
            Record::Other => {}
        }
    }

    fn exit(&mut self, pid: u32, tid: u32) {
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

    fn mapping(&mut self, mapping: &Mapping) {
        let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.length));
        let (path, build_id) = (mapping.path.to_vec(), mapping.build_id.to_vec());
        if mapping.kernel {
            let name = String::from_utf8_lossy(&path).into();
            let (range, anchor) = (start..end, mapping.offset);
            return self.kernel_maps.push(KernelMap {
                name,
                range,
                anchor,
                build_id,
            });
        }
        if start == end {
            return;
        }
        let anonymous = [&b"//anon"[..], b"[anon", b"[heap]", b"/memfd:"];
        let (source, shift) = if anonymous.iter().any(|prefix| path.starts_with(prefix)) {
            (Source::Jit(mapping.pid), 0)
        } else {
            (
                Source::File { path, build_id },
                mapping.offset.wrapping_sub(start),
            )
        };
        let source = self.sources.number(source);
        let spans = Rc::make_mut(&mut self.processes.entry(mapping.pid).or_default().spans);
        let covered = spans
            .range(..end)
            .rev()
            .take_while(|(_, old)| old.end > start);
        for (old_start, old) in covered.map(|(&at, &old)| (at, old)).collect::<Vec<_>>() {
            spans.remove(&old_start);
            if old_start < start {
                spans.insert(old_start, Span { end: start, ..old });
            }
            if old.end > end {
                spans.insert(end, old);
            }
        }
        spans.insert(start, Span { end, source, shift });
    }

    fn sample(&mut self, sample: &Sample) {
        let process = self.processes.get(&sample.pid);
        let name =
            process.and_then(|it| it.threads.get(&sample.tid).or(it.threads.get(&sample.pid)));
        let name = name
            .copied()
            .unwrap_or(if sample.tid == 0 { IDLE } else { UNNAMED });
        self.scratch.clear();
        sample.frames(|address, mode| {
            let span = process.and_then(|process| process.spans.range(..=address).next_back());
            let (source, offset) = match span {
                _ if mode == Mode::Kernel => (KERNEL, address),
                _ if mode == Mode::Guest => (GUEST, address),
                _ if mode == Mode::Unknown && address == 0 => (NO_ADDRESS, 0),
                _ if mode == Mode::Unknown => (UNMAPPED, address),
                Some((_, span)) if address < span.end => {
                    (span.source, address.wrapping_add(span.shift))
                }
                _ => (UNMAPPED, address),
            };
            self.scratch.push(Frame { source, offset });
        });
        let weight = Weight {
            samples: 1,
            events: sample.period.max(1),
        };
        let wanted = |key| self.keys.contains(&key);
        let task = Task {
            name,
            pid: wanted(Key::Pid).then_some(sample.pid),
            tid: wanted(Key::Tid).then_some(sample.tid),
            cpu: sample.cpu.filter(|_| wanted(Key::Cpu)),
        };
        let stacks = self.stacks.entry((sample.event, task)).or_default();
        match stacks.get_mut(&self.scratch[..]) {
            Some(total) => *total += weight,
            None => drop(stacks.insert(self.scratch[..].into(), weight)),
        }
    }
}
