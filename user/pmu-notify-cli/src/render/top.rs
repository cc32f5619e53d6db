// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions, addresses and threads with the most samples.

use super::table::Table;
use crate::number::grouped;
use pmu_notify_profile::stacks::{Key, Sorted, Top, Value};
use std::collections::{BTreeSet, HashMap};

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn share(percent: f64) -> String {
    format!("{percent:.2}%")
}

/// The rankings as tables, each after a blank line. Long names go last.
pub fn tables(top: &Top) -> String {
    if top.samples == 0 {
        return String::new();
    }
    let callees = top.has_stacks.then_some(">with callees");
    let headings = [">share"].into_iter().chain(callees);
    let mut functions = Table::new(headings.chain([">samples", "file", "function"]));
    for row in &top.functions {
        let callees = top.has_stacks.then(|| share(row.percent_with_callees));
        let file = base_name(&row.file).into();
        let rest = [grouped(row.samples), file, row.name.clone()];
        functions.row([share(row.percent)].into_iter().chain(callees).chain(rest));
    }
    let mut addresses = Table::new([">share", ">samples", "file", ">address", "place"]);
    for row in &top.addresses {
        let offset = row.offset.map(|offset| format!("+{offset:#x}"));
        let mut place = row.function.clone() + &offset.unwrap_or_default();
        if let Some((file, line)) = row.source_file.as_ref().zip(row.line) {
            place += &format!(" ({}:{line})", base_name(file));
        }
        let (share, samples) = (share(row.percent), grouped(row.samples));
        addresses.row([&share, &samples, base_name(&row.file), &row.address, &place]);
    }
    let mut text = format!("\n{functions}\n{addresses}");
    if top.threads.len() > 1 {
        let mut threads = Table::new([">share", ">samples", "thread"]);
        for row in &top.threads {
            threads.row([&share(row.percent), &grouped(row.samples), &row.name]);
        }
        text += &format!("\n{threads}");
    }
    text
}

/// The ranking by the user's keys, after a blank line.
pub fn sorted(sorted: &Sorted) -> String {
    if sorted.rows.is_empty() {
        return String::new();
    }
    let mut paths: HashMap<_, BTreeSet<_>> = HashMap::new();
    for value in sorted.rows.iter().flat_map(|row| row.values.values()) {
        let path = match value {
            Value::File(path) => path,
            Value::Line(line) => &line.file,
            _ => continue,
        };
        paths.entry(base_name(path)).or_default().insert(path);
    }
    // A file has its whole path only if another has the same name.
    let short = |path: &str| match base_name(path) {
        name if paths[name].len() == 1 => name.to_owned(),
        _ => path.to_owned(),
    };
    let heading = |key: &Key| match key {
        Key::Comm => "comm",
        Key::Pid => ">pid",
        Key::Tid => ">tid",
        Key::Cpu => ">cpu",
        Key::Dso => "dso",
        Key::Symbol => "symbol",
        Key::Srcline => "srcline",
        Key::Data => "data",
    };
    let headings = sorted.keys.iter().map(heading);
    let mut table = Table::new([">share", ">samples"].into_iter().chain(headings));
    for row in &sorted.rows {
        let cells = sorted.keys.iter().map(|key| match &row.values[key] {
            Value::File(path) => short(path),
            Value::Line(line) => format!("{}:{}", short(&line.file), line.line),
            other => other.to_string(),
        });
        table.row(
            [share(row.percent), grouped(row.samples)]
                .into_iter()
                .chain(cells),
        );
    }
    format!("\n{table}")
}
