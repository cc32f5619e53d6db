// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a saved `stat` or `between` run. Keys that it does not need are ignored.

use crate::named::Named;
use crate::number::grouped;
use crate::output::{cannot_read, check_format};
use crate::statistics::Summary;
use anyhow::{bail, ensure, Context, Result};
use serde::Deserialize;
use serde_json::{Deserializer, Value};
use std::fs::File;
use std::io::Read;
use std::path::Path;

const SIZE_LIMIT: u64 = 256 << 20;
const HOW_TO_SAVE: &str = "save one with 'pmu-notify stat -o FILE' or 'pmu-notify between -o FILE'";

/// One event's figures, in a region or in a whole run.
#[derive(Debug, PartialEq)]
pub struct Measurement {
    pub region: Option<String>,
    pub event: String,
    /// `None` if nothing trustworthy was measured.
    pub summary: Option<Summary>,
}

/// A saved run.
#[derive(Debug, PartialEq)]
pub struct Saved {
    /// The subcommand that made it.
    pub kind: &'static str,
    pub measurements: Vec<Measurement>,
    /// What the run missed.
    pub caveats: Vec<String>,
}

#[derive(Deserialize)]
struct Counts {
    values: Vec<f64>,
    #[serde(default)]
    problems: Vec<String>,
}

#[derive(Deserialize)]
struct Deltas {
    passes: f64,
    #[serde(deserialize_with = "Option::deserialize")]
    mean: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    stddev: Option<f64>,
}

#[derive(Deserialize)]
struct Region {
    name: String,
    missed: f64,
    events: Named<Deltas>,
}

#[derive(Deserialize)]
struct Document {
    regions: Option<Vec<Region>>,
    events: Option<Named<Counts>>,
    #[serde(default)]
    interrupted: bool,
}

/// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
fn decode(bytes: &[u8]) -> Result<String> {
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
fn find_run(text: &str) -> Result<&str> {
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

impl Saved {
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(SIZE_LIMIT).read_to_end(&mut bytes)?;
            let too_large = bytes.len() as u64 == SIZE_LIMIT && bytes.starts_with(b"{");
            ensure!(!too_large, "it is too large; keep only its last line");
            Self::parse(&bytes)
        };
        load().with_context(|| cannot_read(path))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = decode(bytes)?;
        let document: Document = serde_json::from_str(find_run(&text)?).context("it is damaged")?;
        let (mut measurements, mut caveats) = (Vec::new(), Vec::new());
        let kind = if document.regions.is_some() {
            "between"
        } else {
            "stat"
        };
        if document.interrupted && kind == "stat" {
            caveats.push("the run was interrupted".into());
        }
        for (event, counts) in document.events.into_iter().flat_map(|events| events.0) {
            caveats.extend(
                counts
                    .problems
                    .iter()
                    .map(|problem| format!("{event}: {problem}")),
            );
            let whole = counts.problems.is_empty() && !counts.values.is_empty();
            let summary = whole.then(|| Summary::of(&counts.values));
            measurements.push(Measurement {
                region: None,
                event,
                summary,
            });
        }
        for region in document.regions.into_iter().flatten() {
            let name = Some(region.name.clone());
            let repeated = measurements.iter().any(|other| other.region == name);
            ensure!(!repeated, "it holds the region '{}' twice", region.name);
            if region.missed > 0.0 {
                caveats.push(format!(
                    "{}: {} missed",
                    region.name,
                    grouped(region.missed as i128)
                ));
            }
            for (
                event,
                Deltas {
                    passes,
                    mean,
                    stddev,
                },
            ) in region.events.0
            {
                let possible =
                    passes >= 0.0 && passes.fract() == 0.0 && stddev.is_none_or(|it| it >= 0.0);
                ensure!(
                    possible,
                    "it is damaged: '{event}' has impossible passes or stddev"
                );
                let summary = mean.filter(|_| passes > 0.0).map(|mean| Summary {
                    size: passes,
                    mean,
                    stddev,
                });
                measurements.push(Measurement {
                    region: name.clone(),
                    event,
                    summary,
                });
            }
        }
        ensure!(
            !measurements.is_empty(),
            "it holds no events; {HOW_TO_SAVE}"
        );
        Ok(Saved {
            kind,
            measurements,
            caveats,
        })
    }
}
