// SPDX-License-Identifier: MIT OR Apache-2.0

//! The regions that kernel code has defined.

use std::fmt;

use super::symbols::KERNEL;
use crate::abi;
use crate::backend::Device;
use crate::error::Result;

/// A region that kernel code has defined.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    pub(super) module: String,
    pub(super) name: String,
}

impl Marker {
    /// Those of the kernel and of its loaded modules, in order.
    pub fn list() -> Result<Vec<Self>> {
        let names = Device::open()?.markers()?;
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .trim_end_matches('\0')
                .to_owned()
        };
        let decode = |raw: &abi::pmu_notify_marker_name| Self {
            module: text(&raw.module),
            name: text(&raw.name),
        };
        let mut markers: Vec<_> = names.iter().map(decode).collect();
        markers.sort();
        Ok(markers)
    }

    pub(super) fn is_called(&self, text: &str) -> bool {
        self.name == text || self.to_string() == text
    }

    /// The name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module that has it, unless it is built in.
    pub fn module(&self) -> Option<&str> {
        Some(&*self.module).filter(|module| !module.is_empty())
    }
}

/// What [`Region::marker`](crate::Region::marker) takes for this marker alone: `module:name`, or
/// `vmlinux:name`.
impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.module().unwrap_or(KERNEL), self.name)
    }
}
