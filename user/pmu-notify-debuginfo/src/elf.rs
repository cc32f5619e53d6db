// SPDX-License-Identifier: MIT OR Apache-2.0

//! An ELF file, mapped, so that only the pages that are used are read.

use crate::error::{Error, Result};
use memmap2::Mmap;
use object::{Object, ObjectSection, SectionFlags};
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub struct Elf {
    pub path: PathBuf,
    pub bytes: Mmap,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    pub has_lines: bool,
    pub has_symbols: bool,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::Read {
            path: path.into(),
            error,
        };
        let not_elf = |(what, remedy)| Error::NotElf {
            path: path.into(),
            what,
            remedy,
        };
        // Opening a pipe or a device could block or do harm.
        if !fs::metadata(path).map_err(unreadable)?.is_file() {
            return Err(not_elf(("a folder or a special file", LINKED)));
        }
        let file = File::open(path).map_err(unreadable)?;
        // SAFETY: The mapping is only read. It would change if the file were rewritten in place,
        // but linkers and package managers put a new file in the place of the old one.
        let bytes = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
        if !bytes.starts_with(&object::elf::ELFMAG) {
            return Err(not_elf(other_format(&bytes)));
        }
        Self::of_bytes(path, bytes)
    }

    /// `path` serves only in messages.
    pub fn of_bytes(path: &Path, bytes: Mmap) -> Result<Self> {
        let file = object::File::parse(&*bytes).map_err(|cause| damaged(path, cause))?;
        let build_id = file.build_id().map_err(|cause| damaged(path, cause))?;
        Ok(Elf {
            path: path.into(),
            build_id: build_id.unwrap_or_default().to_vec(),
            has_lines: file.section_by_name(".debug_line").is_some(),
            has_symbols: file.symbols().next().is_some(),
            bytes,
        })
    }

    pub fn parse(&self) -> Result<object::File<'_>> {
        object::File::parse(&*self.bytes).map_err(|cause| self.damaged(cause))
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        damaged(&self.path, cause)
    }

    /// Refuses any build but that of `owner`.
    pub fn check_build(&self, wanted: &[u8], owner: &str) -> Result<()> {
        let path = self.path.clone();
        match &self.build_id[..] {
            [] => Err(Error::NoBuildId { path }),
            found if found == wanted => Ok(()),
            found => Err(Error::OtherBuild {
                path,
                found: hex(found),
                owner: owner.into(),
                wanted: hex(wanted),
            }),
        }
    }

    /// The name of the kernel module that this is, if it is one.
    pub fn module(&self) -> Option<String> {
        let file = self.parse().ok()?;
        if file.kind() != object::ObjectKind::Relocatable {
            return None;
        }
        let info = file.section_by_name(".modinfo");
        let info = info.and_then(|it| it.data().ok()).unwrap_or_default();
        let mut entries = info.split(|&byte| byte == 0);
        Some(match entries.find_map(|it| it.strip_prefix(b"name=")) {
            Some(name) => String::from_utf8_lossy(name).into(),
            // A separate debug file has that section, but not its contents.
            None => module_name(&self.path),
        })
    }
}

/// The name that the kernel gives to the module of such a file.
pub fn module_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next().unwrap_or_default().replace('-', "_")
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::Damaged {
        path: path.into(),
        cause: cause.to_string(),
    }
}

const LINKED: &str = "name the file that the linker made";

/// What a file seems to be, and the remedy.
fn other_format(bytes: &[u8]) -> (&'static str, &'static str) {
    match bytes {
        [] => ("empty", LINKED),
        [b'#', b'!', ..] => (
            "a script",
            "name its interpreter, or the program that it runs",
        ),
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            ("compressed", "unpack it first")
        }
        [b'M', b'Z', ..] => ("a boot image or a PE program", LINKED),
        _ => ("in another format", LINKED),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    digits.concat()
}

/// By its flags, since a separate debug file has its sections of code without their contents.
pub fn has_flag(section: &object::Section, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}
