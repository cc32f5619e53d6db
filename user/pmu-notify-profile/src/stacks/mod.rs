// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a recording to its stacks, their names, their rankings and their exports.

mod folded;
mod profile;
mod resolve;
#[cfg(test)]
mod tests;
mod top;

pub use folded::Folded;
pub use profile::{Profile, Weight};
pub use resolve::{Function, Resolver};
pub use top::Top;
