// SPDX-License-Identifier: MIT OR Apache-2.0

//! Hear of every Nth PMU event, or count the events in an interval.
//!
//! It uses the pmu_notify module where that is loaded, and otherwise `perf_event_open`.
//!
//! ```no_run
#![doc = concat!("# ", include_str!("../tests/doc/handler.rs"))]
//! ```
//!
//! A [`Builder`] names the [`Event`]s and the [`Target`], and opens a [`Monitor`]:
//!
//! | To | Call |
//! |---|---|
//! | count an interval | [`measure`], or [`Builder::open`] and [`Monitor::measure`] |
//! | benchmark your own code | [`bench()`], or a [`Meter`] and its [`Section`]s |
//! | handle every sample, on a library thread | [`Builder::open_batched`] |
//! | interrupt the thread that caused the event | [`Builder::open_immediate`] |
//! | read samples in your own event loop | [`Builder::open`] and [`Monitor::drain`] |
//! | be woken, with no samples | [`Builder::open_count_only`] |
//! | feed a signal handler of your own | [`Builder::open_signalling`] |
//! | count between two points in kernel code | [`Monitor::attach`], with [`Regions`] |
//! | hear only of overflows inside a region | [`Builder::within`] |
//! | feed a kernel module's handler | [`Builder::open_for_kernel`] and [`Monitor::set_name`] |

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn)]

// `.layers`, at the top of the repository, orders these.
mod backend;
mod builder;
mod counts;
mod delivery;
mod error;
mod event;
mod fork;
mod layout;
mod meter;
mod monitor;
mod os;
mod reasons;
mod record;
mod region;
mod saved;
mod signal;
mod thread;

use pmu_notify_common::abi;

pub use backend::{BackendKind, Info, Target};
pub use builder::{Builder, Support};
pub use counts::{Count, Counts, Stats};
pub use delivery::immediate::Notification;
pub use error::{Error, ErrorKind, Result};
pub use event::{Category, Encoding, Event};
pub use meter::{bench, Meter, Section};
pub use monitor::{Monitor, Readiness};
pub use record::{Mark, Pass, Record, Sample};
pub use region::{
    Bucket, By, CallPath, Distribution, Group, Marker, Miss, NoSlot, Part, Region, Regions,
    WorstPass,
};

/// Runs `work`, and counts the events that the calling thread causes meanwhile.
///
/// To measure many intervals, open one monitor and use [`Monitor::measure`].
///
/// ```no_run
#[doc = concat!("# ", include_str!("../tests/doc/measure.rs"))]
/// ```
pub fn measure<T>(
    events: impl IntoIterator<Item = impl AsRef<str>>,
    work: impl FnOnce() -> T,
) -> Result<(T, Counts)> {
    let mut builder = Builder::new().target(Target::CurrentThread);
    for name in events {
        builder = builder.count(name.as_ref().parse()?);
    }
    builder.open()?.measure(work)
}

/// What the project's C libraries and tests need. It is no part of the API, and may change.
#[doc(hidden)]
pub mod private {
    pub use crate::builder::{open_batched_for_c, DEFAULT_RING_SIZE};
    pub use crate::counts::words_of;
    pub use crate::error::invalid;
    pub use crate::event::attr::{event_from_attr, ATTR_SIZE_IF_UNSET};
    pub use crate::layout::MAX_COUNTERS;
    pub use crate::meter::{bench_section, section_with};
    pub use crate::monitor::{close, descriptors, from_raw, into_raw, read_quickly, start_quickly};
    pub use crate::saved::{buckets, deltas, named, origin, ratios, tally};
    pub use crate::signal::{block_until_return, would_wait, AllBlocked, TimerSignal};
    pub use crate::thread::{thread_id, thread_of};
    pub use pmu_notify_common::checks::MAX_RING_SIZE;
}
