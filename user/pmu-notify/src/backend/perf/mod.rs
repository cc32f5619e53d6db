// SPDX-License-Identifier: MIT OR Apache-2.0

//! The back end that needs no module.
//!
//! ```text
//!   Perf ──► state ──► set: events on tasks ──► rings ──► feeds ──► drain, as the ABI's records
//!                                │                          └─────► debts ──► a trap's handler
//!   Own ───► pages ──► registers └─► SIGTRAP ───────────────────────────────────────┘
//! ```

mod debts;
mod event;
mod feed;
mod lock;
mod monitor;
mod own;
mod page;
mod registers;
mod ring;
mod sample;
mod set;
mod state;
mod tasks;

pub(crate) use debts::Due;
pub(crate) use monitor::{trap_tag, Perf};
pub(crate) use own::Own;
