// SPDX-License-Identifier: MIT OR Apache-2.0

//! The module's version, features and limits.

use super::device::Device;
use crate::abi;
use crate::error::Result;

/// What the loaded module offers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The version of its ABI.
    pub abi_version: u32,
    /// Whether breakpoint events work on this CPU.
    pub breakpoints: bool,
    /// Whether samples can have kernel stacks.
    pub kernel_stacks: bool,
    /// Whether regions can be attached to functions and instructions.
    pub probes: bool,
    /// The most counters in a monitor.
    pub max_counters: u32,
    /// The most monitors for a user without `CAP_PERFMON`.
    pub max_monitors: u32,
    /// The greatest value for [`Builder::max_threads`](crate::Builder::max_threads).
    pub max_threads: u32,
    /// The most stack frames in a sample.
    pub max_frames: u32,
    /// The smallest ring, in bytes.
    pub min_ring_size: u32,
    /// The largest ring, in bytes.
    pub max_ring_size: u32,
}

impl Info {
    /// Asks the module.
    pub fn query() -> Result<Self> {
        let info = Device::open()?.info()?;
        Ok(Self {
            abi_version: info.abi_version,
            breakpoints: info.features & abi::PMU_NOTIFY_FEATURE_BREAKPOINTS != 0,
            kernel_stacks: info.features & abi::PMU_NOTIFY_FEATURE_KERNEL_STACK != 0,
            probes: info.features & abi::PMU_NOTIFY_FEATURE_PROBES != 0,
            max_counters: info.max_counters,
            max_monitors: info.max_monitors,
            max_threads: info.max_threads,
            max_frames: info.max_frames,
            min_ring_size: info.min_ring_size,
            max_ring_size: info.max_ring_size,
        })
    }
}
