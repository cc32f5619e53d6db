// SPDX-License-Identifier: MIT OR Apache-2.0

//! The parts of a saved run that a [`Meter`](crate::Meter) shares with `pmu-notify between`.
//! Serialised, these types are the JSON.

#![allow(missing_docs)]

pub mod buckets;
pub mod deltas;
pub mod named;
pub mod origin;
pub mod ratios;
pub mod tally;
