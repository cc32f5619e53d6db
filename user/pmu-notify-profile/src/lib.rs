// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes and reads recordings, names their addresses, and sums their stacks. It never opens the
//! device, and prints nothing.
//!
//! **This is not a stable API.** It serves the `pmu-notify` command, and changes with it.

#![warn(clippy::undocumented_unsafe_blocks)]

#[cfg(target_endian = "big")]
compile_error!("perf.data is read and written little-endian");

mod bpf;
pub mod existing;
pub mod perf_data;
pub mod procfs;
pub mod saved;
pub mod stacks;
pub mod symbols;
mod text;

pub use text::printable;
