// SPDX-License-Identifier: MIT OR Apache-2.0

//! How the owner of a monitor hears of an overflow.

pub(crate) mod batched;
pub(crate) mod immediate;
mod seats;
pub(crate) mod signals;
mod thread;

use std::sync::Mutex;

use crate::backend::Rings;

pub(crate) enum Delivery {
    /// The library plays no part.
    Nothing,
    Rings(Mutex<Rings>),
    CountOnly,
    Batched(batched::Worker),
    Immediate(immediate::Registration),
}
