// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts each distinct stack of a recording.

use super::key::Key;
use super::sources::{Data, Frame, Interner, Sources};
use super::tasks::Tasks;
use crate::perf_data::record::{Mishap, Record, Sample};
use crate::perf_data::{Maker, Mode, Overflows, Reader};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::io::Read;
use std::ops::{AddAssign, Range};
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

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

impl Weight {
    /// Its share of the events.
    pub fn percent_of(self, total: Weight) -> f64 {
        100.0 * self.events as f64 / total.events as f64
    }
}

/// Who was sampled, and where. A number is kept only if it is wanted, since it multiplies the stacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    name: usize,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
    pub(super) data: Option<Data>,
}

/// The samples that are alike.
pub struct Stack {
    pub event: usize,
    pub task: Task,
    /// The innermost first.
    pub(super) frames: Rc<[Frame]>,
    pub weight: Weight,
}

/// What to keep of a recording, besides its stacks.
#[derive(Clone, Default)]
pub struct Wanted {
    /// What the samples will be sorted by, each once.
    pub keys: Vec<Key>,
    /// Each sample's thread and time, with which memory grows.
    pub timeline: bool,
}

/// Where each of a task's stacks is in [`Profile::stacks`].
type Numbers = FxHashMap<Rc<[Frame]>, usize>;

/// All that a report keeps of a recording.
#[derive(Default)]
pub struct Profile {
    pub(super) sources: Sources,
    pub(super) wanted: Wanted,
    pub stacks: Vec<Stack>,
    /// Each sample's time and the number of its stack, if that was wanted.
    pub timeline: Vec<(u64, usize)>,
    /// The first and the last time of any record.
    pub times: Range<u64>,
    /// When the recording's clock read 0, or later, in nanoseconds since 1970.
    pub epoch: u64,
    /// Whether the recording may be from this machine.
    pub(super) is_local: bool,
    thread_names: Interner<String>,
    numbers: FxHashMap<(usize, Task), Numbers>,
    /// By event: how many it had of each [`Mishap`].
    mishaps: FxHashMap<usize, [u64; 4]>,
    tasks: Tasks,
    in_pid_namespace: bool,
    scratch: Vec<Frame>,
    /// The stacks of samples since the last record of another kind, by their identities.
    recent: FxHashMap<Vec<u8>, usize>,
    identity: Vec<u8>,
}

const THREAD_NAMES: [&str; 4] = ["[unknown]", "swapper", "[outside]", "[idle or outside]"];
const RECENT_KEPT: usize = 1024;
/// A file's times may be so many nanoseconds early.
pub(super) const TICK: u64 = 10_000_000;

impl Profile {
    /// Reads a recording to its end, or to the reader's `fault`. `saved` is when its file was last
    /// written. `go_on` gets the position now and then, and may end the reading.
    pub fn read<R: Read>(
        reader: &mut Reader<R>,
        wanted: &Wanted,
        saved: Option<SystemTime>,
        go_on: impl FnMut(u64) -> bool,
    ) -> Result<Self> {
        let mut profile = Profile::new(wanted);
        profile.in_pid_namespace = reader.note.as_ref().is_some_and(|it| it.pid_namespace);
        reader.read(|record, time| profile.add(record, time), go_on)?;
        let (features, note) = (reader.features(), reader.note.as_ref());
        profile.sources.add_build_ids(&features.build_ids());
        let running = std::fs::read("/proc/sys/kernel/osrelease").unwrap_or_default();
        let is_running = |release| release == running.trim_ascii();
        profile.is_local = features.release().map_or(note.is_some(), is_running);
        let saved = saved.unwrap_or_else(SystemTime::now) + Duration::from_nanos(TICK);
        let saved = saved.duration_since(UNIX_EPOCH).unwrap_or_default();
        profile.epoch = match note.and_then(|it| it.epoch_us) {
            Some(micros) => micros.saturating_mul(1000),
            None => (saved.as_nanos() as u64).saturating_sub(profile.times.end),
        };
        Ok(profile)
    }

    pub(super) fn new(wanted: &Wanted) -> Self {
        Profile {
            wanted: wanted.clone(),
            thread_names: Interner::new(THREAD_NAMES.map(String::from)),
            ..Profile::default()
        }
    }

    /// An event's stacks.
    pub fn stacks_of(&self, event: usize) -> impl Iterator<Item = &Stack> {
        self.stacks.iter().filter(move |it| it.event == event)
    }

    /// The name of a task's thread.
    pub fn name(&self, task: Task) -> &str {
        &self.thread_names.values[task.name]
    }

