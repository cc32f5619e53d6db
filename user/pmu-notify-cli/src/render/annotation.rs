// SPDX-License-Identifier: MIT OR Apache-2.0

//! A function's source, with each line's share.

use super::table::Table;
use crate::number::{grouped, quantity};
use pmu_notify_profile::{printable, stacks::Annotation};
use std::ops::RangeInclusive;
use std::{fs, io, path::Path};

/// Lines around the samples, where the function's ends are not found.
const MARGIN: u32 = 3;

fn read(path: &str) -> io::Result<String> {
    // Opening a pipe or a device could block or do harm.
    if Path::new(path).metadata().is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}

/// From the line that names the function to the brace under it, around the lines that have samples.
fn extent(lines: &[&str], name: &str, sampled: RangeInclusive<u32>) -> RangeInclusive<u32> {
    let name = name
        .split(['<', '.'])
        .find(|it| !it.is_empty())
        .unwrap_or(name);
    let name = name.rsplit("::").next().unwrap_or(name);
    let line = |number: u32| lines.get(number as usize - 1).copied().unwrap_or_default();
    let indent = |text: &str| text.len() - text.trim_start().len();
    let names = |&number: &u32| {
        let mut words = line(number).split(|c: char| !c.is_alphanumeric() && c != '_');
        words.any(|word| word == name) && !line(number).trim_end().ends_with(';')
    };
    let (first, last) = sampled.into_inner();
    let length = (lines.len() as u32).max(last);
    let start = (1..=first.min(lines.len() as u32)).rev().find(names);
    let end = start.and_then(|start| {
        let closes = |text: &str| {
            text.trim_end().ends_with(['}', ';']) && indent(text) <= indent(line(start))
        };
        (last..=length).find(|&number| closes(line(number)))
    });
    start.unwrap_or(first.saturating_sub(MARGIN).max(1))
        ..=end.unwrap_or(last.saturating_add(MARGIN).min(length))
}

/// A table for each file, after a blank line. `warn` is told of each file that cannot be read.
pub fn text(it: &Annotation, warn: &mut impl FnMut(String)) -> String {
    let samples = quantity(it.samples, "sample", "samples");
    let mut text = format!(
        "\n{}: {samples}, {:.2}% of all",
        printable(&it.function),
        it.percent
    );
    if it.samples_without_line > 0 {
        text += &format!("; {} without a line", grouped(it.samples_without_line));
    }
    text += "\n";
    for rows in it.lines.chunk_by(|a, b| a.source_file == b.source_file) {
        let (path, sampled) = (
            &rows[0].source_file,
            rows[0].line..=rows[rows.len() - 1].line,
        );
        let source = read(path).unwrap_or_else(|error| {
            warn(format!(
                "cannot read {path}: {error}; put the sources where they were built"
            ));
            String::new()
        });
        let lines = Vec::from_iter(source.trim_start_matches('\u{feff}').lines());
        let numbers: Vec<u32> = match *sampled.end() as usize <= lines.len() {
            true => extent(&lines, &it.function, sampled).collect(),
            false => rows.iter().map(|row| row.line).collect(),
        };
        let mut table = Table::new([">share", ">samples", ">line", path]);
        for number in numbers {
            let row = rows.iter().find(|row| row.line == number);
            let code = lines.get(number as usize - 1).unwrap_or(&"");
            table.row([
                row.map_or(String::new(), |it| format!("{:.2}%", it.percent)),
                row.map_or(String::new(), |it| grouped(it.samples)),
                number.to_string(),
                code.replace('\t', "    "),
            ]);
        }
        text += &format!("\n{table}");
    }
    text
}
