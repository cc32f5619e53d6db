// SPDX-License-Identifier: MIT OR Apache-2.0

//! Columns of text for a terminal.

use super::text::markdown;
use pmu_notify_profile::printable;
use std::fmt;

/// A table whose cells may hold anything.
pub struct Table {
    right: Vec<bool>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` has its column aligned to the right.
    pub fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Self {
        let (right, names): (Vec<bool>, Vec<String>) = headings
            .into_iter()
            .map(|heading| match heading.as_ref().strip_prefix('>') {
                Some(name) => (true, name.to_owned()),
                None => (false, heading.as_ref().to_owned()),
            })
            .unzip();
        let mut table = Table {
            widths: vec![0; right.len()],
            right,
            rows: Vec::new(),
        };
        table.row(names);
        table
    }

    /// Makes room for rows that [`Table::line`] will print as they come: so much in the first
    /// columns, and `rest` in each of the others.
    pub fn widths(mut self, first: &[usize], rest: usize) -> Self {
        let widths = first.iter().copied().chain(std::iter::repeat(rest));
        for (width, least) in self.widths.iter_mut().zip(widths) {
            *width = least.max(*width);
        }
        self
    }

    /// Adds a row, and widens the columns to fit it.
    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        let cells: Vec<String> = cells
            .into_iter()
            .map(|cell| printable(cell.as_ref()).into_owned())
            .collect();
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push(cells);
    }

    /// Lays out one row, with its newline, and does not keep it.
    pub fn line<S: AsRef<str>>(&self, cells: impl IntoIterator<Item = S>) -> String {
        let mut line = String::new();
        for ((cell, &width), &right) in cells.into_iter().zip(&self.widths).zip(&self.right) {
            let cell = printable(cell.as_ref());
            let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
            if right {
                line.extend([&padding, &*cell, "  "]);
            } else {
                line.extend([&*cell, &padding, "  "]);
            }
        }
        line.truncate(line.trim_end().len());
        line + "\n"
    }

    /// The whole table, as GitHub's Markdown.
    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let escaped = |row: &Vec<String>| line(row.iter().map(|cell| markdown(cell)).collect());
        let rule = |&right: &bool| if right { "--:" } else { "---" }.to_owned();
        let mut lines: Vec<String> = self.rows.iter().map(escaped).collect();
        lines.insert(1, line(self.right.iter().map(rule).collect()));
        lines.concat()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = self.rows.iter();
        rows.try_for_each(|row| f.write_str(&self.line(row)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_row_is_one_line() {
        let mut table = Table::new([">n", "name", "note"]);
        table.row(["100", "a\nb.c", ""]);
        assert_eq!(table.to_string(), "  n  name    note\n100  a\\nb.c\n");
    }
}
