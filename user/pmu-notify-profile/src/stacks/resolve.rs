// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives frames their names and lines, a file at a time.

use super::files::{shared, Files, Opened};
use super::kernel::KernelNames;
use super::place::{Found, Function, Owner, Place, KERNEL, UNKNOWN};
use super::profile::{Profile, Stack};
use super::sources::{Data, Frame, Interner, Source};
use crate::perf_data::format::{GUEST, KERNEL_MAP, NO_ADDRESS};
use crate::perf_data::Maker;
use crate::symbols::table::{demangle, SymbolTable};
use crate::symbols::{jit::JitMap, kernel::owner};
use pmu_notify_debuginfo::{Binary, Spot};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const ANONYMOUS: &str = "[anonymous]";
const NO_MAP: &str =
    "the recording does not say where it lay; record as root, with kernel.kptr_restrict below 2";
const NO_LINE: &str = "has no line for some of its code, which the compiler made up, built without -g or gave a name that others have";

/// By address in a file, and what to say of its other addresses.
type Spots = (BTreeMap<u64, Spot>, Rc<str>);

/// How much is read of a file's DWARF.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Symbols,
    Lines,
    Inlines,
}

/// The names of one profile's frames.
pub struct Resolver<'a> {
    pub profile: &'a Profile,
    kernel: KernelNames,
    detail: Detail,
    files: Files<'a>,
    pub(super) functions: Interner<Rc<Function>>,
    places: FxHashMap<Frame, Place>,
    /// The link registers that hold a caller, each after the frame of its leaf.
    links: FxHashSet<(Frame, Frame)>,
    variables: FxHashMap<Frame, String>,
    /// Each file or module that has no symbols, and why.
    pub failures: BTreeMap<String, String>,
}

impl<'a> Resolver<'a> {
    /// Names the stacks of these events. `progress` is told each file.
    pub fn new(
        profile: &'a Profile,
        events: &[usize],
        kernel: KernelNames,
        detail: Detail,
        mut progress: impl FnMut(&str),
    ) -> Self {
        let mut resolver = Resolver {
            profile,
            kernel,
            detail,
            files: Files::new(profile),
            functions: Interner::new([]),
            places: FxHashMap::default(),
            links: FxHashSet::default(),
            variables: FxHashMap::default(),
            failures: BTreeMap::new(),
        };
        let (mut frames, mut variables) = (FxHashSet::default(), FxHashSet::default());
        for stack in events.iter().flat_map(|&event| profile.stacks_of(event)) {
            variables.extend(stack.task.data.and_then(|it| it.variable));
            for pair in stack.frames.windows(2).filter(|pair| pair[1].is_link) {
                if resolver.files.holds_caller(pair[0], pair[1]) == Some(true) {
                    resolver.links.insert((pair[0], pair[1]));
                }
            }
            frames.extend(resolver.frames(stack));
        }
        let origins = resolver.by_origin(frames);
        let is_map = |at: usize| matches!(resolver.source(at), Source::KernelMap(_));
        let is_module = |&at: &usize| is_map(at) && resolver.file(at) != KERNEL;
        resolver.kernel.needs_modules = origins.keys().any(is_module);
        resolver.kernel.needs_variables = !variables.is_empty();
        for (origin, frames) in origins {
            progress(&resolver.file(origin));
            resolver.name(origin, &frames);
        }
        for (origin, frames) in resolver.by_origin(variables) {
            resolver.name_variables(origin, &frames);
        }
        resolver
    }

    fn frames<'s>(&'s self, stack: &'s Stack) -> impl DoubleEndedIterator<Item = Frame> + 's {
        stack.frames.iter().enumerate().filter_map(|(index, &it)| {
            (!it.is_link || self.links.contains(&(stack.frames[index - 1], it))).then_some(it)
        })
    }

    /// A stack's places, the innermost first.
    pub fn places<'s>(&'s self, stack: &'s Stack) -> impl DoubleEndedIterator<Item = &'s Place> {
        self.frames(stack).map(|frame| &self.places[&frame])
    }

    /// Where a stack's samples fell.
    pub fn leaf(&self, stack: &Stack) -> &Place {
        &self.places[&stack.frames[0]]
    }

    /// The variable at a data address, or else its mapping.
    pub(super) fn data(&self, data: Data) -> String {
        let variable = data.variable.and_then(|it| self.variables.get(&it));
        match (variable, self.source(data.source)) {
            (Some(name), _) => name.clone(),
            (_, Source::Anonymous(_, name)) if name != "//anon" => name.clone(),
            (_, Source::NoAddress) => NO_ADDRESS.into(),
            (_, Source::Unmapped) => "[unmapped]".into(),
            _ => self.file(data.source),
        }
    }

