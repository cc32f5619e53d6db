// SPDX-License-Identifier: MIT OR Apache-2.0

//! Many regions, groups and the worst passes, for a terminal.

use super::{region::figure, table::Table};
use crate::number::{decimal, grouped, quantity, seconds};
use crate::results::details::{register, Group, Key, WorstPass};
use crate::results::region::{Parts, RegionResult, Unprobed};
use pmu_notify::private::{deltas::Deltas, named::Named};
use pmu_notify_profile::printable;
use std::collections::BTreeMap;

/// The headings of [`cells`].
pub fn headings<'a>(events: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut headings = vec![">passes".to_owned()];
    for event in events {
        headings.extend([
            format!(">{event}"),
            ">median".into(),
            ">p99".into(),
            ">max".into(),
        ]);
    }
    headings
}

/// The passes, and then each event's total and percentiles.
pub fn cells(passes: u64, events: &Named<Deltas>) -> Vec<String> {
    let mut cells = vec![grouped(passes)];
    for (_, it) in &events.0 {
        let show = |value: Option<i64>| {
            value.map_or("-".into(), |value| {
                figure(value, it.calibration.overhead_spread)
            })
        };
        cells.push(grouped(it.sum));
        cells.extend([it.median, it.p99, it.max].map(show));
    }
    cells
}

fn names(events: &Named<impl Sized>) -> impl Iterator<Item = &str> {
    events.0.iter().map(|(name, _)| &**name)
}

/// A row for each region.
pub fn regions(regions: &[RegionResult]) -> String {
    let Some(dearest) = regions.first() else {
        return String::new();
    };
    let ratios = || dearest.ratios.0.iter().map(|ratio| &ratio.name);
    let rest = ratios()
        .map(|name| format!(">{name}"))
        .chain([">missed".into()]);
    let mut table = Table::new(
        ["region".into()]
            .into_iter()
            .chain(headings(names(&dearest.events)))
            .chain(rest),
    );
    for it in regions {
        let ratio = |name: &String| it.ratios.0.iter().find(|ratio| ratio.name == *name);
        let ratios =
            ratios().map(|name| ratio(name).map_or("-".into(), |it| decimal(it.value) + it.unit));
        table.row(
            [it.name.clone()]
                .into_iter()
                .chain(cells(it.tally.passes, &it.events))
                .chain(ratios)
                .chain([grouped(it.tally.missed)]),
        );
    }
    table.to_string()
}

/// A paragraph for each reason.
pub fn unprobed(all: &[Unprobed]) -> String {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    all.iter()
        .for_each(|it| by_reason.entry(&it.reason).or_default().push(&it.name));
    let paragraph = |(reason, names): (&str, Vec<&str>)| {
        let count = quantity(names.len() as u64, "match", "matches");
        format!(
            "\n{count} cannot be probed, as {reason}:\n  {}\n",
            printable(&names.join(" "))
        )
    };
    by_reason.into_iter().map(paragraph).collect()
}

pub fn parts(
    region: &str,
    Parts {
        covered,
        not_covered,
    }: &Parts,
) -> String {
    let mut text = format!(
        "The compiler has split or renamed {region}. This covers {}",
        covered.join(" and ")
    );
    if !not_covered.is_empty() {
        let others = not_covered.join(" or ");
        text += &format!(", but not the calls that go straight to {others}; '{region},{region}.*' measures each part");
    }
    format!("{}.\n", printable(&text))
}

/// A number that is more likely an address or a mask than a size is in hexadecimal.
fn word(value: i128) -> String {
    match value {
        ..0x1000_0000 => value.to_string(),
        _ => format!("{value:#x}"),
    }
}

pub fn groups(by: &str, groups: &[Group]) -> String {
    let Some(first) = groups.first() else {
        return String::new();
    };
    let mut table = Table::new(
        [by.into()]
            .into_iter()
            .chain(headings(names(&first.events))),
    );
    for it in groups {
        let key = match (&it.key, it.key_max) {
            (Key::Number(least), Some(greatest @ 2..)) => {
                format!("{} to {}", word(*least), word(greatest.into()))
            }
            (Key::Number(number), _) => word(*number),
            (Key::Text(text), _) => text.clone(),
        };
        table.row([key].into_iter().chain(cells(it.passes, &it.events)));
    }
    table.to_string()
}

/// A row for each pass, and under it its call and its stack.
pub fn worst(passes: &[WorstPass]) -> String {
    let Some(first) = passes.first() else {
        return String::new();
    };
    let values = names(&first.values).map(|name| format!(">{name}"));
    let mut table =
        Table::new(values.chain([">time", ">cpu", ">pid", ">tid", "comm"].map(String::from)));
    for it in passes {
        let values = it
            .values
            .0
            .iter()
            .map(|(_, value)| value.map_or("missed".into(), grouped));
        let ids = [it.cpu, it.pid, it.tid].map(|id| id.to_string());
        table.row(
            values
                .chain([seconds(it.time_ns)])
                .chain(ids)
                .chain([it.comm.clone()]),
        );
    }
    let notes = passes.iter().map(|it| {
        let call = it.args.zip(it.retval).map(|(arguments, result)| {
            let arguments = arguments.map(|value| word(register(value)));
            format!("    ({}) = {}\n", arguments.join(", "), word(result))
        });
        let more = if it.stack_truncated { " < ..." } else { "" };
        format!(
            "{}    {}{more}\n",
            call.unwrap_or_default(),
            printable(&it.stack.join(" < "))
        )
    });
    let text = table.to_string();
    let lines = text.lines().zip([String::new()].into_iter().chain(notes));
    lines
        .flat_map(|(row, notes)| [row.into(), "\n".into(), notes])
        .collect::<Vec<String>>()
        .concat()
}
