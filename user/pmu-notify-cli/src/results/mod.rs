// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a run found. Serialised, these types are the JSON that is printed and saved.

pub mod accounting;
pub mod counts;
pub mod deltas;
pub mod details;
pub mod named;
pub mod names;
pub mod origin;
pub mod ratios;
pub mod region;
pub mod region_doubts;
pub mod tree;
