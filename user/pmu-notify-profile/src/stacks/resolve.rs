// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives frames their names and lines, a file at a time.

use super::files::{Files, Opened};
use super::kernel::KernelNames;
use super::place::{Found, Function, Owner, Place, KERNEL, UNKNOWN};
use super::profile::{Profile, Stack};
use super::sources::{Data, Frame, Interner, Source};
use crate::perf_data::format::{GUEST, KERNEL_MAP, NO_ADDRESS};
use crate::perf_data::Maker;
use crate::symbols::table::{demangle, SymbolTable};
use crate::symbols::{jit::JitMap, kernel::owner};
use anyhow::anyhow;
use pmu_notify_debuginfo::Spot;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const ANONYMOUS: &str = "[anonymous]";
const NO_MAP: &str =
    "the recording does not say where it lay; record as root, with kernel.kptr_restrict below 2";

/// Which of a profile's kernel maps, or else of its sources, a frame is in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    KernelMap(usize),
    Source(usize),
}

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
        let is_module =
            |it: &Origin| matches!(it, Origin::KernelMap(_)) && resolver.file(it) != KERNEL;
        resolver.kernel.needs_modules = origins.keys().any(is_module);
        resolver.kernel.needs_variables = !variables.is_empty();
        for (origin, frames) in origins {
            progress(&resolver.file(&origin));
            resolver.name(&origin, &frames);
        }
        for (origin, frames) in resolver.by_origin(variables) {
            resolver.name_variables(&origin, &frames);
        }
        resolver
    }

    fn frames<'s>(&'s self, stack: &'s Stack) -> impl DoubleEndedIterator<Item = Frame> + 's {
        let is_real = |(index, it): &(usize, Frame)| {
            !it.is_link || self.links.contains(&(stack.frames[index - 1], *it))
        };
        stack
            .frames
            .iter()
            .copied()
            .enumerate()
            .filter(is_real)
            .map(|it| it.1)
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
        let variable = data
            .variable
            .and_then(|it| self.variables.get(&it).cloned());
        variable.unwrap_or_else(|| match &self.profile.sources.all.values[data.source] {
            Source::Anonymous(_, name) if name != "//anon" => name.clone(),
            Source::NoAddress => NO_ADDRESS.into(),
            Source::Unmapped => "[unmapped]".into(),
            _ => self.file(&Origin::Source(data.source)),
        })
    }

    fn by_origin(&self, frames: FxHashSet<Frame>) -> BTreeMap<Origin, Vec<Frame>> {
        let mut origins: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for frame in frames {
            let map = self.profile.sources.kernel_map(frame);
            let origin = map.map_or(Origin::Source(frame.source), Origin::KernelMap);
            origins.entry(origin).or_default().push(frame);
        }
        origins
    }

    /// What a report gives as the file.
    fn file(&self, origin: &Origin) -> String {
        let sources = &self.profile.sources;
        match *origin {
            Origin::KernelMap(at) => {
                owner(&sources.kernel_maps[at].name).replace(KERNEL_MAP, KERNEL)
            }
            Origin::Source(at) => match &sources.all.values[at] {
                Source::File(file) => String::from_utf8_lossy(&file.path).into(),
                Source::Unmapped | Source::NoAddress => UNKNOWN.into(),
                Source::Guest => GUEST.into(),
                Source::Anonymous(..) | Source::Made(Maker::Jit(_), ..) => ANONYMOUS.into(),
                Source::Made(Maker::Bpf, ..) => "[bpf]".into(),
                _ => KERNEL.into(),
            },
        }
    }

    /// The symbols of a source's frames, and the file that has their lines.
    fn find(&mut self, source: usize, frames: &[Frame]) -> (Vec<Found>, Opened) {
        let (binary, kind) = (
            self.files.binary(source),
            &self.profile.sources.all.values[source],
        );
        let table = binary
            .as_ref()
            .ok()
            .map(|it| SymbolTable::of_file(&it.symbols(), true));
        let jit = match kind {
            Source::Anonymous(pid, _) if self.profile.is_local => JitMap::of(*pid),
            _ => JitMap::default(),
        };
        let find = |frame: &Frame| {
            let in_file = binary.as_ref().ok().and_then(|it| it.address(frame.offset));
            let symbol = match kind {
                Source::Made(_, start, name) => Some((demangle(name), frame.offset - start)),
                Source::Anonymous(..) => jit.find(frame.offset),
                _ => table.as_ref().zip(in_file).and_then(|(it, at)| it.find(at)),
            };
            let address = in_file.unwrap_or(frame.offset);
            Found {
                address,
                symbol,
                in_file,
            }
        };
        (frames.iter().map(find).collect(), binary)
    }

    fn name(&mut self, origin: &Origin, frames: &[Frame]) {
        let (file, sources) = (self.file(origin), &self.profile.sources);
        let source = &sources.all.values[frames[0].source];
        let (found, binary, failure, base) = match *origin {
            Origin::KernelMap(at) => {
                let map = &sources.kernel_maps[at];
                let (image, addresses) =
                    (self.kernel.image(map), frames.iter().map(|it| it.offset));
                let (found, failure) = self.kernel.find(map, image.as_ref().ok(), addresses);
                let image = image.map(Rc::new).map_err(|it| it.to_string().into());
                (found, image, failure, map.range.start)
            }
            Origin::Source(at) => {
                let (found, binary) = self.find(at, frames);
                let failure = match (source, &binary) {
                    (Source::Kernel, _) if sources.kernel_maps.is_empty() => Some(anyhow!(NO_MAP)),
                    (Source::File(_), Err(why)) => Some(anyhow!("{why}")),
                    _ => None,
                };
                (found, binary, failure, 0)
            }
        };
        self.failures
            .extend(failure.map(|it| (file.clone(), format!("{it:#}"))));
        let (spots, no_line) = self
            .spots(binary, &found)
            .unwrap_or_else(|why| (BTreeMap::new(), why));
        let owner = Owner {
            file,
            source,
            base,
            no_line,
        };
        for (&frame, found) in frames.iter().zip(found) {
            let mut spot = found
                .in_file
                .and_then(|it| spots.get(&it).cloned())
                .unwrap_or_default();
            spot.inlined.retain(|_| self.detail == Detail::Inlines);
            self.places
                .insert(frame, owner.place(found, spot, &mut self.functions));
        }
    }

    fn spots(&self, binary: Opened, found: &[Found]) -> Result<Spots, Rc<str>> {
        const CAUSES: &str =
            "the compiler made up, built without -g or gave a name that others have";
        let (binary, found) = (
            binary?,
            found.iter().filter(|_| self.detail != Detail::Symbols),
        );
        let wanted = BTreeSet::from_iter(found.filter_map(|it| it.in_file));
        let spots = (!wanted.is_empty()).then(|| binary.at(&wanted)).transpose();
        let path = binary.path().display();
        let why = format!("{path} has no line for some of its code, which {CAUSES}");
        Ok((
            spots.map_err(|it| it.to_string())?.unwrap_or_default(),
            why.into(),
        ))
    }

    fn name_variables(&mut self, origin: &Origin, frames: &[Frame]) -> Option<()> {
        let names: Vec<_> = match *origin {
            Origin::KernelMap(at) => {
                let map = &self.profile.sources.kernel_maps[at];
                let map = Some(map).filter(|it| it.name.starts_with(KERNEL_MAP))?;
                let (symbols, distance) = self.kernel.symbols(map).ok()?;
                frames
                    .iter()
                    .map(|it| symbols.variable(it.offset.wrapping_add(distance)))
                    .collect()
            }
            Origin::Source(at) => {
                let binary = self.files.binary(at).ok()?;
                let table = SymbolTable::of_file(&binary.symbols(), false);
                frames
                    .iter()
                    .map(|it| table.find(binary.address(it.offset)?))
                    .collect()
            }
        };
        let named = frames
            .iter()
            .zip(names)
            .filter_map(|(&it, name)| Some((it, name?.0)));
        self.variables.extend(named);
        Some(())
    }
}
