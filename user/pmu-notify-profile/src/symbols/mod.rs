// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names for addresses: in programs, in the kernel, and in code that a JIT made.

pub(crate) mod elf;
pub(crate) mod kernel;
pub(crate) mod table;

pub use elf::{has_function, is_static};
pub use kernel::{Kallsyms, KALLSYMS};
