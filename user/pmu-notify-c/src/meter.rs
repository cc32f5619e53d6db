// SPDX-License-Identifier: MIT OR Apache-2.0

//! Meters, and the sections of the program's own code.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void, CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use pmu_notify::private::{bench_section, invalid, section_with};
use pmu_notify::{Meter, Result, Section};

use crate::boundary::{guard, text, write_grown};
use crate::summary::{summary, FIRST_SUMMARY_WORDS};

/// `struct pmu_notify_meter`.
pub struct CMeter {
    meter: Meter,
    /// Each is boxed, as the caller has its address.
    #[allow(clippy::vec_box)]
    sections: RefCell<Vec<Box<Section>>>,
}

fn present<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| {
        invalid(
            format!("the {name} is NULL"),
            "pass one, and check what opening it returned",
        )
    })
}

/// Adds the section that `make` gives.
///
/// # Safety
///
/// `name` is null or a string.
unsafe fn add(
    meter: Option<&CMeter>,
    name: *const c_char,
    make: impl FnOnce(&Meter, &str) -> Result<Section>,
) -> *const Section {
    guard(ptr::null(), || {
        // SAFETY: it is null or a string, and is copied before this returns.
        let name = unsafe { text(name) };
        let (meter, name) = (present(meter, "meter")?, present(name, "name")?);
        let section = Box::new(make(&meter.meter, &name)?);
        let mut sections = meter.sections.borrow_mut();
        sections.push(section);
        Ok(ptr::from_ref(&*sections[sections.len() - 1]))
    })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_meter_open(events: *const c_char) -> Option<Box<CMeter>> {
    guard(None, || {
        // SAFETY: the header has the caller pass null, or a string that outlasts this call.
        let meter = Meter::new([present(unsafe { text(events) }, "list of events")?])?;
        Ok(Some(Box::new(CMeter {
            meter,
            sections: RefCell::default(),
        })))
    })
}

#[no_mangle]
pub extern "C" fn pmu_notify_meter_close(meter: Option<Box<CMeter>>) {
    guard((), || {
        drop(meter);
        Ok(())
    });
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_meter_save(
    meter: Option<&CMeter>,
    path: *const c_char,
) -> c_int {
    guard(-1, || {
        // SAFETY: it is not null, and so by the header is a string that outlasts this call.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
        let path = OsStr::from_bytes(present(path, "path")?.to_bytes());
        present(meter, "meter")?.meter.save(path).map(|()| 0)
    })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_add_section(
    meter: Option<&CMeter>,
    name: *const c_char,
    empty_pass: Option<unsafe extern "C" fn(&Section)>,
) -> *const Section {
    let make = |meter: &Meter, name: &str| match empty_pass {
        // SAFETY: the header has the caller pass a function that only begins and ends its section.
        Some(pass) => section_with(meter, name, move |section| unsafe { pass(section) }),
        None => meter.section(name),
    };
    // SAFETY: the header has the caller pass null, or a string.
    unsafe { add(meter, name, make) }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_bench(
    meter: Option<&CMeter>,
    name: *const c_char,
    work: Option<unsafe extern "C" fn(*mut c_void)>,
    arg: *mut c_void,
) -> *const Section {
    extern "C" fn nothing(_: *mut c_void) {}

    // SAFETY: the header has the caller pass a function that takes `arg`, and ours takes anything.
    let call = |function: unsafe extern "C" fn(*mut c_void)| move || unsafe { function(arg) };
    let make = |meter: &Meter, name: &str| {
        bench_section(
            meter,
            name,
            &mut call(present(work, "function")?),
            call(nothing),
        )
    };
    // SAFETY: the header has the caller pass null, or a string.
    unsafe { add(meter, name, make) }
}

#[no_mangle]
pub extern "C" fn pmu_notify_section_begin(section: Option<&Section>) {
    if let Some(section) = section {
        section.begin();
    }
}

#[no_mangle]
pub extern "C" fn pmu_notify_section_end(section: Option<&Section>) {
    if let Some(section) = section {
        section.end();
    }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_section_summary(
    section: Option<&Section>,
    event: usize,
    to: *mut u64,
) -> c_int {
    guard(-1, || {
        let all = present(section, "section")?.distributions();
        let missing = || invalid("the meter has no such event", "number the events from 0");
        let words = summary(all.get(event).ok_or_else(missing)?);
        // SAFETY: the header has the caller pass null, or a struct that starts with its size.
        unsafe { write_grown(to, &words, FIRST_SUMMARY_WORDS) }.map(|()| 0)
    })
}
