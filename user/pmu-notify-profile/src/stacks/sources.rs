// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where addresses come from: files, the kernel's parts, and code that was made on the way.

use super::spans::{Span, Spans};
use super::tasks::Process;
use crate::perf_data::{Code, Maker, Mapping, Mode};
use crate::symbols::{kernel::owner, program::MappedFile};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::ops::Range;

/// Of the processes that run a file, so many are remembered as places to find it.
const USERS_KEPT: usize = 8;
/// The kernel's variables lie within this many bytes of its text.
const KERNEL_SIZE: u64 = 1 << 28;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Whichever of the kernel's lasting maps holds the address.
    Kernel,
    Unmapped,
    /// A virtual machine, whose addresses mean nothing here.
    Guest,
    NoAddress,
    /// Where kernel code has been taken away.
    Vacated,
    /// A kernel map that came during the recording, by its number.
    Module(usize),
    /// One function: who made it, its address and its name.
    Made(Maker, u64, String),
    /// Memory of this process that no program or library is behind, and what it is called.
    Anonymous(u32, String),
    File(MappedFile),
}

const KERNEL: usize = 0;
const UNMAPPED: usize = 1;
const GUEST: usize = 2;
const NO_ADDRESS: usize = 3;
const VACATED: usize = 4;

/// An offset in a file, or for any other source an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub source: usize,
    pub offset: u64,
    /// Whether it is from a link register that may be stale.
    pub is_link: bool,
}

impl Frame {
    fn new(source: usize, offset: u64) -> Self {
        Frame {
            source,
            offset,
            is_link: false,
        }
    }

    fn within(span: Span, address: u64) -> Self {
        Frame::new(span.source, address.wrapping_add(span.shift))
    }
}

/// A data address. It is kept only where a variable may be, since it multiplies the stacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Data {
    pub source: usize,
    pub variable: Option<Frame>,
}

/// The kernel's text or a module's, as it lay during the recording.
pub struct KernelMap {
    pub name: String,
    pub range: Range<u64>,
    pub anchor: u64,
    pub build_id: Vec<u8>,
    /// Whether it has no date, and so holds wherever nothing else does.
    lasts: bool,
}

/// How a file was used.
#[derive(Default)]
pub struct Usage {
    /// The time of its first mapping.
    pub since: u64,
    /// Some processes that had it as code, and where.
    pub users: Vec<(u32, Range<u64>)>,
}

/// Numbers distinct values.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn new(first: impl IntoIterator<Item = T>) -> Self {
        let values = Vec::from_iter(first);
        let numbers = values.iter().cloned().zip(0..).collect();
        Interner { values, numbers }
    }

    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

pub struct Sources {
    pub all: Interner<Source>,
    pub usage: FxHashMap<usize, Usage>,
    pub kernel_maps: Vec<KernelMap>,
    /// The modules that have come and gone so far.
    modules: Spans,
    /// The kernel's own making, which a module's range may overreach.
    made: Spans,
}

impl Sources {
    pub fn new() -> Self {
        use Source::*;
        Sources {
            all: Interner::new([Kernel, Unmapped, Guest, NoAddress, Vacated]),
            usage: FxHashMap::default(),
            kernel_maps: Vec::new(),
            modules: Spans::default(),
            made: Spans::default(),
        }
    }

    pub fn add_kernel_map(&mut self, mapping: &Mapping, time: u64) {
        let range = mapping.start..mapping.start.saturating_add(mapping.length);
        if time != 0 {
            let source = self.all.number(Source::Module(self.kernel_maps.len()));
            self.modules.insert(range.clone(), source, 0);
        }
        self.kernel_maps.push(KernelMap {
            name: String::from_utf8_lossy(mapping.path).into(),
            range,
            anchor: mapping.offset,
            build_id: mapping.build_id.into(),
            lasts: time == 0,
        });
    }

    pub fn add_mapping(&mut self, process: &mut Process, mapping: &Mapping, time: u64) {
        const ANONYMOUS: [&str; 7] = [
            "//anon",
            "[anon",
            "[heap]",
            "[stack",
            "/dev/zero",
            "/anon_hugepage",
            "/SYSV",
        ];
        let Mapping {
            pid, start, path, ..
        } = *mapping;
        let range = start..start.saturating_add(mapping.length);
        let is_anonymous = ANONYMOUS.iter().any(|it| path.starts_with(it.as_bytes()));
        // A JIT that writes through a second mapping needs a file, but that is no program.
        let is_scratch = mapping.is_shared || path.starts_with(b"/memfd:");
        if is_anonymous || is_scratch && mapping.build_id.is_empty() {
            let source = Source::Anonymous(pid, String::from_utf8_lossy(path).into());
            return process.mappings.insert(range, self.all.number(source), 0);
        }
        // A 32-bit process has another vDSO.
        let is_compat = path == b"[vdso]" && start >> 32 == 0;
        let source = self.all.number(Source::File(MappedFile {
            path: if is_compat { b"[vdso32]" } else { path }.into(),
            build_id: mapping.build_id.into(),
            inode: mapping.inode,
            generation: mapping.generation,
        }));
        let first = || Usage {
            since: time,
            ..Usage::default()
        };
        let users = &mut self.usage.entry(source).or_insert_with(first).users;
        if !mapping.is_data {
            users.truncate(USERS_KEPT - 1);
            users.push((pid, range.clone()));
        }
        process
            .mappings
            .insert(range, source, mapping.offset.wrapping_sub(start));
    }

