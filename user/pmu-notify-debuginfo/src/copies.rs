// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tells to which copy of its function a row of a line table belongs.

use crate::dwarf::{Dwarf, Row, Slice, Unit};
use gimli::{AttributeValue, DebuggingInformationEntry};
use std::cmp::Reverse;
use std::ops::Range;

type Entry<'a, 'b> = DebuggingInformationEntry<'b, 'b, Slice<'a>>;

/// A function as it was compiled, or as it was inlined at one call.
struct Instance {
    code: Vec<Range<u64>>,
    /// The number of the compiled function that this is, or is in.
    outermost: usize,
    /// The number of the file in which the function's source starts, and the line.
    source: Option<(u64, u64)>,
}

impl Instance {
    fn holds(&self, address: u64) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }

    fn distance(&self, address: u64) -> Option<u64> {
        let distance = |range: &Range<u64>| {
            let last = range.end.saturating_sub(1).max(range.start);
            address.abs_diff(address.clamp(range.start, last))
        };
        self.code.iter().map(distance).min()
    }
}

/// A unit's instances, each before those that were inlined in it.
pub struct Copies(Vec<Instance>);

impl Copies {
    pub fn new(dwarf: &Dwarf, unit: &Unit) -> gimli::Result<Self> {
        let (mut instances, mut around) = (Vec::new(), Vec::<(isize, usize)>::new());
        let (mut entries, mut depth) = (unit.entries(), 0);
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            around.truncate(around.partition_point(|&(outer, _)| outer < depth));
            let outermost = match (entry.tag(), around.last()) {
                (gimli::DW_TAG_subprogram, _) => instances.len(),
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, outermost))) => outermost,
                _ => continue,
            };
            let code = code(dwarf, unit, entry)?;
            if !code.is_empty() {
                around.push((depth, outermost));
                instances.push(Instance {
                    code,
                    outermost,
                    source: source(unit, entry)?,
                });
            }
        }
        Ok(Copies(instances))
    }

    /// The number of the instance that a row belongs to; `None` in assembly. `files` are all the
    /// numbers that the row's file has.
    pub fn of(&self, row: &Row, files: &[u64]) -> Option<usize> {
        let address = row.code.start;
        let innermost = self.0.iter().rposition(|it| it.holds(address))?;
        let start = |instance: &Instance| {
            let (file, line) = instance.source?;
            (files.contains(&file) && line <= row.line.into()).then_some(line)
        };
        let here = &self.0[innermost];
        if !row.code.is_empty() && (here.source.is_none() || start(here).is_some()) {
            return Some(innermost);
        }
        // GCC marks a statement at an instruction that may be another function's. The line is then
        // in the function that starts last before it, and in the nearest instance of that.
        let family = (here.outermost..).zip(&self.0[here.outermost..]);
        let family = family.filter(|(_, it)| it.outermost == here.outermost);
        let ranked = family.filter_map(|(number, instance)| {
            let nearness = Reverse(instance.distance(address)?);
            Some((start(instance)?, nearness, number))
        });
        Some(ranked.max().map_or(here.outermost, |(.., number)| number))
    }
}

/// An entry's instructions, and as an empty range its entry point, which may be all that it has.
fn code<'a>(
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
    entry: &Entry<'a, '_>,
) -> gimli::Result<Vec<Range<u64>>> {
    let (mut code, mut ranges) = (Vec::new(), dwarf.die_ranges(unit, entry)?);
    while let Some(range) = ranges.next()? {
        code.push(range.begin..range.end);
    }
    if let Some(value) = entry.attr_value(gimli::DW_AT_entry_pc)? {
        code.extend(dwarf.attr_address(unit, value)?.map(|it| it..it));
    }
    Ok(code)
}

/// An instance leaves its file and line to the entry of which it is a copy.
fn source<'a>(unit: &Unit<'a>, entry: &Entry<'a, '_>) -> gimli::Result<Option<(u64, u64)>> {
    const MOST_LINKS: usize = 8;
    let (mut file, mut line, mut next) = (None, None, Some(entry.offset()));
    for _ in 0..MOST_LINKS {
        let Some(offset) = next.take() else { break };
        let entry = unit.entry(offset)?;
        let mut attributes = entry.attrs();
        while let Some(attribute) = attributes.next()? {
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_decl_file, AttributeValue::FileIndex(it)) => file = file.or(Some(it)),
                (gimli::DW_AT_decl_line, value) => line = line.or(value.udata_value()),
                (
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification,
                    AttributeValue::UnitRef(origin),
                ) => next = Some(origin),
                _ => {}
            }
        }
    }
    Ok(file.zip(line))
}
