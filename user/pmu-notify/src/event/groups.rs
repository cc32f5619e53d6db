// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lists of events with perf's groups in them: `cs,{cycles,instructions}:u`.

use super::fit::pmu_type;
use super::machine::Machine;
use super::parse::{self, unknown};
use super::Event;
use crate::error::{Error, Result};

const FORM: &str = "write groups as in '{cycles,instructions}:u,page-faults', with the quotes";

/// The groups of a list. An event outside braces is a group of one.
pub(super) fn parse(machine: &Machine, list: &str) -> Result<Vec<Vec<Event>>> {
    let mut groups = Vec::new();
    // The members so far, while a brace is open.
    let mut open: Option<Vec<&str>> = None;
    for piece in parse::split_list(list) {
        let (mut name, after) = match piece.split_once('}') {
            Some((name, after)) => (name, Some(after)),
            None => (piece, None),
        };
        while let Some((label, first)) = name.split_once('{') {
            if open.replace(Vec::new()).is_some() {
                return Err(malformed("a group cannot be inside another"));
            }
            // perf lets a group have a name, which no output here shows.
            if label.contains([':', '/']) {
                return Err(malformed("a comma is missing before a group"));
            }
            name = first;
        }
        match (open.take(), after) {
            (None, None) => groups.push(vec![parse::event(machine, name)?]),
            (None, Some(_)) => return Err(malformed("a group has no opening brace")),
            (Some(members), None) => open = Some([members, vec![name]].concat()),
            (Some(members), Some(after)) => {
                groups.push(group(machine, &[members, vec![name]].concat(), after)?);
            }
        }
    }
    match open {
        Some(_) => Err(malformed("a group has no closing brace")),
        None => Ok(groups),
    }
}

fn malformed(cause: &str) -> Error {
    unknown(cause.into(), FORM)
}

/// `after` is what follows the closing brace.
fn group(machine: &Machine, names: &[&str], after: &str) -> Result<Vec<Event>> {
    let modifiers = match after.trim() {
        "" => "",
        other => (other.strip_prefix(':'))
            .ok_or_else(|| malformed("only :MODIFIERS or a comma may follow a group"))?,
    };
    if modifiers.contains('W') {
        return Err(unknown(
            "the modifier W is not taken: events are never multiplexed, so no group is weak".into(),
            "leave it out; if the events do not fit, count them in several runs",
        ));
    }
    // D pins a group, and every event is pinned.
    let modifiers = modifiers.replace('D', "");
    let member = |name: &&str| parse::member(machine, name, &modifiers);
    let members = names.iter().map(member).collect::<Result<Vec<_>>>()?;
    check_kinds_of_core(machine, &members)?;
    Ok(members)
}

/// On a hybrid CPU, members for different kinds of core would not count at the same times.
fn check_kinds_of_core(machine: &Machine, members: &[Event]) -> Result<()> {
    let on_pmu = Vec::from_iter(members.iter().filter(|event| event.needs_pmu()));
    if on_pmu.len() < 2 || machine.cores().len() < 2 {
        return Ok(());
    }
    let kinds = |event: &Event| -> Vec<&str> {
        let has = |type_| event.encodings().iter().any(|it| pmu_type(it) == type_);
        let cores = machine.cores().iter().filter(|pmu| has(pmu.type_));
        cores.map(|pmu| &*pmu.name).collect()
    };
    let mut placed = (on_pmu.into_iter())
        .map(|event| (event, kinds(event)))
        .filter(|(_, kinds)| !kinds.is_empty());
    let Some((first, its_kinds)) = placed.next() else {
        return Ok(());
    };
    match placed.find(|(_, kinds)| *kinds != its_kinds) {
        Some((other, _)) => Err(unknown(
            format!(
                "{first} and {other} cannot be a group: they are not for the same kinds of core"
            ),
            format!(
                "name one PMU in each, as in {}/EVENT/, or leave out the braces",
                its_kinds[0]
            ),
        )),
        None => Ok(()),
    }
}
