// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which code is running, and where the files that describe it are kept.

use crate::elf::{hex, module_name, Elf};
use crate::error::{Error, Result};
use object::Object;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The build ID of the running kernel or of a loaded module.
pub fn running_build_id(module: Option<&str>) -> Result<Vec<u8>> {
    System::at("/").build_id(module)
}

/// Where a build's files lie in a folder of debug files: `.build-id/ab/cdef`.
pub fn build_id_path(build_id: &[u8]) -> Option<String> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(format!(".build-id/{}/{}", hex(first), hex(rest)))
}

/// A machine's files.
pub struct System {
    root: PathBuf,
    module_files: OnceCell<HashMap<String, Vec<PathBuf>>>,
}

/// The kernel or a module, in a sentence.
pub fn owner(state: &str, module: Option<&str>) -> String {
    match module {
        Some(name) => format!("the {state} module {name}"),
        None => format!("the {state} kernel"),
    }
}

impl System {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        System {
            root: root.into(),
            module_files: OnceCell::new(),
        }
    }

    fn release(&self) -> String {
        let release = fs::read_to_string(self.root.join("proc/sys/kernel/osrelease"));
        release.unwrap_or_default().trim().into()
    }

    pub fn loaded_modules(&self) -> Vec<String> {
        let list = fs::read_to_string(self.root.join("proc/modules")).unwrap_or_default();
        let names = list.lines().filter_map(|line| line.split(' ').next());
        names.map(String::from).collect()
    }

    pub fn build_id(&self, module: Option<&str>) -> Result<Vec<u8>> {
        let path = self.root.join(match module {
            Some(name) => format!("sys/module/{name}/notes/.note.gnu.build-id"),
            None => "sys/kernel/notes".into(),
        });
        let notes = match fs::read(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(Error::Read { path, error })
            }
            notes => notes.unwrap_or_default(),
        };
        let owner = owner("running", module);
        build_id_in(&notes).ok_or(Error::UnknownBuild { owner, path })
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let path = build_id_path(build_id).map(|it| self.root.join("usr/lib/debug").join(it));
        path.map_or(Vec::new(), |it| vec![it.with_extension("debug"), it])
    }

    /// The separate debug file of a stripped one.
    pub fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        let file = elf.parse().ok()?;
        let link = file.gnu_debuglink().ok().flatten();
        let mut paths = self.by_build_id(&elf.build_id);
        // A process's root in /proc is a link that must not be spelled out.
        let path = match self.root.parent() {
            Some(_) if elf.path.starts_with(&self.root) => Ok(elf.path.clone()),
            _ => elf.path.canonicalize(),
        };
        if let (Some((name, _)), Ok(path)) = (link, path) {
            let folder = path.parent()?;
            let within = folder.strip_prefix(&self.root);
            let mirror = self.root.join("usr/lib/debug");
            let mirror = mirror.join(within.or(folder.strip_prefix("/")).ok()?);
            let folders = [folder.into(), folder.join(".debug"), mirror];
            paths.extend(folders.map(|it| it.join(OsStr::from_bytes(name))));
        }
        let belongs = |debug: &Elf| match elf.build_id[..] {
            [] => link.is_some_and(|(_, sum)| sum == crc32fast::hash(&debug.bytes)),
            _ => debug.build_id == elf.build_id,
        };
        let mut files = paths.iter().filter_map(|path| Elf::open(path).ok());
        files.find(|debug| (debug.has_symbols || debug.has_lines) && belongs(debug))
    }

    /// The file itself if it has line tables, or else its debug file.
    pub fn with_lines(&self, elf: Elf) -> Result<Elf> {
        if elf.has_lines {
            return Ok(elf);
        }
        let debug = self.debug_file(&elf).filter(|debug| debug.has_lines);
        debug.ok_or(Error::NoLines { path: elf.path })
    }

    /// The same for the kernel or a module, whose addresses are known only by its symbols.
    pub fn with_lines_and_symbols(&self, elf: Elf) -> Result<Elf> {
        match self.with_lines(elf)? {
            elf if elf.has_symbols => Ok(elf),
            elf => Err(Error::NoSymbols { path: elf.path }),
        }
    }

    /// Looks in the usual places for one build of the kernel or of a module. `state` says which
    /// build that is, as for [`owner`].
    pub fn image(&self, module: Option<&str>, build_id: &[u8], state: &str) -> Result<Elf> {
        let owner = owner(state, module);
        let mut paths = match module {
            Some(name) => self.module_files().get(name).cloned().unwrap_or_default(),
            None => self.kernel_files(),
        };
        paths.extend(self.by_build_id(build_id));
        let mut failures = Vec::new();
        for path in paths.iter().filter(|path| path.exists()) {
            let found = Elf::open(path).and_then(|elf| {
                elf.check_build(build_id, &owner)?;
                self.with_lines_and_symbols(elf)
            });
            match found {
                Ok(elf) => return Ok(elf),
                Err(error) => failures.push(error),
            }
        }
        // What is wrong with the right build says more than that there are others.
        let is_other = |error: &Error| matches!(error, Error::OtherBuild { .. });
        let failure = failures.into_iter().min_by_key(is_other);
        Err(failure.unwrap_or(Error::NoImage {
            what: format!("the file of {owner}"),
        }))
    }

    fn kernel_files(&self) -> Vec<PathBuf> {
        let release = self.release();
        let installed = [
            format!("usr/lib/debug/boot/vmlinux-{release}"),
            format!("usr/lib/debug/boot/vmlinux-{release}.debug"),
            format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("lib/modules/{release}/build/vmlinux"),
            format!("boot/vmlinux-{release}"),
            "boot/vmlinux".into(),
        ];
        let installed = installed.into_iter().map(|path| self.root.join(path));
        installed.chain(["./vmlinux".into()]).collect()
    }

    /// By name. A compressed module is left out: those are installed without their debug sections.
    fn module_files(&self) -> &HashMap<String, Vec<PathBuf>> {
        self.module_files.get_or_init(|| {
            let release = self.release();
            let tops = ["lib", "usr/lib/debug/usr/lib", "usr/lib/debug/lib"];
            let top = |top| self.root.join(format!("{top}/modules/{release}"));
            let mut folders = Vec::from(tops.map(top));
            let mut files: HashMap<_, Vec<_>> = HashMap::new();
            while let Some(folder) = folders.pop() {
                for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                    let path = entry.path();
                    let name = path.as_os_str().as_bytes();
                    // This follows no link, such as "build".
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        folders.push(path);
                    } else if name.ends_with(b".ko") || name.ends_with(b".ko.debug") {
                        files.entry(module_name(&path)).or_default().push(path);
                    }
                }
            }
            files
        })
    }
}

fn build_id_in(mut notes: &[u8]) -> Option<Vec<u8>> {
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let content = 12 + name_size.next_multiple_of(4);
        if kind == object::elf::NT_GNU_BUILD_ID as usize && notes.get(12..content)? == b"GNU\0" {
            return Some(notes.get(content..content + size)?.to_vec());
        }
        notes = notes.get(content + size.next_multiple_of(4)..)?;
    }
}
