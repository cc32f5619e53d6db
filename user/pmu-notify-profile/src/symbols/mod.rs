// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names for addresses: in programs, in the kernel, and in code that a JIT made.

pub mod jit;
pub(crate) mod kernel;
pub(crate) mod program;
pub(crate) mod table;

pub use kernel::{Kallsyms, KALLSYMS};
pub use program::{has_function, is_static};
