// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives frames their names, reading each file once and only if it is needed.

use super::profile::{Frame, KernelMap, Profile, Source};
use crate::perf_data::format::{GUEST, KERNEL_MAP, NO_ADDRESS};
use crate::symbols::kernel::{self, owner, Kallsyms};
use crate::symbols::{elf::Elf, table::SymbolTable};
use anyhow::{ensure, Context, Result};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

const UNKNOWN: &str = "[unknown]";
const KERNEL: &str = "[kernel]";

/// A function, or all that has no name in one file.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    pub name: String,
    pub file: String,
    pub kernel: bool,
}

impl Function {
    /// What stands in a stack but is no code, such as a thread's name.
    pub fn label(name: &str) -> Self {
        Function {
            name: name.into(),
            file: String::new(),
            kernel: false,
        }
    }
}

/// A frame with its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub function: Rc<Function>,
    /// As `addr2line` takes it for a file; otherwise as it was in memory.
    pub address: u64,
    pub offset: Option<u64>,
}

/// Names the frames of one profile.
pub struct Resolver<'a> {
    profile: &'a Profile,
    /// Whether the user chose the symbols, which then need not be the running kernel's.
    given: bool,
    kallsyms: Option<Kallsyms>,
    /// For each of the profile's kernel maps: its owner in kallsyms, and how far it has moved.
    moves: FxHashMap<usize, Option<(String, u64)>>,
    files: FxHashMap<usize, Option<Elf>>,
    jits: FxHashMap<u32, SymbolTable>,
    known: FxHashMap<Frame, Location>,
    /// Each file or module that has been found to have no symbols, and why.
    pub failures: Vec<(String, anyhow::Error)>,
}

impl<'a> Resolver<'a> {
    pub fn new(profile: &'a Profile, kallsyms: Option<Kallsyms>) -> Self {
        Resolver {
            profile,
            given: kallsyms.is_some(),
            kallsyms,
            moves: FxHashMap::default(),
            files: FxHashMap::default(),
            jits: FxHashMap::default(),
            known: FxHashMap::default(),
            failures: Vec::new(),
        }
    }

    pub(super) fn locate(&mut self, frame: Frame) -> Location {
        if let Some(location) = self.known.get(&frame) {
            return location.clone();
        }
        let source = &self.profile.sources.values[frame.source];
        let mut address = frame.offset;
        let (file, symbol) = match source {
            Source::Kernel => self.in_kernel(address),
            Source::Unmapped | Source::NoAddress => (UNKNOWN.into(), None),
            Source::Guest => (GUEST.into(), None),
            Source::Jit(pid) => {
                let table = self.jits.entry(*pid).or_insert_with(|| jit_symbols(*pid));
                ("[anonymous]".into(), table.find(address))
            }
            Source::File { path, build_id } => {
                let kernel = self.profile.kernel_maps.first();
                let file = String::from_utf8_lossy(path).into_owned();
                let elf = self.files.entry(frame.source).or_insert_with(|| {
                    let failed = |error| self.failures.push((file.clone(), error));
                    load(path, build_id, kernel)?.map_err(failed).ok()
                });
                let symbol = elf.as_ref().and_then(|elf| {
                    address = elf.address(frame.offset)?;
                    elf.find(address)
                });
                (file, symbol)
            }
        };
        let (name, offset) = symbol.unzip();
        let name = name.unwrap_or_else(|| match source {
            Source::Guest => GUEST.into(),
            Source::NoAddress => NO_ADDRESS.into(),
            _ => UNKNOWN.into(),
        });
        let function = Rc::new(Function {
            name,
            file,
            kernel: *source == Source::Kernel,
        });
        let location = Location {
            function,
            address,
            offset,
        };
        self.known.insert(frame, location.clone());
        location
    }

    fn in_kernel(&mut self, address: u64) -> (String, Option<(String, u64)>) {
        let Some(index) = self.profile.kernel_map(address) else {
            return (KERNEL.into(), None);
        };
        let map = &self.profile.kernel_maps[index];
        let file = Some(owner(&map.name))
            .filter(|owner| owner != KERNEL_MAP)
            .unwrap_or(KERNEL.into());
        // An entry would borrow `self` while `movement` needs it.
        #[allow(clippy::map_entry)]
        if !self.moves.contains_key(&index) {
            let moved = self
                .movement(map)
                .map(|distance| (owner(&map.name), distance));
            let moved = moved.map_err(|error| self.failures.push((file.clone(), error)));
            self.moves.insert(index, moved.ok());
        }
        let found = self.moves[&index].as_ref().zip(self.kallsyms.as_ref());
        let find = |((owner, distance), symbols): (&(String, u64), &Kallsyms)| {
            symbols.find(owner, address.wrapping_add(*distance))
        };
        (file, found.and_then(find))
    }

    /// The symbol of a kernel address that has been located, as its file spells it, and the offset.
    pub(super) fn kernel_symbol(&self, address: u64) -> Option<(&str, u64)> {
        let moved = self.moves.get(&self.profile.kernel_map(address)?)?;
        let ((owner, distance), symbols) = moved.as_ref().zip(self.kallsyms.as_ref())?;
        symbols.find_mangled(owner, address.wrapping_add(*distance))
    }

    /// How far some kernel code lies now from where it was recorded, as after a reboot.
    fn movement(&mut self, map: &KernelMap) -> Result<u64> {
        ensure!(
            self.given || is_running(map),
            "the recorded build is not loaded now; give --kallsyms a copy of /proc/kallsyms from then"
        );
        let symbols = match &mut self.kallsyms {
            Some(symbols) => symbols,
            absent => absent.insert(Kallsyms::load(Path::new(kernel::KALLSYMS))?),
        };
        if let Some(anchor) = map.name.strip_prefix(KERNEL_MAP) {
            let now = symbols
                .anchor(anchor)
                .with_context(|| format!("kallsyms has no {anchor}"))?;
            return Ok(now.wrapping_sub(map.anchor));
        }
        if self.given {
            return Ok(0);
        }
        let module = kernel::modules()
            .into_iter()
            .find(|(name, _)| *name == owner(&map.name));
        let (_, range) = module.context("it is not loaded now")?;
        Ok(range.start.wrapping_sub(map.range.start))
    }
}

/// False if the map's build ID shows that other code is running now.
fn is_running(map: &KernelMap) -> bool {
    map.build_id.is_empty() || map.build_id == kernel::build_id(&owner(&map.name))
}

/// `None` for a mapping that has no file to read.
fn load(path: &[u8], build_id: &[u8], kernel: Option<&KernelMap>) -> Option<Result<Elf>> {
    match path {
        b"[vdso]" if kernel.is_none_or(is_running) => Some(Elf::vdso()),
        [b'/', ..] => Some(Elf::load(Path::new(OsStr::from_bytes(path)), build_id)),
        _ => None,
    }
}

fn jit_symbols(pid: u32) -> SymbolTable {
    let path = format!("/tmp/perf-{pid}.map");
    let text = Path::new(&path).is_file().then(|| fs::read(&path).ok());
    SymbolTable::from_jit_map(String::from_utf8_lossy(&text.flatten().unwrap_or_default()).trim())
}
