// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds a line of source in the running kernel, a function in a program, and the symbol and
//! the line at an address. It reads ELF files and their DWARF, and never opens the device.
//!
//! **This is not a stable API.** It serves the `pmu-notify` library and command.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod binary;
mod copies;
mod dwarf;
mod elf;
mod error;
mod function;
mod layout;
mod lines;
mod places;
mod relocate;
mod search;
mod stubs;
mod symbols;
#[cfg(test)]
mod tests;

pub use binary::Binary;
pub use error::Error;
pub use function::{function_in, UserFunction};
pub use lines::{Inlined, SourceLine, Spot};
pub use places::{places_of_line, KernelPlace};
pub use search::{build_id_path, running_build_id};
pub use symbols::Symbol;
