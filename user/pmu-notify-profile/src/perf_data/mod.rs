// SPDX-License-Identifier: MIT OR Apache-2.0

//! perf's file format, as `tools/perf/Documentation/perf.data-file-format.txt` gives it.
//!
//! A recording of ours is laid out as: header, [`Note`], ids, attrs, records, features. perf
//! finds each part by its offset, so it never looks at the note.

mod attr;
mod features;
pub(crate) mod format;
mod note;
mod read;
pub(crate) mod record;
mod stream;
#[cfg(test)]
pub(crate) mod tests;
mod write;

pub use attr::{flag, Attr};
pub use format::{field, kind, GUEST, NO_ADDRESS};
pub use note::{Note, NotedEvent, Overflows};
pub use read::Reader;
pub use record::{Code, Maker, Mapping, Mode};
pub use write::{Machine, SampleOut, Writer};
