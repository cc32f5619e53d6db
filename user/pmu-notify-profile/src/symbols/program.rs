// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the program or library that was recorded, and proof that it is the same.

use crate::procfs;
use anyhow::{anyhow, ensure, Context, Result};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSymbol, SymbolKind};
use pmu_notify_debuginfo::{build_id_path, Binary};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// A file, as a recording identifies it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub path: Vec<u8>,
    /// Empty if it is not known.
    pub build_id: Vec<u8>,
    /// 0 if it is not known.
    pub inode: u64,
    pub generation: u64,
}

/// What else is known of a file.
pub struct Evidence<'a> {
    /// Some processes that had it as code, and where.
    pub users: &'a [(u32, Range<u64>)],
    /// From its first mapping to the recording's end, or later, in nanoseconds since 1970.
    pub used: Range<u64>,
    /// Whether the recording may be from this machine.
    pub is_local: bool,
}

/// A recorded path, as it lies under a root.
pub fn under(root: &Path, path: &[u8]) -> PathBuf {
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    root.join(OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)))
}

fn changed_at(file: &fs::Metadata) -> u64 {
    let whole_seconds = (file.ctime() as u64).saturating_mul(1_000_000_000);
    whole_seconds.saturating_add(file.ctime_nsec() as u64)
}

/// Not every file system tells.
fn generation(path: &Path) -> Option<u64> {
    let (file, mut number) = (File::open(path).ok()?, 0u64);
    // SAFETY: the request writes at most a long, which `number` has room for.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut number) };
    (status == 0).then_some(number)
}

impl MappedFile {
    /// Looks at its path, in the processes that had it, and in perf's cache.
    pub fn open(&self, evidence: &Evidence) -> Result<Binary> {
        let open = |root: &Path, path: &Path| {
            let binary = Binary::of_program(root, path)?;
            self.prove(&binary, evidence).map(|()| binary)
        };
        let top = Path::new("/");
        let path = under(top, &self.path);
        // With an inode, the build ID is from perf's list, which it made when it had finished.
        let is_replaced =
            fs::metadata(&path).is_ok_and(|it| evidence.used.contains(&changed_at(&it)));
        ensure!(
            self.inode == 0 || self.build_id.is_empty() || !is_replaced,
            "it has changed during the recording; give perf record --buildid-mmap"
        );
        let error = match open(top, &path) {
            Err(error) => error,
            found => return found,
        };
        let in_process = |(pid, range): &(u32, Range<u64>)| {
            let home = procfs::home(*pid)?;
            let root = home.join("root");
            let named = under(&root, &self.path);
            let paths = [named, procfs::map_file(&home, range), home.join("exe")];
            paths.iter().find_map(|path| open(&root, path).ok())
        };
        let cached = || {
            let path = format!(".debug/{}/elf", build_id_path(&self.build_id)?);
            open(top, &Path::new(&std::env::var_os("HOME")?).join(path)).ok()
        };
        let found = evidence.users.iter().find_map(in_process).or_else(cached);
        found.ok_or(error)
    }

    fn prove(&self, binary: &Binary, evidence: &Evidence) -> Result<()> {
        const CHANGED: &str = "it has changed since the recording";
        if !self.build_id.is_empty() {
            let checked = binary.check_build(&self.build_id);
            return checked.map_err(|error| anyhow!("{CHANGED}: {error}"));
        }
        let file = fs::metadata(binary.path())?;
        let is_named = under("/".as_ref(), &self.path).file_name() == binary.path().file_name();
        let is_its = |found| self.generation == 0 || self.generation == found;
        let is_same = match self.inode {
            0 => is_named,
            inode => inode == file.ino() && generation(binary.path()).is_none_or(is_its),
        };
        const REMEDY: &str = "the recording has no build ID to match it by; link it with --build-id, and give perf record --buildid-mmap";
        ensure!(
            evidence.is_local,
            "it was recorded under another kernel, and {REMEDY}"
        );
        ensure!(
            is_same && changed_at(&file) <= evidence.used.start,
            "{CHANGED}, and {REMEDY}"
        );
        Ok(())
    }
}

/// The running kernel's vDSO, which this process has a copy of.
pub fn vdso() -> Result<Binary> {
    let maps = procfs::maps("/proc/self".as_ref());
    let map = maps.iter().find(|map| map.path == b"[vdso]");
    let range = &map.context("this process has none to read")?.range;
    let mut image = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem")?.read_exact_at(&mut image, range.start)?;
    Ok(Binary::of_vdso(&image)?)
}

/// Whether a program has this function, or takes it from a library; `None` if it cannot be read.
pub fn has_function(program: &Path, name: &str) -> Option<bool> {
    let binary = Binary::of_program("/".as_ref(), program).ok()?;
    let file = object::File::parse(binary.bytes()).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    Some(symbols.any(|it| it.kind() == SymbolKind::Text && it.name() == Ok(name)))
}

/// Whether a program runs without the loader; `None` unless it can be read as 64-bit ELF.
pub fn is_static(program: &Path) -> Option<bool> {
    let binary = Binary::of_program("/".as_ref(), program).ok()?;
    let elf = ElfFile64::<object::Endianness>::parse(binary.bytes()).ok()?;
    let mut headers = elf.elf_program_headers().iter();
    Some(!headers.any(|header| header.p_type(elf.endian()) == object::elf::PT_INTERP))
}
