// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a line of source to its places in the running kernel.

use crate::copies::Copies;
use crate::dwarf::{self, Dwarf, Sections, Unit};
use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::layout::{Function, Layout};
use crate::search::{owner, System};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// An instruction of the running kernel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelPlace {
    /// `None` for the kernel itself.
    pub module: Option<String>,
    /// The function that holds it. Static functions may share a name.
    pub symbol: String,
    /// In bytes from the symbol.
    pub offset: u64,
    /// The line that starts here.
    pub line: u32,
}

/// Where a line starts in the running kernel: one place for each function that it was compiled or
/// inlined into, and each time that it was. Code that has been freed is left out.
///
/// `file` is the last components of a path. `image` is a vmlinux or a module; without one, the kernel
/// and the loaded modules are looked for in the usual places. Only the running build is accepted.
pub fn places_of_line(file: &str, line: u32, image: Option<&Path>) -> Result<Vec<KernelPlace>> {
    places_in(&System::at("/"), file, line, image)
}

pub(crate) fn places_in(
    system: &System,
    file: &str,
    line: u32,
    image: Option<&Path>,
) -> Result<Vec<KernelPlace>> {
    let mut search = Search {
        file: dwarf::tidy(file),
        line,
        found: BTreeMap::new(),
    };
    if let Some(path) = image {
        let (elf, module) = running(system, path)?;
        search.image(&elf, module.as_deref())?;
        return search.finish(path.display().to_string());
    }
    let find = |module: Option<&str>| system.image(module, &system.build_id(module)?, "running");
    let kernel = find(None);
    if let Ok(elf) = &kernel {
        search.image(elf, None)?;
    }
    for module in system.loaded_modules() {
        if let Ok(elf) = find(Some(&module)) {
            search.image(&elf, Some(&module))?;
        }
    }
    match kernel {
        Ok(elf) => search.finish(format!(
            "{}, or of a loaded module whose line tables are installed",
            elf.path.display()
        )),
        Err(cause) if search.found.is_empty() => Err(Error::NoKernel {
            file: file.into(),
            cause: cause.into(),
        }),
        Err(_) => search.finish("the loaded modules".into()),
    }
}

/// Opens a file if it is the running kernel's or a loaded module's, and says which module's.
fn running(system: &System, path: &Path) -> Result<(Elf, Option<String>)> {
    let elf = Elf::open(path)?;
    let mut module = elf.module();
    if let Some(name) = &mut module {
        let loaded = system.loaded_modules();
        let is_this = |it: &&String| system.build_id(Some(it)).is_ok_and(|id| id == elf.build_id);
        if !loaded.contains(name) {
            let not_loaded = || Error::NotLoaded {
                path: path.into(),
                module: name.clone(),
            };
            // The name may have come from that of the file, which can be any.
            *name = loaded.iter().find(is_this).ok_or_else(not_loaded)?.clone();
        }
    }
    let name = module.as_deref();
    elf.check_build(&system.build_id(name)?, &owner("running", name))?;
    Ok((system.with_lines_and_symbols(elf)?, module))
}

struct Search {
    file: String,
    line: u32,
    /// By the whole path of each file that matches.
    found: BTreeMap<String, Found>,
}

#[derive(Default)]
struct Found {
    places: BTreeSet<KernelPlace>,
    /// The lines at which a probe can go.
    lines: BTreeSet<u32>,
    /// Whether the line has code that has been freed.
    freed: bool,
    /// Whether it has code outside every function.
    outside: bool,
}

/// The code of the kernel or of one module.
struct Code<'a> {
    module: Option<&'a str>,
    layout: &'a Layout,
    /// By address, and with the best of any aliases last.
    functions: Vec<Function<'a>>,
}

impl Code<'_> {
    fn function_at(&self, address: u64) -> Option<&Function> {
        let after = self
            .functions
            .partition_point(|it| it.range.start <= address);
        let last = self.functions[..after].last();
        last.filter(|function| function.range.contains(&address))
    }
}

impl Search {
    fn name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    fn matches(&self, path: &str) -> bool {
        let front = path.strip_suffix(&self.file);
        front.is_some_and(|front| front.is_empty() || front.ends_with('/'))
    }

