// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a run found. Serialised, these types are the JSON that is printed and saved.

pub mod accounting;
pub mod counts;
pub mod details;
pub mod names;
pub mod region;
pub mod region_doubts;
pub mod tree;
