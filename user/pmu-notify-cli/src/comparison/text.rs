// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a file's bytes to the JSON of the one run in it.

use anyhow::{bail, ensure, Context, Result};
use pmu_notify_profile::saved::check_format;
use serde_json::{Deserializer, Value};

pub const HOW_TO_SAVE: &str =
    "save one with 'pmu-notify stat -o FILE' or 'pmu-notify between -o FILE'";

/// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes
            .chunks_exact(2)
            .map(|pair| unit([pair[0], pair[1]]))
            .collect();
        String::from_utf16(&units).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [b'{', 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, b'{', ..] => utf16(u16::from_be_bytes),
        [0x1f, 0x8b, ..] => bail!("it is compressed; unpack it first"),
        _ if bytes.starts_with(b"PERFILE2") => {
            bail!("it is a recording, which 'pmu-notify report' reads")
        }
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    let text =
        text.with_context(|| format!("it is not UTF-8 text, so not a saved run; {HOW_TO_SAVE}"))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\0', '\x1a'])
        .into())
}

/// Finds the run among the lines of intervals or passes that may come before it.
pub fn find_run(text: &str) -> Result<&str> {
    ensure!(!text.trim().is_empty(), "it is empty");
    ensure!(
        text.trim_start().starts_with('{'),
        "it is not a JSON object, so not a saved run; {HOW_TO_SAVE}"
    );
    let mut values = Deserializer::from_str(text).into_iter::<Value>();
    let mut run = None;
    loop {
        let start = values.byte_offset();
        let value = match values.next() {
            None => {
                return run
                    .with_context(|| format!("it holds no stat or between run; {HOW_TO_SAVE}"))
            }
            Some(Ok(value)) => value,
            Some(Err(error)) if error.is_eof() => bail!("it is truncated at line {}", error.line()),
            Some(Err(error)) => bail!("it is not valid JSON: {error}"),
        };
        let format = value["format"]
            .as_f64()
            .filter(|format| *format >= 1.0 && format.fract() == 0.0);
        let format = format.with_context(|| {
            format!("it has no \"format\" number, so it is not a saved run; {HOW_TO_SAVE}")
        })?;
        check_format(format as u64)?;
        if value["regions"].is_array() || value.get("runs").is_some() {
            ensure!(
                run.is_none(),
                "it holds more than one run; save each in its own file"
            );
            run = Some(&text[start..values.byte_offset()]);
        }
    }
}
