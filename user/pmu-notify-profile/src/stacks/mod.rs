// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a recording to its stacks, their names and their rankings.

mod annotation;
mod files;
mod folded;
mod kernel;
mod key;
mod place;
mod profile;
mod resolve;
mod sorted;
mod sources;
mod spans;
mod tasks;
#[cfg(test)]
mod tests;
mod top;

pub use annotation::Annotation;
pub use folded::Folded;
pub use kernel::KernelNames;
pub use key::Key;
pub use place::{Function, Place};
pub use profile::{Profile, Stack, Wanted, Weight};
pub use resolve::{Detail, Resolver};
pub use sorted::{Sorted, Value};
pub use top::Top;
