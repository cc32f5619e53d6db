// SPDX-License-Identifier: MIT OR Apache-2.0

//! A recorded program, library, kernel or module, together with its debug file.

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::lines::{spots, Spot};
use crate::search::{owner, System};
use crate::stubs;
use crate::symbols::{self, Symbol};
use object::{Object, ObjectSegment};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const VDSO: &str = "[vdso]";

/// A part of a file, as it is loaded.
struct Segment {
    offset: u64,
    address: u64,
    file_size: u64,
    memory_size: u64,
}

/// An ELF file, and its separate debug file if it has one.
pub struct Binary {
    elf: Elf,
    debug: Option<Elf>,
    segments: Vec<Segment>,
}

impl Binary {
    fn new(elf: Elf, root: &Path) -> Result<Self> {
        let find = |root: &Path| System::at(root).debug_file(&elf);
        let is_whole = elf.has_lines && elf.has_symbols;
        let debug = (!is_whole).then(|| find(root).or_else(|| find("/".as_ref())));
        let segment = |it: object::Segment| Segment {
            offset: it.file_range().0,
            address: it.address(),
            file_size: it.file_range().1,
            memory_size: it.size(),
        };
        let segments = elf.parse()?.segments().map(segment).collect();
        Ok(Binary {
            debug: debug.flatten(),
            segments,
            elf,
        })
    }

    /// A program or a library. Its debug file is looked for under `root`, and then under `/`.
    pub fn of_program(root: &Path, path: &Path) -> Result<Self> {
        Self::new(Elf::open(path)?, root)
    }

    /// A copy of the kernel's vDSO.
    pub fn of_vdso(image: &[u8]) -> Result<Self> {
        let path = Path::new(VDSO);
        let copy = memmap2::MmapMut::map_anon(image.len()).and_then(|mut copy| {
            copy.copy_from_slice(image);
            copy.make_read_only()
        });
        let copy = copy.map_err(|error| Error::Read {
            path: path.into(),
            error,
        })?;
        Self::new(Elf::of_bytes(path, copy)?, "/".as_ref())
    }

    /// One build of the kernel or of a module: from one of the `given` files, or else from the usual
    /// places.
    pub fn of_kernel(
        module: Option<&str>,
        build_id: &[u8],
        given: &[impl AsRef<Path>],
    ) -> Result<Self> {
        let (root, mut refusal) = (Path::new("/"), None);
        for path in given {
            let elf = Elf::open(path.as_ref())?;
            match elf.check_build(build_id, &owner("recorded", module)) {
                Ok(()) => return Self::new(elf, root),
                Err(error) if elf.module().as_deref() == module => refusal = Some(error),
                Err(_) => {}
            }
        }
        let found = System::at(root).image(module, build_id, "recorded");
        Self::new(found.map_err(|error| refusal.unwrap_or(error))?, root)
    }

    /// The build ID of an ELF file; empty if it has none.
    pub fn build_id_of(path: &Path) -> Result<Vec<u8>> {
        Ok(Elf::open(path)?.build_id)
    }

    /// Refuses any build but the recorded one.
    pub fn check_build(&self, build_id: &[u8]) -> Result<()> {
        self.elf.check_build(build_id, "the recorded file")
    }

    /// The file that was opened.
    pub fn path(&self) -> &Path {
        &self.elf.path
    }

    /// Its contents.
    pub fn bytes(&self) -> &[u8] {
        &self.elf.bytes
    }

    /// The address that `objdump` and `addr2line` use for an offset in the file. The zeros that
    /// follow a segment in memory count as if the file had them.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let within = |size: fn(&Segment) -> u64| {
            self.segments.iter().rev().find_map(|it| {
                let distance = offset.checked_sub(it.offset).filter(|&at| at < size(it))?;
                it.address.checked_add(distance)
            })
        };
        within(|it| it.file_size).or_else(|| within(|it| it.memory_size))
    }

    /// The symbols of both files, and names for the stubs that have none.
    pub fn symbols(&self) -> Vec<Symbol<'_>> {
        let files = self.debug.iter().chain([&self.elf]).flat_map(Elf::parse);
        let mut symbols: Vec<_> = files.flat_map(|file| symbols::of(&file)).collect();
        if let Ok(file) = self.elf.parse() {
            let mut stubs = stubs::plt(&file, &symbols);
            if self.elf.path == Path::new(VDSO) {
                stubs.extend(stubs::bodies(&file, &symbols));
            }
            symbols.extend(stubs.into_iter().map(|(range, name)| Symbol {
                name: name.into(),
                range,
                is_code: true,
                is_sized: true,
                is_weak: false,
                is_global: false,
            }));
        }
        symbols
    }

    /// The spot of each address that has one.
    pub fn at(&self, addresses: &BTreeSet<u64>) -> Result<BTreeMap<u64, Spot>> {
        let mut files = [&self.elf].into_iter().chain(&self.debug);
        let path = self.elf.path.clone();
        let file = files.find(|it| it.has_lines);
        spots(file.ok_or(Error::NoLines { path })?, addresses)
    }
}
