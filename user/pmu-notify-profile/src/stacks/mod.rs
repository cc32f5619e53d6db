// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a recording to its stacks, their names, their rankings and their exports.

mod folded;
mod key;
mod profile;
mod resolve;
mod sorted;
mod source;
#[cfg(test)]
mod tests;
mod top;

pub use folded::Folded;
pub use key::Key;
pub use profile::{Profile, Weight};
pub use resolve::{Function, Resolver};
pub use sorted::{Sorted, Value};
pub use source::LineFinder;
pub use top::Top;