    /// Adds it to a JIT's spans, or else to the kernel's.
    pub fn add_code(&mut self, jitted: Option<&mut Spans>, code: &Code) {
        let made =
            |name| Source::Made(code.maker, code.start, String::from_utf8_lossy(name).into());
        let source = code
            .name
            .map_or(VACATED, |name| self.all.number(made(name)));
        let range = code.start..code.start.saturating_add(code.length);
        match (source, jitted) {
            (VACATED, _) if self.made.remove(code.start) => {}
            (VACATED, _) => self.modules.insert(range, source, 0),
            (_, jitted) => jitted.unwrap_or(&mut self.made).insert(range, source, 0),
        }
    }

    /// Gives their build IDs to the mappings that came without.
    pub fn add_build_ids(&mut self, listed: &FxHashMap<&[u8], &[u8]>) {
        // perf lists a path once, though it may have stood for several files.
        let mut files: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for source in &mut self.all.values {
            if let Source::File(MappedFile { path, build_id, .. }) = source {
                files.entry(&path[..]).or_default().push(build_id);
            }
        }
        for (path, mut ids) in files {
            match (listed.get(path), &mut ids[..]) {
                (Some(id), [only]) if only.is_empty() => only.extend(*id),
                _ => {}
            }
        }
        let by_owner = listed
            .iter()
            .map(|(path, id)| (owner(&String::from_utf8_lossy(path)), id));
        let by_owner: FxHashMap<_, _> = by_owner.collect();
        for map in self
            .kernel_maps
            .iter_mut()
            .filter(|it| it.build_id.is_empty())
        {
            map.build_id = by_owner
                .get(&owner(&map.name))
                .map_or(Vec::new(), |it| it.to_vec());
        }
    }

    /// The number of the kernel map that holds a frame.
    pub fn kernel_map(&self, frame: Frame) -> Option<usize> {
        let maps = self.kernel_maps.iter().enumerate();
        let holding = maps.filter(|(_, map)| map.lasts && map.range.contains(&frame.offset));
        match self.all.values[frame.source] {
            Source::Module(number) => Some(number),
            Source::Kernel => Some(holding.max_by_key(|(_, map)| map.range.start)?.0),
            _ => None,
        }
    }

    /// What is at an address now. `last` keeps the span of the frame before, which often holds it.
    #[inline]
    pub fn frame(
        &self,
        process: Option<&Process>,
        (address, mode): (u64, Mode),
        last: &mut Option<Span>,
    ) -> Frame {
        let (span, otherwise) = match (mode, process) {
            (Mode::Kernel, _) => (
                self.made.find(address).or(self.modules.find(address)),
                KERNEL,
            ),
            (Mode::Guest, _) => (None, GUEST),
            (Mode::Unknown, _) if address == 0 => (None, NO_ADDRESS),
            (Mode::Unknown, _) | (_, None) => (None, UNMAPPED),
            (Mode::User, Some(process)) => {
                let holds = |span: &Span| (span.start..span.end).contains(&address);
                *last = last
                    .filter(holds)
                    .or_else(|| process.mappings.find(address));
                let jitted = match last.map(|it| &self.all.values[it.source]) {
                    Some(Source::File(_)) => None,
                    _ => process.jitted.find(address),
                };
                (jitted.or(*last), UNMAPPED)
            }
        };
        span.map_or(Frame::new(otherwise, address), |it| {
            Frame::within(it, address)
        })
    }

    /// What is at a data address now.
    pub fn data(&self, process: Option<&Process>, address: u64) -> Data {
        let is_program = |it: &Span| {
            self.usage
                .get(&it.source)
                .is_some_and(|it| !it.users.is_empty())
        };
        let find = |address| process?.mappings.find(address);
        let (source, variable) = match find(address) {
            _ if address == 0 => (NO_ADDRESS, None),
            // A program's zeros lie in anonymous memory that follows its file's.
            Some(span) => {
                let is_file = matches!(self.all.values[span.source], Source::File(_));
                let file = if is_file {
                    Some(span)
                } else {
                    find(span.start.wrapping_sub(1))
                };
                (
                    span.source,
                    file.filter(is_program).map(|it| Frame::within(it, address)),
                )
            }
            None if address >> 63 == 1 => {
                let is_near = |map: &KernelMap| address.wrapping_sub(map.anchor) < KERNEL_SIZE;
                (
                    KERNEL,
                    self.kernel_maps
                        .iter()
                        .any(is_near)
                        .then_some(Frame::new(KERNEL, address)),
                )
            }
            None => (UNMAPPED, None),
        };
        Data { source, variable }
    }
}
