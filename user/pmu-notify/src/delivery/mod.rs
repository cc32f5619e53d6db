// SPDX-License-Identifier: MIT OR Apache-2.0

//! How the owner of a monitor hears of an overflow.

pub(crate) mod batched;
pub(crate) mod immediate;
mod pthread;
mod seats;
pub(crate) mod signals;
pub(crate) mod traps;

use std::sync::Mutex;

use crate::backend::Rings;

pub(crate) enum Delivery {
    /// The library plays no part.
    Nothing,
    Rings(Mutex<Rings>),
    CountOnly,
    Batched(batched::Worker),
    Signal {
        /// The user's, unless the program catches the signal itself.
        handler: Option<immediate::Registration>,
        /// What sends the signal, unless the kernel does.
        relay: Option<immediate::Registration>,
    },
}
