// SPDX-License-Identifier: GPL-2.0

//! Counters: their perf events on CPUs and threads, their overflows, and their totals.
//!
//! ```text
//!   events ──► group ──► overflow (one counter) ──► alarm, gaps, parts ──► delivery
//!                ├─────► membership (which threads count)
//!                └─────► totals
//! ```
//!
//! [`events`] may sleep, and its owner locks it. The [`group`] keeps its shape, and needs no lock.

mod alarm;
pub(crate) mod events;
mod following;
mod gaps;
pub(crate) mod group;
mod membership;
pub(crate) mod overflow;
mod parts;