    /// What the records say of an event's lost and throttled samples.
    pub fn overflows(&self, event: usize) -> Overflows {
        let has_share = |it: &[u64; 4]| it[Mishap::Share as usize] > 0;
        let has_shares = self.mishaps.values().any(has_share);
        let [gaps, share, dropped, throttled] = *self.mishaps.get(&event).unwrap_or(&[0; 4]);
        Overflows {
            lost: dropped.saturating_add(if has_shares { share } else { gaps }),
            throttled,
            ..Overflows::default()
        }
    }

    /// Takes the next record in order of time.
    pub(super) fn add(&mut self, record: Record, time: u64) {
        if self.times.start == 0 {
            self.times.start = time;
        }
        self.times.end = self.times.end.max(time);
        if !matches!(record, Record::Sample(_)) {
            self.recent.clear();
        }
        let Profile { sources, tasks, .. } = self;
        match record {
            Record::Sample(sample) => self.sample(&sample, time),
            Record::Mapping(it) if it.kernel => sources.add_kernel_map(&it, time),
            Record::Mapping(it) => {
                sources.add_mapping(&mut tasks.process(it.pid).mappings, &it, time)
            }
            Record::Code(it) => match it.maker {
                Maker::Jit(pid) => sources.add_code(Some(&mut tasks.process(pid).jitted), &it),
                _ => sources.add_code(None, &it),
            },
            Record::Name(it) => {
                let name = String::from_utf8_lossy(&it.name.as_slice()).into();
                let name = self.thread_names.number(name);
                tasks.name(it.pid as u32, it.tid as u32, name, it.is_execve);
            }
            Record::Fork(it, has_parents_memory) => tasks.fork(&it, has_parents_memory),
            Record::Exit(it) => tasks.exit(it.pid as u32, it.tid as u32),
            Record::Mishap(event, kind, count) => {
                let sum = &mut self.mishaps.entry(event).or_default()[kind as usize];
                *sum = sum.saturating_add(count);
            }
        }
    }

    fn sample(&mut self, sample: &Sample, time: u64) {
        let with_data = self.wanted.keys.contains(&Key::Data);
        sample.identify(with_data, &mut self.identity);
        let number = self.recent.get(&self.identity).copied().unwrap_or_else(|| {
            if self.recent.len() >= RECENT_KEPT {
                self.recent.clear();
            }
            let number = self.stack_of(sample);
            self.recent.insert(self.identity.clone(), number);
            number
        });
        self.stacks[number].weight += Weight {
            samples: 1,
            events: sample.period.max(1),
        };
        if self.wanted.timeline {
            self.timeline.push((time, number));
        }
    }

    /// The number of a sample's stack, which is added if it is new.
    fn stack_of(&mut self, sample: &Sample) -> usize {
        let process = self.tasks.get(sample.pid);
        let (mut last, mut is_user) = (None, false);
        self.scratch.clear();
        sample.frames(|address, mode, is_link| {
            let frame = self.sources.frame(process, address, mode, &mut last);
            self.scratch.push(Frame { is_link, ..frame });
            is_user |= mode == Mode::User;
        });
        let thread = |id| process?.threads.get(id);
        let name = thread(&sample.tid).or_else(|| thread(&sample.pid));
        // One of `THREAD_NAMES`. The idle task has the id 0 too, but is never in user mode.
        let otherwise = match (sample.pid, is_user, self.in_pid_namespace) {
            (1.., ..) => 0,
            (0, false, false) => 1,
            (0, true, _) => 2,
            (0, false, true) => 3,
        };
        let Wanted { keys, timeline } = &self.wanted;
        let task = Task {
            name: name.and_then(|it| *it).unwrap_or(otherwise),
            pid: (*timeline || keys.contains(&Key::Pid)).then_some(sample.pid),
            tid: (*timeline || keys.contains(&Key::Tid)).then_some(sample.tid),
            cpu: sample.cpu.filter(|_| keys.contains(&Key::Cpu)),
            data: (keys.contains(&Key::Data))
                .then(|| self.sources.data(process, sample.data_address)),
        };
        let numbers = self.numbers.entry((sample.event, task)).or_default();
        numbers.get(&self.scratch[..]).copied().unwrap_or_else(|| {
            let frames: Rc<[Frame]> = self.scratch[..].into();
            numbers.insert(frames.clone(), self.stacks.len());
            self.stacks.push(Stack {
                event: sample.event,
                task,
                frames,
                weight: Weight::default(),
            });
            self.stacks.len() - 1
        })
    }
}
