// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts the same work with the module and with `perf_event_open`, at once.

use super::finding::{Check, Finding};
use crate::number::grouped;
use crate::run::stock;
use crate::system::page_size;
use anyhow::{Context, Result};
use pmu_notify::{BackendKind, Builder, ErrorKind, Event, Target};
use pmu_notify_profile::perf_data::{flag, Attr};
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};

/// Far more than the calls around the work can add.
const TOLERANCE: f64 = 0.01;

fn compute() {
    for step in 0..2_000_000u32 {
        black_box(step);
    }
}

fn fault() {
    let (pages, page) = (2000, page_size());
    let (protection, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: the kernel chooses a free page, which is written only while it is mapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), page, protection, flags, -1, 0);
        if start != libc::MAP_FAILED {
            for _ in 0..pages {
                start.cast::<u8>().write_volatile(1);
                libc::madvise(start, page, libc::MADV_DONTNEED);
            }
            libc::munmap(start, page);
        }
    }
}

fn total(counters: &[File]) -> io::Result<u64> {
    let count = |mut counter: &File| {
        let mut bytes = [0; 8];
        counter
            .read_exact(&mut bytes)
            .map(|()| u64::from_ne_bytes(bytes))
    };
    counters.iter().map(count).sum()
}

/// `None` if this machine lacks the event.
fn check(name: &str, work: fn()) -> Result<Option<Finding>> {
    let event: Event = name.parse()?;
    let monitor = match Builder::new()
        .backend(BackendKind::Module)
        .target(Target::CurrentThread)
        .count(event.clone())
        .open()
    {
        Err(error) if error.kind() == ErrorKind::UnsupportedEvent => return Ok(None),
        monitor => monitor?,
    };
    let stock = event.encodings().iter().map(|encoding| {
        let attr = Attr {
            kind: encoding.type_,
            config: [encoding.config, 0, 0],
            flags: flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV,
            ..Attr::default()
        };
        stock::open(attr, 0, -1)
    });
    let stock = stock.collect::<io::Result<Vec<File>>>();
    let Ok(stock) = stock else {
        let ours = grouped(monitor.measure(work)?.1[0].value());
        return Ok(Some(Finding::warning(
            format!("counted {ours}, but perf_event_open is not allowed, so nothing confirms it"),
            "run doctor with sudo",
        )));
    };
    let (theirs, counts) = monitor.measure(|| {
        let before = total(&stock)?;
        work();
        io::Result::Ok(total(&stock)? - before)
    })?;
    let (ours, theirs) = (
        counts[0].value(),
        theirs.context("cannot read perf's counter")?,
    );
    let detail = format!(
        "counted {}; perf_event_open counted {}",
        grouped(ours),
        grouped(theirs)
    );
    Ok(Some(
        if theirs > 0 && ours.abs_diff(theirs) as f64 <= TOLERANCE * theirs as f64 {
            Finding::ok(detail)
        } else {
            Finding::problem(
                detail,
                "stop other profilers and try again; if it persists, report it as a bug",
            )
        },
    ))
}

/// The back end that this user's monitors get, and what that means.
pub fn backend() -> (Option<BackendKind>, Check) {
    let trial = "page-faults:u"
        .parse()
        .and_then(|event| Builder::new().count(event).open());
    let kind = trial.map(|monitor| monitor.backend());
    let finding = match &kind {
        Ok(BackendKind::Module) => Finding::ok("module"),
        Ok(kind) => Finding::warning(
            format!("{kind}, which serves stat, record, watch, sigprof and handlers on your own processes"),
            "use the module for kernel code, whole CPUs, alarms and lower cost",
        ),
        Err(error) => Finding::problem(error.reason(), error.remedy().unwrap_or("see the checks above")),
    };
    (kind.ok(), finding.of("back end"))
}

pub fn all() -> Vec<Check> {
    let trials: [(&str, fn()); 3] = [
        ("page-faults:u", fault),
        ("instructions:u", compute),
        ("cycles:u", compute),
    ];
    let run = |(name, work)| {
        let failed = |error| {
            Some(Finding::problem(
                format!("{error:#}"),
                "see the checks above, and dmesg",
            ))
        };
        Some(check(name, work).unwrap_or_else(failed)?.of(name))
    };
    trials.into_iter().filter_map(run).collect()
}
