// SPDX-License-Identifier: MIT OR Apache-2.0

//! What regions keep besides their distributions: groups, the worst passes, and a tree.

use std::array;
use std::ffi::{c_int, c_void};

use pmu_notify::private::invalid;
use pmu_notify::{CallPath, Error, Group, Result, WorstPass};

use crate::boundary::export;

const MAX_EVENTS: usize = 16;
const PASS_IS_CALL: u32 = 1 << 0;
const PASS_IS_TRUNCATED: u32 = 1 << 1;

type Visitor<T> = Option<unsafe extern "C" fn(*const T, *mut c_void)>;

/// `struct pmu_notify_keyed`.
#[repr(C)]
pub struct Keyed {
    size: u64,
    is_other: u64,
    number: u64,
    comm: [u8; 24],
    passes: u64,
    /// The sum, and then the least, the median, the 90th and 99th percentiles, and the greatest.
    figures: [i64; 6],
}

/// `struct pmu_notify_dear_pass`.
#[repr(C)]
pub struct DearPass {
    size: u64,
    values: [i64; MAX_EVENTS],
    missed: u32,
    flags: u32,
    time: u64,
    ids: [u32; 3],
    comm: [u8; 20],
    args: [u64; 6],
    retval: u64,
    stack: *const u64,
    nr_frames: usize,
}

/// `struct pmu_notify_call_path`.
#[repr(C)]
pub struct Path {
    size: u64,
    ip: u64,
    parent: i64,
    calls: u64,
    own: i64,
    total: i64,
}

/// A name has at most 16 bytes, so a NUL follows.
fn padded<const N: usize>(name: &[u8]) -> [u8; N] {
    array::from_fn(|at| name.get(at).copied().unwrap_or(0))
}

fn no_event() -> Error {
    invalid("the monitor has no such event", "number the events from 0")
}

fn keyed(group: &Group, event: usize) -> Result<Keyed> {
    let all = group.distribution(event).ok_or_else(no_event)?;
    let figures = [
        Some(all.sum()),
        all.min(),
        all.median(),
        all.percentile(90.0),
        all.percentile(99.0),
        all.max(),
    ];
    Ok(Keyed {
        size: size_of::<Keyed>() as u64,
        is_other: group.number().is_none().into(),
        number: group.number().unwrap_or(0),
        comm: padded(group.comm().unwrap_or_default()),
        passes: all.passes(),
        figures: figures.map(Option::unwrap_or_default),
    })
}

fn dear_pass(pass: &WorstPass) -> DearPass {
    DearPass {
        size: size_of::<DearPass>() as u64,
        values: array::from_fn(|event| pass.value(event).unwrap_or(0)),
        missed: (0..MAX_EVENTS)
            .map(|event| u32::from(pass.value(event).is_none()) << event)
            .sum(),
        flags: (u32::from(pass.retval().is_some()) * PASS_IS_CALL)
            | (u32::from(pass.is_truncated()) * PASS_IS_TRUNCATED),
        time: pass.time(),
        ids: [pass.pid(), pass.tid(), pass.cpu()],
        comm: padded(pass.comm()),
        args: pass.arguments().unwrap_or_default(),
        retval: pass.retval().unwrap_or(0),
        stack: pass.stack().as_ptr(),
        nr_frames: pass.stack().len(),
    }
}

fn path(path: &CallPath, event: usize) -> Result<Path> {
    let (own, total) = path
        .own(event)
        .zip(path.total(event))
        .ok_or_else(no_event)?;
    Ok(Path {
        size: size_of::<Path>() as u64,
        ip: path.ip().unwrap_or(0),
        parent: path.parent().map_or(-1, |place| place as i64),
        calls: path.calls(),
        own,
        total,
    })
}

/// Gives each item to `visit`, and returns their number.
///
/// # Safety
///
/// `visit` takes an item and `arg`.
unsafe fn visit_all<T>(
    items: impl Iterator<Item = Result<T>>,
    visit: Visitor<T>,
    arg: *mut c_void,
) -> Result<c_int> {
    let items: Vec<T> = items.collect::<Result<_>>()?;
    for (item, visit) in items.iter().zip(visit.into_iter().cycle()) {
        // SAFETY: the caller says what it takes.
        unsafe { visit(item, arg) };
    }
    Ok(items.len() as c_int)
}

export! {
    pmu_notify_get_groups(
        monitor, region: usize, event: usize, visit: Visitor<Keyed>, arg: *mut c_void
    ) -> c_int {
        let groups = monitor.groups(region)?;
        // SAFETY: the header has the caller pass null, or a function that takes these and `arg`.
        unsafe { visit_all(groups.iter().map(|group| keyed(group, event)), visit, arg) }
    }

    pmu_notify_get_worst(monitor, region: usize, visit: Visitor<DearPass>, arg: *mut c_void) -> c_int {
        let passes = monitor.worst(region)?;
        // SAFETY: as above. The stacks last until this returns.
        unsafe { visit_all(passes.iter().map(dear_pass).map(Ok), visit, arg) }
    }

    pmu_notify_get_tree(monitor, event: usize, visit: Visitor<Path>, arg: *mut c_void) -> c_int {
        let paths = monitor.tree()?;
        // SAFETY: as above.
        unsafe { visit_all(paths.iter().map(|it| path(it, event)), visit, arg) }
    }
}
