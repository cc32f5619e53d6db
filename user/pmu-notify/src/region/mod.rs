// SPDX-License-Identifier: MIT OR Apache-2.0

//! Regions: what happens between two points in kernel code, or in a program's function.

mod advice;
mod details;
mod distribution;
mod find;
mod forms;
mod marker;
mod point;
mod set;
mod span;
mod symbols;
mod twins;
mod user;

pub use details::{By, CallPath, Group, WorstPass};
pub(crate) use distribution::rank_of;
pub use distribution::{Bucket, Distribution, Miss, NoSlot};
pub use marker::Marker;
pub use set::Regions;
pub use span::{Part, Region};
