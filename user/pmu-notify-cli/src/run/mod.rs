// SPDX-License-Identifier: MIT OR Apache-2.0

//! Running a measurement: its target, its events, its command, signals, and where output goes.

pub mod child;
pub mod context;
pub mod counters;
pub mod destination;
pub mod events;
pub mod fit;
pub mod hotplug;
pub mod interval;
mod jits;
pub mod output;
pub mod repeat;
mod ring;
pub mod session;
pub mod sideband;
pub mod signals;
pub mod stall;
pub mod stand_in;
pub mod stock;
pub mod target;
pub mod within;
