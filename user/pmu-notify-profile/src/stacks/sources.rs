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
/// How the names of memory without a file begin.
const ANONYMOUS: [&str; 7] = [
    "//anon",
    "[anon",
    "[heap]",
    "[stack",
    "/dev/zero",
    "/anon_hugepage",
    "/SYSV",
];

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
    /// One of the kernel's maps, by its number.
    KernelMap(usize),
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
    pub start: u64,
    pub anchor: u64,
    pub build_id: Vec<u8>,
}

/// How a file was used.
pub struct Usage {
    /// The time of its first mapping.
    pub since: u64,
    /// Some processes that had it as code, and where.
    pub users: Vec<(u32, Range<u64>)>,
}

/// Numbers distinct values.
#[derive(Default)]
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
    /// The maps that have no date, and so hold wherever nothing else does, each with its source.
    lasting: Vec<(Range<u64>, usize)>,
    /// The modules that have come and gone so far.
    modules: Spans,
    /// The kernel's own making, which a module's range may overreach.
    made: Spans,
}

impl Default for Sources {
    fn default() -> Self {
        use Source::*;
        Sources {
            all: Interner::new([Kernel, Unmapped, Guest, NoAddress, Vacated]),
            usage: FxHashMap::default(),
            kernel_maps: Vec::new(),
            lasting: Vec::new(),
            modules: Spans::default(),
            made: Spans::default(),
        }
    }
}

impl Sources {
    pub fn add_kernel_map(&mut self, mapping: &Mapping, time: u64) {
        let source = self.all.number(Source::KernelMap(self.kernel_maps.len()));
        match time {
            0 => self.lasting.push((mapping.range(), source)),
            _ => self.modules.insert(mapping.range(), source, 0),
        }
        self.kernel_maps.push(KernelMap {
            name: String::from_utf8_lossy(mapping.path).into(),
            start: mapping.start,
            anchor: mapping.offset,
            build_id: mapping.build_id.into(),
        });
    }

    pub fn add_mapping(&mut self, spans: &mut Spans, mapping: &Mapping, time: u64) {
        let (pid, path, range) = (mapping.pid, mapping.path, mapping.range());
        let is_anonymous = ANONYMOUS.iter().any(|it| path.starts_with(it.as_bytes()));
        // A JIT that writes through a second mapping needs a file, but that is no program.
        let is_scratch = mapping.is_shared || path.starts_with(b"/memfd:");
        if is_anonymous || is_scratch && mapping.build_id.is_empty() {
            let source = Source::Anonymous(pid, String::from_utf8_lossy(path).into());
            return spans.insert(range, self.all.number(source), 0);
        }
        // A 32-bit process has another vDSO.
        let is_compat = path == b"[vdso]" && range.start >> 32 == 0;
        let source = self.all.number(Source::File(MappedFile {
            path: if is_compat { b"[vdso32]" } else { path }.into(),
            build_id: mapping.build_id.into(),
            inode: mapping.inode,
            generation: mapping.generation,
        }));
        let (since, users) = (time, Vec::new());
        let usage = self.usage.entry(source).or_insert(Usage { since, users });
        if !mapping.is_data {
            usage.users.truncate(USERS_KEPT - 1);
            usage.users.push((pid, range.clone()));
        }
        spans.insert(range, source, mapping.offset.wrapping_sub(mapping.start));
    }

    /// Adds it to a JIT's spans, or else to the kernel's.
    pub fn add_code(&mut self, jitted: Option<&mut Spans>, code: &Code) {
        let range = code.start..code.start.saturating_add(code.length);
        if let Some(name) = code.name.map(String::from_utf8_lossy) {
            let made = Source::Made(code.maker, code.start, name.into());
            let spans = jitted.unwrap_or(&mut self.made);
            spans.insert(range, self.all.number(made), 0);
        } else if !self.made.remove(code.start) {
            self.modules.insert(range, VACATED, 0);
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
        let owner_of = |path| owner(&String::from_utf8_lossy(path));
        let by_owner = FxHashMap::from_iter(listed.iter().map(|it| (owner_of(it.0), it.1)));
        for map in &mut self.kernel_maps {
            match by_owner.get(&owner(&map.name)) {
                Some(id) if map.build_id.is_empty() => map.build_id = id.to_vec(),
                _ => {}
            }
        }
    }

    /// The source that can name a frame: its own, or the lasting map that holds it.
    pub fn origin(&self, frame: Frame) -> usize {
        let holds = |it: &&(Range<u64>, _)| frame.source == KERNEL && it.0.contains(&frame.offset);
        let holding = self.lasting.iter().filter(holds);
        let innermost = holding.max_by_key(|it| it.0.start);
        innermost.map_or(frame.source, |it| it.1)
    }

    fn is_file(&self, span: &Span) -> bool {
        matches!(self.all.values[span.source], Source::File(_))
    }

    /// What is at an address now. `last` keeps the span of the frame before, which often holds it.
    #[inline]
    pub fn frame(
        &self,
        process: Option<&Process>,
        address: u64,
        mode: Mode,
        last: &mut Option<Span>,
    ) -> Frame {
        let find = |spans: &Spans| spans.find(address);
        let (span, otherwise) = match (mode, process) {
            (Mode::Kernel, _) => (find(&self.made).or(find(&self.modules)), KERNEL),
            (Mode::Guest, _) => (None, GUEST),
            (Mode::Unknown, _) if address == 0 => (None, NO_ADDRESS),
            (Mode::Unknown, _) | (_, None) => (None, UNMAPPED),
            (Mode::User, Some(process)) => {
                let holds = |span: &Span| (span.start..span.end).contains(&address);
                *last = last.filter(holds).or_else(|| find(&process.mappings));
                let file = last.filter(|it| self.is_file(it));
                (file.or_else(|| find(&process.jitted)).or(*last), UNMAPPED)
            }
        };
        match span {
            Some(span) => Frame::within(span, address),
            None => Frame::new(otherwise, address),
        }
    }

    /// What is at a data address now.
    pub fn data(&self, process: Option<&Process>, address: u64) -> Data {
        let find = |address| process?.mappings.find(address);
        let (source, variable) = match find(address) {
            _ if address == 0 => (NO_ADDRESS, None),
            Some(span) => {
                // A program's zeros lie in anonymous memory that follows its file's.
                let file = Some(span).filter(|it| self.is_file(it));
                let file = file.or_else(|| find(span.start.wrapping_sub(1)));
                let has_users = |usage: &Usage| !usage.users.is_empty();
                let program = file.filter(|it| self.usage.get(&it.source).is_some_and(has_users));
                (span.source, program.map(|it| Frame::within(it, address)))
            }
            None if address >> 63 == 1 => {
                let is_near = |map: &KernelMap| address.wrapping_sub(map.anchor) < KERNEL_SIZE;
                let may_be_variable = self.kernel_maps.iter().any(is_near);
                (KERNEL, may_be_variable.then(|| Frame::new(KERNEL, address)))
            }
            None => (UNMAPPED, None),
        };
        Data { source, variable }
    }
}
