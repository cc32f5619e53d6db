// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps names as text, whatever they hold.

use std::borrow::Cow;

/// Whether a character could end a line, drive a terminal, reorder text or break XML.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// For a terminal: unprintable characters become escapes such as `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if is_unprintable(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// For one frame of a folded stack, where `;` would start another.
pub fn folded(text: &str) -> String {
    printable(text).replace(';', "\\x3b")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_line_and_one_frame() {
        assert_eq!(printable("a\n\x1b[2Jé"), "a\\n\\u{1b}[2Jé");
        assert_eq!(folded("[u8; 4]\n"), "[u8\\x3b 4]\\n");
    }
}
