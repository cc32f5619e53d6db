// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which back end a monitor gets.

use std::str::FromStr;
use std::{env, fmt};

use super::device::Device;
use crate::error::{invalid, Error, ErrorKind, Result};

const VARIABLE: &str = "PMU_NOTIFY_BACKEND";

/// What a monitor runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendKind {
    /// The pmu_notify module.
    Module,
    /// `perf_event_open`, which needs no module and can do less.
    Perf,
}

impl BackendKind {
    /// `module` or `perf`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Module => "module",
            Self::Perf => "perf",
        }
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_it = |kind: &Self| kind.name().eq_ignore_ascii_case(text.trim());
        let unknown = || invalid(format!("{text:?} is no back end"), "write module or perf");
        [Self::Module, Self::Perf]
            .into_iter()
            .find(is_it)
            .ok_or_else(unknown)
    }
}

/// What the caller and the machine leave to choose from.
pub(crate) struct Choice {
    pub(crate) device: Option<Device>,
    pub(crate) allows_perf: bool,
    /// Why there is no device, if one was wanted.
    obstacle: Option<Error>,
}

impl Choice {
    /// The caller's wish comes before the environment's.
    pub(crate) fn new(wish: Option<BackendKind>) -> Result<Self> {
        let from_environment = || {
            let text = env::var_os(VARIABLE).filter(|text| !text.is_empty())?;
            Some(
                text.to_string_lossy()
                    .parse()
                    .map_err(|error: Error| error.about(VARIABLE)),
            )
        };
        let wish = wish.map(Ok).or_else(from_environment).transpose()?;
        let (device, obstacle) = match (wish != Some(BackendKind::Perf)).then(Device::open) {
            None => (None, None),
            Some(Ok(device)) => (Some(device), None),
            Some(Err(error)) if wish.is_some() || error.kind() == ErrorKind::System => {
                return Err(error)
            }
            Some(Err(error)) => (None, Some(error)),
        };
        Ok(Self {
            device,
            allows_perf: wish != Some(BackendKind::Module),
            obstacle,
        })
    }

    /// If perf has refused what needs the module, says why that is not in use.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match &self.obstacle {
            Some(obstacle) if error.kind() == ErrorKind::NoModule => {
                obstacle.clone().needed_for(&error)
            }
            _ => error,
        }
    }
}
