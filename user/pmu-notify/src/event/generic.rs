// SPDX-License-Identifier: MIT OR Apache-2.0

//! The events that have the same name and number on every machine.

use super::{Encoding, TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_TIME};

/// In the order of their numbers, each with its usual name first.
type Table = &'static [&'static [&'static str]];

const HARDWARE: Table = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

const SOFTWARE: Table = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    // The dummy and BPF output events count nothing.
    &[],
    &[],
    &["cgroup-switches"],
];

const TIMES: Table = &[
    &["duration_time", "duration-time"],
    &["off_cpu_time", "off-cpu-time"],
];

const CACHES: Table = &[
    &["L1-dcache", "l1d", "l1-d", "l1-data"],
    &["L1-icache", "l1i", "l1-i", "l1-instruction"],
    &["LLC"],
    &["dTLB", "d-tlb", "data-tlb"],
    &["iTLB", "i-tlb", "instruction-tlb"],
    &["branch", "bpu", "btb"],
    &["node"],
];

/// The plural, which names the accesses, comes first.
const OPERATIONS: Table = &[
    &["loads", "load", "read"],
    &["stores", "store", "write"],
    &["prefetches", "prefetch"],
];

const RESULTS: Table = &[&["refs", "reference", "access", "ops"], &["misses", "miss"]];

fn position(table: Table, name: &str) -> Option<u64> {
    let found = table
        .iter()
        .position(|names| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.map(|index| index as u64)
}

fn cache_config(cache: u64, operation: u64, result: u64) -> u64 {
    cache | (operation << 8) | (result << 16)
}

fn find_cache(name: &str) -> Option<u64> {
    name.match_indices('-').find_map(|(at, _)| {
        let cache = position(CACHES, &name[..at])?;
        let rest = &name[at + 1..];
        let (operation, result) = match rest.split_once('-') {
            Some((operation, result)) => {
                (position(OPERATIONS, operation)?, position(RESULTS, result)?)
            }
            None => match position(OPERATIONS, rest) {
                Some(operation) => (operation, 0),
                None => (0, position(RESULTS, rest)?),
            },
        };
        Some(cache_config(cache, operation, result))
    })
}

pub(super) fn find(name: &str) -> Option<Encoding> {
    let of_type = |type_| move |config| Encoding::new(type_, config);
    (position(HARDWARE, name).map(of_type(TYPE_HARDWARE)))
        .or_else(|| position(SOFTWARE, name).map(of_type(TYPE_SOFTWARE)))
        .or_else(|| position(TIMES, name).map(of_type(TYPE_TIME)))
        .or_else(|| find_cache(name).map(of_type(TYPE_CACHE)))
}

pub(super) fn name_of(encoding: &Encoding) -> Option<String> {
    let row = |table: Table, index: u64| table.get(usize::try_from(index).ok()?).copied();
    let config = encoding.config;
    match encoding.type_ {
        TYPE_HARDWARE => Some(row(HARDWARE, config)?.first()?.to_string()),
        TYPE_SOFTWARE => Some(row(SOFTWARE, config)?.first()?.to_string()),
        TYPE_TIME => Some(row(TIMES, config)?.first()?.to_string()),
        TYPE_CACHE => {
            let cache = row(CACHES, config & 0xff)?[0];
            let operation = row(OPERATIONS, (config >> 8) & 0xff)?;
            match config >> 16 {
                0 => Some(format!("{cache}-{}", operation[0])),
                1 => Some(format!("{cache}-{}-misses", operation[1])),
                _ => None,
            }
        }
        _ => None,
    }
}

/// The usual name of each, but for the times, which no monitor can count by itself.
pub(super) fn names() -> impl Iterator<Item = String> {
    let numbered = |type_, table: Table| {
        (0..table.len() as u64).map(move |config| Encoding::new(type_, config))
    };
    let caches = (0..CACHES.len() as u64).flat_map(|cache| {
        (0..OPERATIONS.len() as u64).flat_map(move |operation| {
            [0, 1].map(|result| Encoding::new(TYPE_CACHE, cache_config(cache, operation, result)))
        })
    });
    let all = numbered(TYPE_HARDWARE, HARDWARE)
        .chain(caches)
        .chain(numbered(TYPE_SOFTWARE, SOFTWARE));
    all.filter_map(|encoding| name_of(&encoding))
}
