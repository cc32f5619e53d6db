// SPDX-License-Identifier: MIT OR Apache-2.0

//! From lists and patterns to the regions that they stand for.

use std::collections::{HashMap, HashSet};

use glob::Pattern;

use super::forms::{is_path, syscall_pattern, WILDCARDS};
use super::marker::Marker;
use super::span::{Region, Shape};
use super::symbols::{split_module, unknown, Symbol, Symbols};
use crate::abi;
use crate::backend::Point;
use crate::error::{invalid, Error, Result};

impl Region {
    /// The regions that a list stands for, with commas between its items.
    ///
    /// An item is what [`named`](Self::named) takes, or a pattern of kernel functions such as
    /// `vfs_*`, `ext4:*` or `syscall:p*`. A function that exists only as several copies, such as
    /// `f.isra.0` and `f.constprop.0`, gives each. Of several functions with one name, the second is
    /// shown as `name#2`. Unless the list is of one name, a region that allows no probe does not
    /// fail the others: its [distribution](crate::Distribution::refusal) says why it has none.
    pub fn find(list: &str) -> Result<Vec<Self>> {
        find(list, &Marker::list()?, &Symbols::default())
    }
}

fn find(list: &str, markers: &[Marker], symbols: &Symbols) -> Result<Vec<Region>> {
    let items = list
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty());
    let mut regions = Vec::new();
    for item in items {
        let expanded = expand(item, markers, symbols);
        regions.extend(expanded.map_err(|error| error.about(item))?);
    }
    let mut seen = HashSet::new();
    regions.retain(|region| seen.insert(region.to_string()));
    match &regions[..] {
        [] => Ok(vec![Region::function(list.trim())]),
        [one] if !matches!(one.shape, Shape::Found(..)) => Ok(regions),
        _ => Ok(regions.into_iter().map(Region::optional).collect()),
    }
}

fn expand(item: &str, markers: &[Marker], symbols: &Symbols) -> Result<Vec<Region>> {
    if markers.iter().any(|marker| marker.is_called(item)) {
        return Ok(vec![Region::marker(item)]);
    }
    if item.contains(WILDCARDS) && !is_path(item) {
        return matches(&syscall_pattern(item).unwrap_or(item.into()), symbols);
    }
    let family = symbols.family(item)?;
    match family.len() > 1 && family.iter().all(|it| it.name != split_module(item).1) {
        true => regions_of(family, symbols),
        false => Ok(vec![Region::function(item)]),
    }
}

fn matches(text: &str, symbols: &Symbols) -> Result<Vec<Region>> {
    let parse = |text: &str| {
        Pattern::new(text).map_err(|error| {
            invalid(
                format!("the pattern is malformed: {}", error.msg),
                "use *, ? and [a-z]",
            )
        })
    };
    let (module, name) = split_module(text);
    let (owner, name) = (parse(module.as_deref().unwrap_or("*"))?, parse(name)?);
    let is_wanted =
        |it: &Symbol<'_>| name.matches(it.name) && owner.matches(it.module) && it.is_entry();
    let found: Vec<_> = symbols.functions()?.filter(is_wanted).collect();
    let is_loaded = || Ok::<_, Error>(symbols.functions()?.any(|it| owner.matches(it.module)));
    match module {
        _ if found.len() > abi::PMU_NOTIFY_MAX_MANY_REGIONS as usize => Err(invalid(
            format!(
                "{} functions match, and the limit is {}",
                found.len(),
                abi::PMU_NOTIFY_MAX_MANY_REGIONS
            ),
            "narrow the pattern",
        )),
        _ if !found.is_empty() => regions_of(found, symbols),
        Some(module) if !is_loaded()? => Err(unknown(
            "no loaded module has the name before the colon",
            format!("load it or, if it is built in, try '{module}_*'"),
        )),
        _ => Err(unknown("no kernel function matches", "see /proc/kallsyms")),
    }
}

fn regions_of(mut found: Vec<Symbol<'_>>, symbols: &Symbols) -> Result<Vec<Region>> {
    let address = |it: &Symbol<'_>| {
        u64::from_str_radix(it.address, 16)
            .ok()
            .filter(|address| *address != 0)
    };
    // Two names of one function would be two regions with the same passes.
    let mut places = HashSet::new();
    found.retain(|it| address(it).is_none_or(|address| places.insert(address)));

    let mut namesakes: HashMap<_, Vec<&str>> = found
        .iter()
        .map(|it| ((it.module, it.name), Vec::new()))
        .collect();
    for it in symbols.functions()? {
        namesakes
            .entry((it.module, it.name))
            .and_modify(|all| all.push(it.address));
    }
    let region = |it: &Symbol<'_>| {
        let (all, name) = (&namesakes[&(it.module, it.name)], it.full_name());
        let place = all
            .iter()
            .position(|other| std::ptr::eq(*other, it.address));
        let kind = abi::PMU_NOTIFY_POINT_FUNCTION;
        // The kernel finds the first by its name.
        let shape = match place {
            Some(later @ 1..) => {
                let hidden = || {
                    unknown(
                        format!(
                            "several functions are called {name}, and their addresses are hidden"
                        ),
                        "set kernel.kptr_restrict below 2",
                    )
                };
                let point = Point {
                    kind,
                    name: String::new(),
                    value: address(it).ok_or_else(hidden)?,
                };
                Shape::Found(format!("{name}#{}", later + 1), point)
            }
            _ => Shape::Found(
                name.clone(),
                Point {
                    kind,
                    name,
                    value: 0,
                },
            ),
        };
        Ok(Region::new(shape))
    };
    found.iter().map(region).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::region::symbols::tests::symbols;

    fn names(list: &str) -> Result<String> {
        let marker = Marker {
            module: "my_fs".into(),
            name: "lookup".into(),
        };
        let found = find(list, &[marker], &symbols())?;
        Ok(Vec::from_iter(found.iter().map(Region::to_string)).join(" "))
    }

    #[test]
    fn lists_and_patterns_give_each_function_once() {
        for (list, expected) in [
            ("vfs_*", "vfs_read vfs_readv vfs_readv.part.0"),
            ("*vfs_read", "vfs_read"),
            ("my-fs:*", "my_fs:init my_fs:only"),
            ("sh?w", "show show#2"),
            (" lookup, vfs_read,vfs_rea[d],", "lookup vfs_read"),
            ("twice", "twice.constprop.0 twice.constprop.1"),
            ("copy", "copy"),
            ("vmlinux:ini*", "init"),
        ] {
            assert_eq!(names(list).unwrap(), expected);
        }
    }

    #[test]
    fn a_pattern_that_finds_nothing_says_why() {
        for (list, words) in [
            ("ext4:*", "try 'ext4_*'"),
            ("my_fs:z*", "no kernel function"),
            ("a[", "malformed"),
        ] {
            let error = names(list).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
