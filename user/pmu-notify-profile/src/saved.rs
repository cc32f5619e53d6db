// SPDX-License-Identifier: MIT OR Apache-2.0

//! What recordings share with the other saved runs: the format's version, and the run's doubts.

use anyhow::{bail, Result};
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// The version of every JSON document and saved file.
const FORMAT: u64 = 1;

/// One line of JSON: `value`'s keys, after the format's version.
pub fn json(value: &impl Serialize) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u64,
        #[serde(flatten)]
        value: &'a T,
    }
    let format = FORMAT;
    Ok(serde_json::to_string(&Versioned { format, value })? + "\n")
}

/// Refuses a file that a later release wrote.
pub fn check_format(format: u64) -> Result<()> {
    if format > FORMAT {
        bail!("it has format {format}, and this pmu-notify reads up to {FORMAT}; upgrade it");
    }
    Ok(())
}

/// One reason not to take a run's figures as they stand. Whatever reads the file repeats it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// A name that never changes, such as `interrupted`. A later release may save others.
    pub kind: String,
    /// The cause and the remedy, in words that need no context.
    pub message: String,
    /// The only region that it touches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The only event that it touches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
}

impl Doubt {
    /// A doubt about the whole run.
    pub fn new(kind: &str, message: impl Display) -> Self {
        Doubt {
            kind: kind.into(),
            message: message.to_string(),
            region: None,
            event: None,
        }
    }

    pub fn in_region(mut self, region: &str) -> Self {
        self.region = Some(region.into());
        self
    }

    pub fn of_event(mut self, event: &str) -> Self {
        self.event = Some(event.into());
        self
    }
}

/// The value of the key `doubts`, which the files of the first release lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Doubts(Vec<Doubt>);

impl Doubts {
    /// Those of a run that a signal cut short, or whose command failed.
    pub fn of_ending(interrupted: bool, exit_status: u8) -> Self {
        let doubt = match exit_status {
            _ if interrupted => Doubt::new("interrupted", "the run was interrupted"),
            0 => return Doubts::default(),
            status => Doubt::new("failed", format!("the command ended with status {status}")),
        };
        Doubts(vec![doubt])
    }

    /// Adds a doubt, unless it is there already.
    pub fn add(&mut self, doubt: Doubt) {
        if !self.0.contains(&doubt) {
            self.0.push(doubt);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Doubt> {
        self.0.iter()
    }
}

impl Extend<Doubt> for Doubts {
    fn extend<I: IntoIterator<Item = Doubt>>(&mut self, doubts: I) {
        doubts.into_iter().for_each(|doubt| self.add(doubt));
    }
}
