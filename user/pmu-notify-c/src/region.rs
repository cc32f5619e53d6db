// SPDX-License-Identifier: MIT OR Apache-2.0

//! Regions in kernel code, and the name by which kernel modules find a monitor.

use std::ffi::{c_char, c_int, c_void, CString};
use std::mem::offset_of;
use std::slice;

use pmu_notify::private::invalid;
use pmu_notify::{By, Marker, Region, Regions, Result};

use crate::boundary::{export, guard, read_sized, text};

const AS_MARKER: u64 = 1 << 0;
const AS_FUNCTION: u64 = 1 << 1;
const AS_RECORDED: u64 = 1 << 2;
const AS_AWAITED: u64 = 1 << 3;
const AS_RECURSIVE: u64 = 1 << 4;
const AS_LIST: u64 = 1 << 5;
const KNOWN_AS: u64 = (1 << 6) - 1;

const FOR_DESCENDANTS: u32 = 1 << 0;
const FOR_EXEC: u32 = 1 << 1;
const FOR_TREE: u32 = 1 << 2;
const FOR_ABOVE: u32 = 1 << 3;
const FOR_LOG2: u32 = 1 << 4;
const KNOWN_FOR: u32 = (1 << 5) - 1;

type Visitor = unsafe extern "C" fn(*const c_char, *mut c_void);

/// `struct pmu_notify_span`.
#[repr(C)]
pub struct Span {
    begin: *const c_char,
    end: *const c_char,
    flags: u64,
}

/// `struct pmu_notify_regions`.
#[repr(C)]
pub struct CRegions {
    size: u32,
    flags: u32,
    spans: *const Span,
    nr_spans: usize,
    pid: i32,
    max_sleepers: u32,
    key: u32,
    max_groups: u32,
    worst: u32,
    tree_depth: u32,
    above: i64,
    vmlinux: *const c_char,
    visit: Option<Visitor>,
    arg: *mut c_void,
}

impl Span {
    /// # Safety
    ///
    /// Its pointers are null or strings.
    unsafe fn regions(&self) -> Result<Vec<Region>> {
        let has = |flag| self.flags & flag != 0;
        // SAFETY: each is null or a string, and is copied before this returns.
        let (begin, end) = unsafe { (text(self.begin), text(self.end)) };
        let begin = begin.ok_or_else(|| invalid("a span's begin is NULL", "give it a name"))?;
        let regions = match (
            end,
            self.flags & (AS_MARKER | AS_FUNCTION | AS_LIST | !KNOWN_AS),
        ) {
            (Some(end), 0) => vec![Region::between(&begin, &end)],
            (None, 0) if !has(AS_AWAITED) => vec![Region::named(&begin)?],
            (None, 0 | AS_MARKER) => vec![Region::marker(&begin)],
            (None, AS_FUNCTION) => vec![Region::function(&begin)],
            (None, AS_LIST) => Region::find(&begin)?,
            _ => {
                return Err(invalid(
                    "a span's flags are unknown, or do not agree",
                    "a span is a marker, a function, a list, or has an end",
                ))
            }
        };
        let flagged = |region: Region| {
            region
                .record(has(AS_RECORDED))
                .wait(has(AS_AWAITED))
                .recursive(has(AS_RECURSIVE))
        };
        Ok(regions.into_iter().map(flagged).collect())
    }
}

/// # Safety
///
/// `from` is null, or a sized struct whose pointers are null or valid.
pub unsafe fn read_regions(from: *const CRegions) -> Result<Regions> {
    // SAFETY: the caller says so of the struct and of its pointers.
    unsafe { read_sized(from, "regions", offset_of!(CRegions, key))?.regions() }
}

/// # Safety
///
/// `visit` takes a string and `arg`.
unsafe fn tell(visit: Option<Visitor>, name: String, arg: *mut c_void) {
    if let (Some(visit), Ok(name)) = (visit, CString::new(name)) {
        // SAFETY: the caller says what it takes.
        unsafe { visit(name.as_ptr(), arg) };
    }
}