    fn image(&mut self, elf: &Elf, module: Option<&str>) -> Result<()> {
        let file = elf.parse()?;
        if !dwarf::may_name(elf, &file, self.name())? {
            return Ok(());
        }
        let layout = Layout::new(&file);
        let mut functions = layout.functions(&file);
        functions.retain(|function| !function.range.is_empty());
        // Every module calls its last function cleanup_module too.
        functions.sort_by_key(|it| (it.range.start, it.is_global && it.name != "cleanup_module"));
        let code = Code {
            module,
            layout: &layout,
            functions,
        };
        let sections = Sections::load(elf, &file, &layout)?;
        let (dwarf, damaged) = (sections.dwarf(), |cause| elf.damaged(cause));
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().map_err(damaged)? {
            let unit = dwarf.unit(header).map_err(damaged)?;
            for (path, numbers) in self.files_of(&dwarf, &unit).map_err(damaged)? {
                if unit.dwo_id.is_some() {
                    let path = elf.path.clone();
                    return Err(Error::SplitDwarf { path });
                }
                let found = self.found.entry(path).or_default();
                let added = found.add(&dwarf, &unit, &numbers, self.line, &code);
                added.map_err(damaged)?;
            }
        }
        Ok(())
    }

    /// A unit's files that match, and the numbers that it has for each.
    fn files_of(&self, dwarf: &Dwarf, unit: &Unit) -> gimli::Result<BTreeMap<String, Vec<u64>>> {
        let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for number in dwarf::files_named(dwarf, unit, self.name())? {
            if let Some(path) = dwarf::path_of(dwarf, unit, number)?.filter(|it| self.matches(it)) {
                files.entry(path).or_default().push(number);
            }
        }
        Ok(files)
    }

    fn finish(mut self, searched: String) -> Result<Vec<KernelPlace>> {
        let (file, line) = (self.file, self.line);
        // A whole path cannot be made longer, so it wins over those that end in it.
        if self.found.len() > 1 && !self.found.contains_key(&file) {
            let matches = self.found.into_keys().collect();
            return Err(Error::SeveralFiles { file, matches });
        }
        let whole = self.found.remove(&file);
        match whole.or_else(|| self.found.into_values().next()) {
            None => Err(Error::UnknownFile { file, searched }),
            Some(found) if !found.places.is_empty() => Ok(found.places.into_iter().collect()),
            Some(found) if found.freed => Err(Error::Freed { file, line }),
            Some(found) if found.outside => Err(Error::OutsideFunctions { file, line }),
            Some(Found { lines, .. }) => {
                let around = [lines.range(..line).next_back(), lines.range(line..).next()];
                let nearest = around.into_iter().flatten().copied().collect();
                Err(Error::NoCode {
                    file,
                    line,
                    nearest,
                })
            }
        }
    }
}

impl Found {
    /// Adds what one unit has of the file, which it knows by these numbers.
    fn add(
        &mut self,
        dwarf: &Dwarf,
        unit: &Unit,
        numbers: &[u64],
        line: u32,
        code: &Code,
    ) -> gimli::Result<()> {
        let mut starts = Vec::new();
        for row in dwarf::rows(unit, code.layout)? {
            if !row.is_statement || row.line == 0 || !numbers.contains(&row.file) {
                continue;
            }
            match code.function_at(row.code.start) {
                _ if code.layout.is_freed(row.code.start) => self.freed |= row.line == line,
                None => self.outside |= row.line == line,
                Some(function) if row.line == line => starts.push((row, function)),
                Some(_) => drop(self.lines.insert(row.line)),
            }
        }
        if starts.is_empty() {
            return Ok(());
        }
        // GCC moves the unlikely parts of a function away, and often to a lower address.
        starts.sort_by_key(|(row, function)| (function.name.contains(".cold"), row.code.start));
        let (copies, mut seen) = (Copies::new(dwarf, unit)?, BTreeSet::new());
        for (row, function) in starts {
            if seen.insert(copies.of(&row, numbers).ok_or(function.range.start)) {
                self.places.insert(KernelPlace {
                    module: code.module.map(String::from),
                    symbol: function.name.into(),
                    offset: row.code.start - function.range.start,
                    line,
                });
            }
        }
        Ok(())
    }
}
