// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a monitor runs on. No other layer makes an ioctl, or knows how a ring is laid out.
//!
//! The layers above see only the operations of a [`Backend`] and its [`Rings`]. Each takes plain
//! values, in which no address is given as a number, and says why it fails in the ABI's reasons.
//! Those on an open monitor allocate nothing unless they return a `Vec`, so a handler can use them.

mod config;
mod device;
mod info;
mod regions;
mod rings;

pub use config::Target;
pub(crate) use config::{Mode, Options};
pub(crate) use device::{Command, Device as Backend};
pub use info::Info;
pub(crate) use regions::{Point, Span, Terms};
pub(crate) use rings::Rings;
