// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps names as text, whatever they hold and wherever they are written.

use pmu_notify_profile::printable;

/// For XML content and attributes.
pub fn xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&apos;")
}

/// For Markdown, after the start of a line or in a table's cell.
pub fn markdown(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let is_letter = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut safe = String::new();
    for (at, &c) in characters.iter().enumerate() {
        // Within a word, an underscore means nothing.
        let in_word = is_letter(at.wrapping_sub(1)) && is_letter(at + 1);
        if "\\`*[]<>|&~$#@".contains(c) || c == '_' && !in_word {
            safe.push('\\');
        }
        safe.push(c);
    }
    safe
}

/// For one CSV field. What a spreadsheet would run as a formula gets a leading `'`.
fn csv(text: &str) -> String {
    let mut field = printable(text).into_owned();
    let is_number = field.parse::<f64>().is_ok_and(f64::is_finite);
    if field.trim_start().starts_with(['=', '+', '-', '@']) && !is_number {
        field.insert(0, '\'');
    }
    if field.contains([',', '"', ';']) {
        field = format!("\"{}\"", field.replace('"', "\"\""));
    }
    field
}

/// A line of CSV, with its newline.
pub fn csv_line<S: AsRef<str>>(cells: impl Iterator<Item = S>) -> String {
    Vec::from_iter(cells.map(|cell| csv(cell.as_ref()))).join(",") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn each_format_escapes_its_own_syntax() {
        assert_eq!(csv("=A1,\"x\""), "\"'=A1,\"\"x\"\"\"");
        assert_eq!(markdown("__a_b|<i>[c]\n"), r"\_\_a_b\|\<i\>\[c\]\\n");
        assert_eq!(csv("-12.5"), "-12.5");
    }

    proptest! {
        #[test]
        fn xml_reads_back_as_text(text in "(?s).*") {
            let source = format!("<a b=\"{0}\">.{0}</a>", xml(&text));
            let document = roxmltree::Document::parse(&source).unwrap();
            let expected = printable(&text);
            prop_assert_eq!(document.root_element().attribute("b"), Some(&*expected));
            prop_assert_eq!(&document.root_element().text().unwrap()[1..], &*expected);
        }
    }
}
