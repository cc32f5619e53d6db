// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions, addresses and threads with the most samples.

use super::table::Table;
use crate::number::grouped;
use pmu_notify_profile::stacks::Top;

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The rankings as tables, each after a blank line. Long names go last.
pub fn tables(top: &Top) -> String {
    if top.samples == 0 {
        return String::new();
    }
    let share = |percent: f64| format!("{percent:.2}%");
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
        let place = row.function.clone() + &offset.unwrap_or_default();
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
