// SPDX-License-Identifier: MIT OR Apache-2.0

//! What every picture shares.

use super::text::xml;

/// The width of a character of the 12-pixel monospaced font.
pub const CHARACTER_WIDTH: f64 = 7.3;

/// A self-contained picture with a title and a line below it. `body` starts at y = 60.
pub fn document(width: u32, height: usize, title: &str, subtitle: &str, body: &str) -> String {
    let (title, subtitle) = (xml(title), xml(subtitle));
    format!(
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12" fill="#1f2328">
<title>{title}</title>
<rect width="{width}" height="{height}" fill="#ffffff"/>
<text x="16" y="26" font-size="16" font-weight="bold">{title}</text>
<text x="16" y="46" fill="#59636e">{subtitle}</text>
{body}</svg>
"##
    )
}
