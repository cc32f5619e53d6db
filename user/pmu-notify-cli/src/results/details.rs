// SPDX-License-Identifier: MIT OR Apache-2.0

//! A region's passes by their keys, and its dearest passes.

use super::names::Names;
use anyhow::{Context, Result};
use pmu_notify::private::{deltas::Deltas, named::Named};
use pmu_notify::{By, Event};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What has been asked of each region, besides its distributions.
#[derive(Clone, Copy)]
pub struct Wishes {
    pub by: Option<By>,
    pub worst: Option<u32>,
    pub tree: bool,
}

/// A register's value, as people read it. An errno is negative, whether from a `long` or an `int`.
pub fn register(value: u64) -> i128 {
    const MAX_ERRNO: i64 = 4095;
    let as_int = u32::try_from(value).map_or(value as i64, |low| (low as i32).into());
    match (-MAX_ERRNO..0).contains(&as_int) {
        true => as_int.into(),
        false => value.into(),
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Key {
    Number(i128),
    Text(String),
}

#[derive(Serialize)]
pub struct Group {
    pub key: Key,
    /// If it has all the values from `key` up to this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_max: Option<u64>,
    /// Whether it has the passes whose keys found no room.
    pub other: bool,
    pub passes: u64,
    pub events: Named<Deltas>,
}

/// The key, and the end of its range.
fn key_of(group: &pmu_notify::Group, by: By, names: &Names) -> Option<(Key, Option<u64>)> {
    let number = group.number()?;
    let key = match by {
        By::RetvalBits | By::ArgumentBits(_) => {
            let greatest = ((1u128 << number.min(64)) - 1) as u64;
            return Some((
                Key::Number((greatest - greatest / 2).into()),
                Some(greatest),
            ));
        }
        By::Comm => Key::Text(String::from_utf8_lossy(group.comm()?).into()),
        By::Caller => Key::Text(names.place(number).unwrap_or(format!("{number:#x}"))),
        By::Cgroup => Key::Text(
            names
                .cgroup(number)
                .cloned()
                .unwrap_or(format!("inode {number}")),
        ),
        _ => Key::Number(register(number)),
    };
    Some((key, None))
}

impl Group {
    pub fn read(
        groups: &[pmu_notify::Group],
        by: By,
        events: &[Event],
        names: &Names,
    ) -> Result<Vec<Self>> {
        let read = |group: &pmu_notify::Group| {
            let deltas = |(index, event): (usize, &Event)| {
                let mut deltas = Deltas::read(group.distribution(index)?);
                // A pass that is missed has no key.
                deltas.missed = 0;
                Some((event.to_string(), deltas))
            };
            let events: Named<Deltas> = events
                .iter()
                .enumerate()
                .map(deltas)
                .collect::<Option<_>>()?;
            let key = key_of(group, by, names);
            let other = key.is_none();
            let (key, key_max) = key.unwrap_or((Key::Text("other".into()), None));
            let passes = events.0.iter().map(|(_, it)| it.passes).min()?;
            Some(Group {
                key,
                key_max,
                other,
                passes,
                events,
            })
        };
        let all: Option<Vec<_>> = groups.iter().map(read).collect();
        Ok(Self::sum(vec![all.context("a group lacks an event")?]))
    }

    /// Joins those that have one key. Ranges come in their order, the rest from the dearest down.
    pub fn sum(runs: Vec<Vec<Group>>) -> Vec<Self> {
        let mut by_key = BTreeMap::<_, Vec<Group>>::new();
        for group in runs.into_iter().flatten() {
            by_key
                .entry((group.other, group.key.clone()))
                .or_default()
                .push(group);
        }
        let join = |((other, key), parts): ((bool, Key), Vec<Group>)| {
            let (key_max, passes) = (parts[0].key_max, parts.iter().map(|part| part.passes).sum());
            let events = Vec::from_iter(parts.iter().map(|part| &part.events));
            let events = Named::join(&events, Deltas::sum);
            Group {
                key,
                key_max,
                other,
                passes,
                events,
            }
        };
        let mut groups = Vec::from_iter(by_key.into_iter().map(join));
        groups.sort_by_key(|it| {
            (
                it.other,
                it.key_max,
                Reverse(it.events.0.first().map(|(_, it)| it.sum)),
            )
        });
        groups
    }
}

#[derive(Serialize)]
pub struct WorstPass {
    pub values: Named<Option<i64>>,
    pub time_ns: u64,
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    pub comm: String,
    /// These two are `None` unless the region is a function.
    pub args: Option<[u64; 6]>,
    pub retval: Option<i128>,
    pub stack: Vec<String>,
    pub stack_truncated: bool,
}

impl WorstPass {
    pub fn read(passes: &[pmu_notify::WorstPass], events: &[Event], names: &Names) -> Vec<Self> {
        let read = |pass: &pmu_notify::WorstPass| WorstPass {
            values: events
                .iter()
                .enumerate()
                .map(|(index, event)| (event.to_string(), pass.value(index)))
                .collect(),
            time_ns: pass.time(),
            cpu: pass.cpu(),
            pid: pass.pid(),
            tid: pass.tid(),
            comm: String::from_utf8_lossy(pass.comm()).into(),
            args: pass.arguments(),
            retval: pass.retval().map(register),
            stack: pass.stack().iter().map(|ip| names.function(*ip)).collect(),
            stack_truncated: pass.is_truncated(),
        };
        passes.iter().map(read).collect()
    }

    /// The dearest of several runs'.
    pub fn dearest(runs: Vec<Vec<Self>>, count: u32) -> Vec<Self> {
        let mut all = Vec::from_iter(runs.into_iter().flatten());
        all.sort_by_key(|pass| Reverse(pass.values.0.first().and_then(|it| it.1)));
        all.truncate(count as usize);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_errno_is_negative() {
        let values = [
            0,
            4096,
            -22i64 as u64,
            -22i32 as u32 as u64,
            0x8000_0000,
            0xffff_8000_0000_0000,
        ];
        assert_eq!(
            values.map(register),
            [0, 4096, -22, -22, 0x8000_0000, 0xffff_8000_0000_0000]
        );
    }
}
