// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a monitor runs on: the module, or `perf_event_open`. No other layer calls either, or knows
//! how a ring is laid out.
//!
//! The layers above see only the operations of a [`Backend`] and its [`Rings`]. Each takes plain
//! values, in which no address is given as a number, and says why it fails in the ABI's reasons.
//! Those on an open monitor allocate nothing unless they return a `Vec`, so a handler can use them.

mod choice;
mod config;
mod device;
mod info;
mod operations;
mod perf;
mod regions;
mod rings;

pub use choice::BackendKind;
pub(crate) use choice::Choice;
pub use config::Target;
pub(crate) use config::{Command, Mode, Options};
pub(crate) use device::Device;
pub use info::Info;
pub(crate) use operations::{Backend, Rings};
pub(crate) use perf::{trap_tag, Due, Own, Perf};
pub(crate) use regions::{Point, Span, Terms};
