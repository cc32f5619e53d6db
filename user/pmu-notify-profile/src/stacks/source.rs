// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives frames their lines of source, a file at a time.

use super::profile::{Frame, KernelMap, Profile, Source};
use super::resolve::Resolver;
use crate::perf_data::format::KERNEL_MAP;
use crate::symbols::kernel::{module_name, owner};
use anyhow::{ensure, Result};
use pmu_notify_debuginfo::{Lines, SourceLine};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The lines of the places where a profile's samples fell.
#[derive(Default)]
pub struct LineFinder {
    /// For a frame without one, why not.
    lines: FxHashMap<Frame, Result<SourceLine, Rc<str>>>,
}

/// Which of a profile's sources, or of its kernel maps, a frame is in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Source(usize),
    KernelMap(usize),
}

/// A file's line tables, and the address that they have for each frame.
type Placed = (Lines, Vec<Option<u64>>);

impl LineFinder {
    /// Fails unless this could be a vmlinux or a module.
    pub fn check_image(path: &Path) -> Result<()> {
        Ok(Lines::check(path)?)
    }

    /// `images` are the vmlinux and the modules that the user gave.
    pub fn new(
        profile: &Profile,
        events: &[usize],
        resolver: &mut Resolver,
        images: &[PathBuf],
    ) -> Self {
        let stacks = events.iter().flat_map(|&event| profile.stacks_of(event));
        let leaves: FxHashSet<_> = stacks.map(|(_, stack, _)| stack[0]).collect();
        let mut origins: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for frame in leaves {
            let is_kernel = profile.sources.values[frame.source] == Source::Kernel;
            let map = profile.kernel_map(frame.offset).filter(|_| is_kernel);
            let origin = map.map_or(Origin::Source(frame.source), Origin::KernelMap);
            origins.entry(origin).or_default().push(frame);
        }
        let mut finder = LineFinder::default();
        for (origin, frames) in origins {
            let placed = match origin {
                Origin::Source(at) => in_program(&profile.sources.values[at], &frames, resolver),
                Origin::KernelMap(at) => {
                    in_kernel(&profile.kernel_maps[at], &frames, resolver, images)
                }
            };
            if let Err(error) = placed.and_then(|placed| finder.add(&frames, placed)) {
                let why: Rc<str> = error.to_string().into();
                finder
                    .lines
                    .extend(frames.iter().map(|&it| (it, Err(why.clone()))));
            }
        }
        finder
    }

    fn add(&mut self, frames: &[Frame], (file, addresses): Placed) -> Result<()> {
        let lines = file.at(&addresses.iter().flatten().copied().collect())?;
        let path = file.path().display();
        let unplaced: Rc<str> = format!(
            "some addresses are in no function that has a name of its own in both kallsyms and {path}"
        ).into();
        let unlisted: Rc<str> = format!(
            "{path} has no line for some of its code, which the compiler made up or built without -g"
        ).into();
        for (&frame, address) in frames.iter().zip(addresses) {
            let line = match address {
                Some(address) => lines.get(&address).cloned().ok_or_else(|| unlisted.clone()),
                None => Err(unplaced.clone()),
            };
            self.lines.insert(frame, line);
        }
        Ok(())
    }

    /// A frame's line, or why it has none; `None` if it was not looked for.
    pub(super) fn line(&self, frame: Frame) -> Option<&Result<SourceLine, Rc<str>>> {
        self.lines.get(&frame)
    }
}

fn in_program(source: &Source, frames: &[Frame], resolver: &mut Resolver) -> Result<Placed> {
    let (path, build_id) = match source {
        Source::File { path, build_id } if path.starts_with(b"/") => (path, build_id),
        _ => anyhow::bail!("the recording names no file for that code"),
    };
    let lines = Lines::of_program(Path::new(OsStr::from_bytes(path)), build_id)?;
    let addresses = frames.iter().map(|&it| Some(resolver.locate(it).address));
    Ok((lines, addresses.collect()))
}

fn in_kernel(
    map: &KernelMap,
    frames: &[Frame],
    resolver: &mut Resolver,
    images: &[PathBuf],
) -> Result<Placed> {
    ensure!(
        !map.build_id.is_empty(),
        "the recording has no build ID to match a file with; record with build IDs"
    );
    let lines = Lines::of_kernel(module_name(&owner(&map.name)), &map.build_id, images)?;
    let symbols = lines.symbols()?;
    let range = |name: &str| symbols.get(name)?.clone();
    let address = |&frame: &Frame| match map.name.strip_prefix(KERNEL_MAP) {
        // The kernel moves as a whole.
        Some(anchor) => Some(
            frame
                .offset
                .wrapping_sub(map.anchor)
                .wrapping_add(range(anchor)?.start),
        ),
        // Each section of a module is placed by itself, and only kallsyms tells where.
        None => {
            resolver.locate(frame);
            let (name, offset) = resolver.kernel_symbol(frame.offset)?;
            let range = range(name)?;
            range
                .start
                .checked_add(offset)
                .filter(|it| range.contains(it))
        }
    };
    let addresses = frames.iter().map(address).collect();
    Ok((lines, addresses))
}
