// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names in the kernel and its modules, which may have moved or gone since the recording.

use super::place::Found;
use super::sources::{Frame, KernelMap};
use crate::perf_data::format::KERNEL_MAP;
use crate::symbols::kernel::{self, module_name, owner, Kallsyms, KALLSYMS};
use crate::symbols::table::{demangle, SymbolTable};
use anyhow::{ensure, Context, Result};
use pmu_notify_debuginfo::Binary;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;

const REMEDY: &str =
    "give --vmlinux that build's file, or --kallsyms a copy of /proc/kallsyms from then";

/// Where the kernel's names come from.
#[derive(Default)]
pub struct KernelNames {
    /// Whether the user chose the symbols, which then need not be the running kernel's.
    given: bool,
    kallsyms: Option<Kallsyms>,
    images: Vec<PathBuf>,
    /// What will be asked for besides the kernel's own functions.
    pub(super) needs_modules: bool,
    pub(super) needs_variables: bool,
}

/// Whether the map's build ID shows that its code is running now.
pub(super) fn is_running(map: &KernelMap) -> bool {
    !map.build_id.is_empty() && map.build_id == kernel::build_id(&owner(&map.name))
}

impl KernelNames {
    /// `images` are the vmlinux and the modules that the user gave.
    pub fn new(kallsyms: Option<Kallsyms>, images: &[PathBuf]) -> Result<Self> {
        for image in images {
            Binary::build_id_of(image)?;
        }
        Ok(KernelNames {
            given: kallsyms.is_some(),
            kallsyms,
            images: images.into(),
            ..Self::default()
        })
    }

    /// The file of a map's build.
    pub(super) fn image(&self, map: &KernelMap) -> Result<Binary> {
        ensure!(
            !map.build_id.is_empty(),
            "the recording has no build ID to match a file with; record with build IDs"
        );
        let owner = owner(&map.name);
        let image = Binary::of_kernel(module_name(&owner), &map.build_id, &self.images)?;
        Ok(image)
    }

    /// kallsyms, and how far a map's code lies there from where it was recorded.
    pub(super) fn symbols(&mut self, map: &KernelMap) -> Result<(&Kallsyms, u64)> {
        ensure!(
            self.given || !map.build_id.is_empty(),
            "the recording has no build ID to show which build ran; give --kallsyms a copy of /proc/kallsyms from then"
        );
        ensure!(
            self.given || is_running(map),
            "the recorded build is not loaded now; {REMEDY}"
        );
        let symbols = match &mut self.kallsyms {
            Some(symbols) => symbols,
            absent if self.needs_variables => absent.insert(Kallsyms::load(KALLSYMS.as_ref())?),
            absent => absent.insert(Kallsyms::functions(self.needs_modules)?),
        };
        if let Some(anchor) = map.name.strip_prefix(KERNEL_MAP) {
            let now = symbols.anchor(anchor);
            let now = now.with_context(|| format!("kallsyms has no {anchor}"))?;
            return Ok((symbols, now.wrapping_sub(map.anchor)));
        }
        if self.given {
            return Ok((symbols, 0));
        }
        let mut modules = kernel::modules().into_iter();
        let module = modules.find(|(name, _)| *name == owner(&map.name));
        let (_, range) = module.context("it is not loaded now")?;
        Ok((symbols, range.start.wrapping_sub(map.start)))
    }

    /// Names frames in a map. The error is why they have no names.
    pub(super) fn find(
        &mut self,
        map: &KernelMap,
        image: Option<&Binary>,
        frames: &[Frame],
    ) -> (Vec<Found>, Option<anyhow::Error>) {
        let symbols = image.map(Binary::symbols).unwrap_or_default();
        let mut ranges: FxHashMap<&[u8], Option<&Range<u64>>> = FxHashMap::default();
        for it in &symbols {
            let range = ranges.entry(&it.name).or_insert(Some(&it.range));
            *range = range.filter(|&range| *range == it.range);
        }
        let range = |name: &str| *ranges.get(name.as_bytes())?;
        // The kernel moves as a whole. Each section of a module is placed by itself, and only
        // kallsyms tells where.
        let anchor = map.name.strip_prefix(KERNEL_MAP).and_then(range);
        let shift = anchor.map(|it| it.start.wrapping_sub(map.anchor));
        let (kallsyms, owner) = (self.symbols(map), owner(&map.name));
        let table = shift.filter(|_| kallsyms.is_err());
        let table = table.map(|_| SymbolTable::of_file(&symbols, true));
        let find = |frame: &Frame| {
            let address = frame.offset;
            let moved = shift.map(|shift| address.wrapping_add(shift));
            let symbol = match &kallsyms {
                Ok((symbols, distance)) => symbols.find(&owner, address.wrapping_add(*distance)),
                Err(_) => moved.and_then(|at| table.as_ref()?.find_mangled(at)),
            };
            let by_name = || {
                let (name, offset) = symbol.as_ref()?;
                let range = range(name)?;
                Some(range.start.checked_add(*offset)?).filter(|it| range.contains(it))
            };
            Found {
                address,
                in_file: moved.or_else(by_name),
                symbol: symbol.map(|(name, offset)| (demangle(&name), offset)),
            }
        };
        let found = frames.iter().map(find).collect();
        (found, kallsyms.err().filter(|_| table.is_none()))
    }
}
