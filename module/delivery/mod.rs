// SPDX-License-Identifier: GPL-2.0

//! How the owner hears of an overflow: by a record in a ring, a wake-up, a signal, or a call of
//! another module's handler. Whatever an overflow calls here is safe in NMI.

pub(crate) mod handler;
pub(crate) mod rings;
pub(crate) mod sample;
pub(crate) mod signaller;
pub(crate) mod waker;
