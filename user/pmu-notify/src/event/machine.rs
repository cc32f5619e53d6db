// SPDX-License-Identifier: MIT OR Apache-2.0

//! What sysfs and tracefs say about this machine's events.
//!
//! A name from the user is only ever compared with a folder's entries, never made into a path.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Encoding, TYPE_CACHE, TYPE_HARDWARE, TYPE_RAW};

/// A folder's entries, sorted. One that cannot be read has none.
fn entries(folder: &Path) -> Vec<String> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = listing
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The entry called `name`, in that letter case if there is one and otherwise in any.
fn pick(names: Vec<String>, name: &str) -> Option<String> {
    names
        .into_iter()
        .filter(|entry| entry.eq_ignore_ascii_case(name))
        .min_by_key(|entry| entry != name)
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// A folder of `/sys/bus/event_source/devices`.
pub(super) struct Pmu {
    pub(super) name: String,
    pub(super) type_: u32,
    folder: PathBuf,
}

impl Pmu {
    /// The names of its events.
    pub(super) fn events(&self) -> Vec<String> {
        let mut names = entries(&self.folder.join("events"));
        // The others are an event's unit, scale and so on.
        names.retain(|name| !name.contains('.'));
        names
    }

    /// An event's own spelling, and its terms.
    pub(super) fn event(&self, name: &str) -> Option<(String, String)> {
        let name = pick(self.events(), name)?;
        let terms = read(&self.folder.join("events").join(&name))?;
        Some((name, terms))
    }

    /// The names of its terms.
    pub(super) fn terms(&self) -> Vec<String> {
        entries(&self.folder.join("format"))
    }

    /// Where a term's bits go, such as `config:0-7,32-35`.
    pub(super) fn format(&self, term: &str) -> Option<String> {
        read(&self.folder.join("format").join(pick(self.terms(), term)?))
    }

    /// Whether it counts on CPU cores. Other PMUs have a `cpumask` instead of `cpus`.
    fn is_core(&self) -> bool {
        self.name == "cpu" || self.folder.join("cpus").exists()
    }
}

pub(crate) struct Machine {
    sys: PathBuf,
    cores: OnceCell<Vec<Pmu>>,
}

impl Machine {
    pub(crate) fn this() -> Self {
        Self::at("/sys".into())
    }

    pub(super) fn at(sys: PathBuf) -> Self {
        Self {
            sys,
            cores: OnceCell::new(),
        }
    }

    /// Why no file can be opened just now, if none can. Then what seemed absent may not be.
    pub(super) fn shortage(&self) -> Option<io::Error> {
        let error = fs::File::open(&self.sys).err()?;
        let errno = error.raw_os_error()?;
        matches!(errno, libc::EMFILE | libc::ENFILE | libc::ENOMEM).then_some(error)
    }

    fn devices(&self) -> PathBuf {
        self.sys.join("bus/event_source/devices")
    }

    fn load(&self, name: String) -> Option<Pmu> {
        let folder = self.devices().join(&name);
        Some(Pmu {
            type_: read(&folder.join("type"))?.parse().ok()?,
            name,
            folder,
        })
    }

    pub(super) fn pmu(&self, name: &str) -> Option<Pmu> {
        match (pick(entries(&self.devices()), name), self.cores()) {
            (Some(name), _) => self.load(name),
            // Only x86 and RISC-V call their core PMU "cpu".
            (None, [only]) if name.eq_ignore_ascii_case("cpu") => self.load(only.name.clone()),
            _ => None,
        }
    }

    /// One PMU for each kind of core.
    pub(super) fn cores(&self) -> &[Pmu] {
        self.cores.get_or_init(|| {
            entries(&self.devices())
                .into_iter()
                .filter_map(|name| self.load(name))
                .filter(Pmu::is_core)
                .collect()
        })
    }

    /// Without sysfs it cannot tell, and says no.
    pub(crate) fn has_one_kind_of_core(&self) -> bool {
        self.cores().len() == 1
    }

    /// On a hybrid CPU, an event that names no PMU would count on one kind of core alone.
    pub(super) fn on_every_core(&self, encoding: Encoding) -> Vec<Encoding> {
        let generic =
            matches!(encoding.type_, TYPE_HARDWARE | TYPE_CACHE) && encoding.config >> 32 == 0;
        if !(generic || encoding.type_ == TYPE_RAW) || self.cores().len() < 2 {
            return vec![encoding];
        }
        self.cores()
            .iter()
            .map(|pmu| on_pmu(encoding, pmu))
            .collect()
    }

    fn tracing(&self) -> io::Result<PathBuf> {
        let readable = |path: &str| {
            let folder = self.sys.join(path);
            fs::read_dir(&folder).map(|_| folder)
        };
        readable("kernel/tracing/events")
            .or_else(|error| readable("kernel/debug/tracing/events").map_err(|_| error))
    }

    /// A tracepoint's own spelling, and its number.
    pub(super) fn tracepoint(&self, system: &str, name: &str) -> io::Result<Option<(String, u64)>> {
        let events = self.tracing()?;
        let find = || {
            let system = pick(entries(&events), system)?;
            let name = pick(entries(&events.join(&system)), name)?;
            Some((
                events.join(&system).join(&name).join("id"),
                format!("{system}:{name}"),
            ))
        };
        let Some((path, name)) = find().filter(|(path, _)| path.exists()) else {
            return Ok(None);
        };
        Ok(fs::read_to_string(path)?
            .trim()
            .parse()
            .ok()
            .map(|id| (name, id)))
    }

    /// The definitions of the events that users have made, a line each.
    pub(crate) fn dynamic_events(&self) -> Option<String> {
        read(&self.tracing().ok()?.with_file_name("dynamic_events"))
    }

    /// Every tracepoint, as `system:name`.
    pub(crate) fn tracepoints(&self) -> Vec<String> {
        let Ok(events) = self.tracing() else {
            return Vec::new();
        };
        let mut all = Vec::new();
        for system in entries(&events) {
            let names = entries(&events.join(&system)).into_iter();
            all.extend(
                names
                    .filter(|name| name != "enable" && name != "filter")
                    .map(|name| format!("{system}:{name}")),
            );
        }
        all
    }
}

/// A generic or raw event, on one PMU alone.
pub(super) fn on_pmu(mut encoding: Encoding, pmu: &Pmu) -> Encoding {
    match encoding.type_ {
        TYPE_RAW => encoding.type_ = pmu.type_,
        _ => encoding.config |= u64::from(pmu.type_) << 32,
    }
    encoding
}
