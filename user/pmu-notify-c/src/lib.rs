// SPDX-License-Identifier: MIT OR Apache-2.0

//! libpmu_notify. `include/pmu_notify.h` declares and describes every function.
//!
//! # Safety
//!
//! For each function: a pointer is null or is valid for what the header says, and a monitor has
//! come from this library and has not been unregistered.

#![allow(clippy::missing_safety_doc)]
#![warn(clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn)]

mod boundary;
mod control;
mod details;
mod interval;
mod meter;
mod open;
mod region;
mod sample;
mod summary;