impl CRegions {
    /// `enum pmu_notify_key`, with its flag.
    fn by(&self) -> Result<Option<By>> {
        Ok(Some(match (self.key, self.flags & FOR_LOG2 != 0) {
            (0, false) => return Ok(None),
            (1, false) => By::Comm,
            (2, false) => By::Pid,
            (3, false) => By::Cpu,
            (4, false) => By::Cgroup,
            (5, false) => By::Caller,
            (6, false) => By::Retval,
            (6, true) => By::RetvalBits,
            (key @ 7..=12, false) => By::Argument(key as u8 - 6),
            (key @ 7..=12, true) => By::ArgumentBits(key as u8 - 6),
            _ => {
                return Err(invalid(
                    "the key is unknown, or has no log2",
                    "use PMU_NOTIFY_KEY_*; log2 is for an argument or the result",
                ))
            }
        }))
    }

    /// # Safety
    ///
    /// Its pointers are null or valid.
    unsafe fn regions(&self) -> Result<Regions> {
        if self.flags & !KNOWN_FOR != 0 {
            return Err(invalid("a flag is unknown", "use PMU_NOTIFY_FOR_*"));
        }
        if self.spans.is_null() || self.nr_spans > 0x10000 {
            return Err(invalid("there are no spans, or too many", "give 1 to 4096"));
        }
        let mut regions = Regions::new()
            .descendants(self.flags & FOR_DESCENDANTS != 0)
            .on_exec(self.flags & FOR_EXEC != 0)
            .max_sleepers(self.max_sleepers)
            .max_groups(self.max_groups)
            .worst(self.worst);
        let has = |flag| self.flags & flag != 0;
        if self.tree_depth != 0 && !has(FOR_TREE) || self.above != 0 && !has(FOR_ABOVE) {
            return Err(invalid(
                "tree_depth or above is set without its flag",
                "add PMU_NOTIFY_FOR_TREE or PMU_NOTIFY_FOR_ABOVE",
            ));
        }
        if let Some(by) = self.by()? {
            regions = regions.by(by);
        }
        if has(FOR_TREE) {
            regions = regions.tree(self.tree_depth);
        }
        if has(FOR_ABOVE) {
            regions = regions.above(self.above);
        }
        // SAFETY: it is null or a string, and is copied here.
        if let Some(path) = unsafe { text(self.vmlinux) } {
            regions = regions.vmlinux(&*path);
        }
        if self.pid != 0 {
            // A negative pid becomes one that cannot exist.
            regions = regions.process(self.pid as u32);
        }
        // SAFETY: `spans` is not null, and so points to `nr_spans` of them.
        for span in unsafe { slice::from_raw_parts(self.spans, self.nr_spans) } {
            // SAFETY: the spans are valid, and so their pointers are null or strings.
            for region in unsafe { span.regions() }? {
                // SAFETY: by the header, `visit` takes a string and `arg`.
                unsafe { tell(self.visit, region.to_string(), self.arg) };
                regions = regions.region(region);
            }
        }
        Ok(regions)
    }
}

export! {
    pmu_notify_attach_regions(monitor, from: *const CRegions) -> c_int {
        // SAFETY: the header has the caller pass null, or a sized struct with valid pointers.
        let regions = unsafe { read_regions(from) }?;
        monitor.attach(&regions).map(|()| 0)
    }

    pmu_notify_set_name(monitor, name: *const c_char) -> c_int {
        // SAFETY: the header has the caller pass null, or a string that outlasts this call.
        let name = unsafe { text(name) };
        monitor.set_name(&name.unwrap_or_default()).map(|()| 0)
    }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_list_markers(
    visit: Option<Visitor>,
    arg: *mut c_void,
) -> c_int {
    guard(-1, || {
        let markers = Marker::list()?;
        for marker in &markers {
            // SAFETY: the header has the caller pass a function that takes a string and `arg`.
            unsafe { tell(visit, marker.to_string(), arg) };
        }
        Ok(markers.len() as c_int)
    })
}
