// SPDX-License-Identifier: MIT OR Apache-2.0

//! Puts records in order of time, holding only two rounds of them.
//!
//! A recorder drains its buffers in turn, so a sample can precede the mapping that explains it.
//! Once a round ends, nothing can still come that is older than the newest record of the round
//! before.

use super::{format::kind, read::Reader, record::Record};
use anyhow::Result;
use std::io::Read;

/// With this many bytes held, the older half is let go even if no round has ended.
const HELD_LIMIT: usize = 128 << 20;
/// Types from here on are perf's own bookkeeping.
const FIRST_TOOL_KIND: u32 = 64;

struct Held {
    time: u64,
    start: u32,
    end: u32,
}

/// Records that wait for their turn.
#[derive(Default)]
pub struct Ordered {
    bytes: Vec<u8>,
    held: Vec<Held>,
    /// Records that could not be decoded.
    pub malformed: u64,
}

impl Ordered {
    /// Passes on every record. `go_on` gets the position now and then, and may end the reading.
    pub fn read<R: Read>(
        &mut self,
        reader: &mut Reader<R>,
        mut visit: impl FnMut(Record),
        mut go_on: impl FnMut(u64) -> bool,
    ) -> Result<()> {
        let (mut newest, mut settled) = (0, 0);
        for count in 1u64.. {
            let start = self.bytes.len();
            let Some(kind) = reader.next(&mut self.bytes)? else {
                break;
            };
            if kind < FIRST_TOOL_KIND {
                let time = reader.layout.time(&self.bytes[start..]).unwrap_or(0);
                let (start, end) = (start as u32, self.bytes.len() as u32);
                self.held.push(Held { time, start, end });
                newest = time.max(newest);
            } else {
                self.bytes.truncate(start);
            }
            if kind == kind::FINISHED_ROUND {
                self.release(reader, settled, &mut visit);
                settled = newest;
            } else if self.bytes.len() > HELD_LIMIT {
                self.held.sort_by_key(|held| held.time);
                self.release(reader, self.held[self.held.len() / 2].time, &mut visit);
            }
            if count % 65536 == 0 && !go_on(reader.position()) {
                reader.fault = Some("the reading was interrupted".into());
            }
        }
        self.release(reader, u64::MAX, &mut visit);
        Ok(())
    }

    /// Passes on the records up to a time, and closes the gaps that they leave.
    fn release<R>(&mut self, reader: &Reader<R>, until: u64, visit: &mut impl FnMut(Record)) {
        self.held.sort_by_key(|held| held.time);
        let due = self.held.partition_point(|held| held.time <= until);
        for held in self.held.drain(..due) {
            match reader
                .layout
                .parse(&self.bytes[held.start as usize..held.end as usize])
            {
                Some(record) => visit(record),
                None => self.malformed += 1,
            }
        }
        let mut kept = Vec::with_capacity(self.bytes.len());
        for held in &mut self.held {
            let start = kept.len() as u32;
            kept.extend_from_slice(&self.bytes[held.start as usize..held.end as usize]);
            (held.start, held.end) = (start, kept.len() as u32);
        }
        self.bytes = kept;
    }
}