    fn source(&self, number: usize) -> &'a Source {
        &self.profile.sources.all.values[number]
    }

    /// By the source that can name them.
    fn by_origin(&self, frames: FxHashSet<Frame>) -> BTreeMap<usize, Vec<Frame>> {
        let mut origins: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for frame in frames {
            let origin = self.profile.sources.origin(frame);
            origins.entry(origin).or_default().push(frame);
        }
        origins
    }

    /// What a report gives as the file.
    fn file(&self, source: usize) -> String {
        let maps = &self.profile.sources.kernel_maps;
        match self.source(source) {
            Source::KernelMap(at) => owner(&maps[*at].name).replace(KERNEL_MAP, KERNEL),
            Source::File(file) => String::from_utf8_lossy(&file.path).into(),
            Source::Unmapped | Source::NoAddress => UNKNOWN.into(),
            Source::Guest => GUEST.into(),
            Source::Anonymous(..) | Source::Made(Maker::Jit(_), ..) => ANONYMOUS.into(),
            Source::Made(Maker::Bpf, ..) => "[bpf]".into(),
            _ => KERNEL.into(),
        }
    }

    /// The symbols of the frames of any source but a kernel map.
    fn find(&self, source: &Source, binary: Option<&Binary>, frames: &[Frame]) -> Vec<Found> {
        let table = binary.map(|it| SymbolTable::of_file(&it.symbols(), true));
        let jit = match source {
            Source::Anonymous(pid, _) if self.profile.is_local => JitMap::of(*pid),
            _ => JitMap::default(),
        };
        let find = |frame: &Frame| {
            let in_file = binary.and_then(|it| it.address(frame.offset));
            Found {
                address: in_file.unwrap_or(frame.offset),
                symbol: match source {
                    Source::Made(_, start, name) => Some((demangle(name), frame.offset - start)),
                    Source::Anonymous(..) => jit.find(frame.offset),
                    _ => in_file.and_then(|at| table.as_ref()?.find(at)),
                },
                in_file,
            }
        };
        frames.iter().map(find).collect()
    }

    fn name(&mut self, origin: usize, frames: &[Frame]) {
        let (file, source) = (self.file(origin), self.source(origin));
        let maps = &self.profile.sources.kernel_maps;
        let (found, binary, failure, base) = if let Source::KernelMap(at) = source {
            let (map, image) = (&maps[*at], shared(self.kernel.image(&maps[*at])));
            let (found, failure) = self.kernel.find(map, image.as_deref().ok(), frames);
            (found, image, failure.map(|it| format!("{it:#}")), map.start)
        } else {
            let binary = self.files.binary(origin);
            let failure = match (source, &binary) {
                (Source::Kernel, _) if maps.is_empty() => Some(NO_MAP.into()),
                (Source::File(_), Err(why)) => Some(why.to_string()),
                _ => None,
            };
            let found = self.find(source, binary.as_deref().ok(), frames);
            (found, binary, failure, 0)
        };
        self.failures.extend(failure.map(|why| (file.clone(), why)));
        let spots = self.spots(binary, &found);
        let (spots, no_line) = spots.unwrap_or_else(|why| (BTreeMap::new(), why));
        let owner = Owner {
            file,
            source,
            base,
            no_line,
        };
        for (&frame, found) in frames.iter().zip(found) {
            let spot = found.in_file.and_then(|it| spots.get(&it));
            let mut spot = spot.cloned().unwrap_or_default();
            spot.inlined.retain(|_| self.detail == Detail::Inlines);
            let place = owner.place(found, spot, &mut self.functions);
            self.places.insert(frame, place);
        }
    }

    fn spots(&self, binary: Opened, found: &[Found]) -> Result<Spots, Rc<str>> {
        let binary = binary?;
        let found = found.iter().filter(|_| self.detail != Detail::Symbols);
        let wanted = BTreeSet::from_iter(found.filter_map(|it| it.in_file));
        let spots = (!wanted.is_empty()).then(|| binary.at(&wanted)).transpose();
        let spots = spots.map_err(|it| it.to_string())?.unwrap_or_default();
        let why = format!("{} {NO_LINE}", binary.path().display());
        Ok((spots, why.into()))
    }

    fn name_variables(&mut self, origin: usize, frames: &[Frame]) -> Option<()> {
        let source = self.source(origin);
        let mut name = |find: &dyn Fn(u64) -> Option<(String, u64)>| {
            let named = |it: &Frame| Some((*it, find(it.offset)?.0));
            self.variables.extend(frames.iter().filter_map(named));
        };
        if let Source::KernelMap(at) = source {
            let map = &self.profile.sources.kernel_maps[*at];
            let map = Some(map).filter(|it| it.name.starts_with(KERNEL_MAP))?;
            let (symbols, distance) = self.kernel.symbols(map).ok()?;
            name(&|address| symbols.variable(address.wrapping_add(distance)));
        } else {
            let binary = self.files.binary(origin).ok()?;
            let table = SymbolTable::of_file(&binary.symbols(), false);
            name(&|offset| table.find(binary.address(offset)?));
        }
        Some(())
    }
}
